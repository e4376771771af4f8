"""A family of chips: the one place for what bitneuron knows about it."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from amaranth import Module, Signal

from bitneuron.boards.netlist import ZERO, Cells, MappedCell, MappedNetlist
from bitneuron.boards.static_timing import CellDelays, DelayBound


@dataclass(frozen=True)
class Dsp:
    """A hard multiplier, by Yosys's name for the `cell`.

    `infer` and `forbid` are the options that make synthesis use it or not, where it needs one.
    `check` is a command for Yosys that fails if the inference has gone wrong.
    """

    cell: str
    infer: str = ""
    forbid: str = ""
    check: str = ""


class Family(ABC):
    """A family's tools, logic cells, hard blocks, timing and PLL.

    A logic cell is a 4-input LUT and a flip-flop. How many of each resource a chip has is its
    board's `capacity`.
    """

    # The tools.
    name: ClassVar[str]
    package: ClassVar[str]
    """What pip calls the family's nextpnr."""
    suffix: ClassVar[str]
    """The suffix of a bitstream's file."""
    synthesis_options: ClassVar[str]
    """Options for Yosys's `synth_NAME`."""
    after_synthesis: ClassVar[str] = ""
    """More commands for Yosys."""
    logic_resource: ClassVar[str]
    """nextpnr's name for the resource that logic uses up."""
    luts_in_log: ClassVar[str]
    """A pattern for the numbers in nextpnr's log that add up to the LUTs."""

    # How logic packs into cells.
    lut_cells: ClassVar[Mapping[str, int]]
    """How many LUTs each of Yosys's cells takes."""
    carry_cell: ClassVar[str]
    carry_pins: ClassVar[tuple[str, str]]
    """The input and the output by which a `carry_cell` joins its chain."""
    chain_luts: ClassVar[int]
    """The LUTs that the two ends of a carry chain take."""
    lone_ffs_take_cells: ClassVar[bool] = False
    """Whether nextpnr counts a logic cell for a flip-flop that has no LUT before it."""
    fullest: ClassVar[float] = 0.85
    """The share of the logic cells beyond which a design may not route."""

    # Hard blocks.
    ram_cells: ClassVar[tuple[str, ...]]
    """How Yosys's names for a block RAM begin."""
    block_bits: ClassVar[int]
    """The bits in one block RAM."""
    block_widths: ClassVar[tuple[int, ...]]
    """The widths that its words can have."""
    spram_cell: ClassVar[str | None] = None
    """Yosys's name for a single-port RAM, of the kind that a bitstream cannot fill."""
    spram_bits: ClassVar[int] = 0
    """The bits in one of those."""
    dsp: ClassVar[Dsp | None] = None
    """The hard multiplier, if the family has one that can be timed."""

    # Timing.
    pad_cells: ClassVar[tuple[str, ...]]
    """nextpnr's cells for output pins. The UART and the LED on them are asynchronous."""
    timing_margin: ClassVar[float] = 1.0
    """How many times longer than in nextpnr's model a path is taken to be."""
    delay_bounds: ClassVar[Mapping[str, DelayBound]] = {}
    """Delays for the pins that nextpnr leaves untimed, by its name for their cell."""

    # The link to the host.
    link_luts: ClassVar[int]
    """About how many logic cells the link takes, less its queue and the ports' registers."""
    link_ffs: ClassVar[int] = 0
    """How many of `link_luts` hold only a flip-flop."""
    queue_luts: ClassVar[int] = 0
    """The logic cells of the shortest queue, or 0 if even that goes in block RAM."""

    def count(self, types: Iterable[str]) -> Cells:
        """The LUTs, flip-flops and hard blocks among cells of these types, after synthesis."""
        types = list(types)
        return Cells(
            luts=sum(self.lut_cells.get(cell, 0) for cell in types),
            ffs=sum("FF" in cell for cell in types),
            ram_bits=sum(cell.startswith(self.ram_cells) for cell in types) * self.block_bits,
            spram_blocks=sum(cell == self.spram_cell for cell in types),
            dsp_blocks=types.count(self.dsp.cell) if self.dsp else 0,
        )

    def logic_cells(self, netlist: MappedNetlist) -> int:
        """How many logic cells a netlist fills once it is packed, carry chains included."""
        ffs = self.count(cell.type for cell in netlist.cells).ffs
        return max(self.luts_and_chains(netlist), ffs)

    def luts_and_chains(self, netlist: MappedNetlist) -> int:
        """The LUTs of a netlist, with those that nextpnr adds at the ends of its carry chains."""
        carry_in, carry_out = self.carry_pins
        carries = [cell for cell in netlist.cells if cell.type == self.carry_cell]
        carried = {cell.net(carry_out) for cell in carries} - {ZERO}
        chains = sum(cell.net(carry_in) not in carried for cell in carries)
        return self.count(cell.type for cell in netlist.cells).luts + chains * self.chain_luts

    def lone_ffs(self, netlist: MappedNetlist) -> int:
        """How many flip-flops are not fed by a LUT that feeds nothing else."""
        luts = (cell for cell in netlist.cells if cell.type in self.lut_cells)
        driven = {net for cell in luts for nets in cell.outputs.values() for net in nets}
        inside = driven.difference(netlist.outputs)
        data = [cell.net("D") for cell in netlist.cells if "FF" in cell.type]
        return sum(net not in inside or len(netlist.readers[net]) > 1 for net in data)

    def corrected_delays(self, cells: Mapping[str, MappedCell]) -> dict[str, CellDelays]:
        """Delays for those of a netlist's SPRAMs and DSPs for which nextpnr has only stand-ins.

        `cells` are by Yosys's names, and the result by nextpnr's.
        """
        return {}

    def nextpnr_options(self, cells: int) -> tuple[str, ...]:
        """More arguments for nextpnr, for a netlist of this size."""
        return ()

    @abstractmethod
    def dividers(self, input_mhz: float, output_mhz: int) -> dict[str, Any] | None:
        """The PLL's parameters for exactly `output_mhz`, if its limits allow any."""

    @abstractmethod
    def add_pll(
        self, m: Module, pin: Any, dividers: dict[str, Any], clock: Signal, locked: Signal
    ) -> None:
        """Drive `clock` and `locked` from the oscillator on the platform's `pin`."""
