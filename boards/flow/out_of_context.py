"""Out-of-context synthesis: the cells and the speed of one component, without the link.

A component may have more ports than a chip has pins. So it is put between registers that one pin
feeds and another reads. Its hierarchy is kept, and only its own cells are counted.
"""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

import msgspec
from amaranth import Cat, ClockDomain, DomainRenamer, Elaboratable, Module, Signal, Value
from amaranth.build import Platform
from amaranth.lib import io, wiring

from bitneuron.boards.board import Board
from bitneuron.boards.flow import toolchain
from bitneuron.boards.netlist import ZERO, Cells, MappedCell, MappedNetlist, Net, nets_of
from bitneuron.hdl.image import SPRAM_STYLE
from bitneuron.support.cache import cached, source_digest
from bitneuron.support.progress import quiet
from bitneuron.support.tools import yosys_version

_PART, _SCRIPT = f"{toolchain.TOP}.part", f"{toolchain.TOP}.ys"
_FED = "fed"
_WRITE_FLAT = f"""
setattr -mod -unset keep_hierarchy {_PART}.*; flatten {_PART}; delete t:$scopeinfo
json -o flat.json {toolchain.TOP} {_PART}
"""


@dataclass(frozen=True)
class Utilisation:
    """A component's cells, in all and by module, where its own name is empty.

    `logic_cells` is what they fill once packed. `fmax_mhz` is after routing, between registers on
    every port. It is None if the component was not routed, or did not fit.
    """

    total: Cells
    logic_cells: int
    modules: dict[str, Cells]
    netlist: MappedNetlist
    fmax_mhz: float | None


def _ports(component: wiring.Component, flow: wiring.Flow) -> Value:
    ports = component.signature.flatten(component)
    return Cat(Value.cast(value) for _, member, value in ports if member.flow == flow)


class _Harness(Elaboratable):
    """Feeds a component and its reset from one pin, and folds its outputs into another."""

    def __init__(self, component: wiring.Component) -> None:
        self.component = component

    def elaborate(self, platform: Platform) -> Module:
        m = Module()
        m.submodules.clock = clock = io.Buffer("i", platform.request(platform.default_clk, dir="-"))
        uart = platform.request("uart", dir="-")
        m.submodules.rx = rx = io.Buffer("i", uart.rx)
        m.submodules.tx = tx = io.Buffer("o", uart.tx)
        m.domains.sync = outside = ClockDomain(reset_less=True)
        m.domains.inside = inside = ClockDomain()
        m.d.comb += [outside.clk.eq(clock.i), inside.clk.eq(clock.i)]
        m.submodules.part = DomainRenamer("inside")(self.component)

        inputs, outputs = (_ports(self.component, flow) for flow in (wiring.In, wiring.Out))
        fed = Signal(len(inputs) + 1, name=_FED)
        caught, folded = Signal(len(outputs)), Signal(len(outputs))
        m.d.sync += [fed.eq(Cat(rx.i, fed)), caught.eq(outputs), folded.eq(folded >> 1 ^ caught)]
        m.d.comb += [Cat(inside.rst, inputs).eq(fed), tx.o.eq(folded)]
        return m


@dataclass(frozen=True)
class OutOfContext:
    """A component with its synchronous reset, as the `files` from which `build`'s tools start."""

    board: Board
    files: toolchain.Files
    input_bits: int

    @classmethod
    def of(
        cls,
        component: wiring.Component,
        board: Board,
        apart: Sequence[str] = (),
        *,
        dsp: bool = False,
        spram: bool = True,
    ) -> Self:
        """Its submodules that fit a pattern in `apart` share no cell with the rest.

        Without `dsp` its multipliers are made of logic cells, so that those show its whole size.
        """
        modules = " ".join(f"{_PART}.{x} {_PART}.{x}.* %d" for x in apart)
        first = f"setattr -mod -set keep_hierarchy 1 {_PART} {modules}"
        top = _Harness(component)
        files = toolchain.plan(board, top, board.top_mhz, first=first, dsp=dsp, spram=spram)
        files[_SCRIPT] = f"{files[_SCRIPT]!s}{_WRITE_FLAT}"
        return cls(board, files, len(_ports(component, wiring.In)))

    @property
    def has_spram(self) -> bool:
        """Whether any of its memories is meant for SPRAM."""
        return f'ram_style "{SPRAM_STYLE}"' in str(self.files[f"{toolchain.TOP}.il"])

    def utilisation(self, *, route: bool = True) -> Utilisation:
        """Synthesise it, and unless told not to, place and route it. The result is cached."""
        tools = toolchain.versions(self.board) if route else yosys_version()
        key = [tools, source_digest(Path(__file__).parents[1]), *self.files.values()]
        found = cached("utilisation", key, lambda: msgspec.json.encode(self._measure(route)))
        return msgspec.json.decode(found, type=Utilisation)

    def _measure(self, route: bool) -> Utilisation:
        board, family, fmax_mhz = self.board, self.board.family, None
        with tempfile.TemporaryDirectory(prefix="bitneuron-synthesis-") as name:
            folder = Path(name)
            modules = toolchain.synthesise(self.files, folder, quiet)
            netlist = self._netlist(json.loads((folder / "flat.json").read_bytes())["modules"])
            logic_cells = family.logic_cells(netlist)
            if route and not (board.capacity and logic_cells > board.capacity.luts):
                fmax_mhz = toolchain.place_and_route(board, modules, folder, quiet).fmax_mhz
        own = {
            path.removeprefix(_PART).removeprefix("."): types
            for path, types in modules.items()
            if path.startswith(_PART)
        }
        by_module = {path: family.count(types) for path, types in own.items()}
        total = family.count(chain(*own.values()))
        return Utilisation(total, logic_cells, by_module, netlist, fmax_mhz)

    def _netlist(self, modules: dict[str, Any]) -> MappedNetlist:
        """Amaranth names a submodule's ports as it likes, so they are traced to the harness."""
        top, part = modules[toolchain.TOP], modules[_PART]
        outside = top["cells"]["part"]["connections"]
        inside: dict[Net, Net] = {}
        outputs: list[Net] = []
        for name, port in part["ports"].items():
            if port["direction"] == "input":
                inside.update(zip(outside[name], nets_of(port["bits"]), strict=True))
            else:
                outputs += nets_of(port["bits"])
        fed = top["netnames"].get(_FED, {"bits": ["x"] * (self.input_bits + 1)})["bits"]
        inputs = [inside.get(bit, ZERO) if isinstance(bit, int) else ZERO for bit in fed]
        cells = [MappedCell.from_json(cell) for cell in part["cells"].values()]
        return MappedNetlist(cells, inputs, outputs)
