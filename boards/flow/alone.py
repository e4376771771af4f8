"""The cells and the speed of any component on a board's chip, without the link."""

import json
import tempfile
from dataclasses import astuple, dataclass
from pathlib import Path

from amaranth import Cat, ClockDomain, DomainRenamer, Elaboratable, Module, Signal, Value
from amaranth.build import Platform
from amaranth.lib import io, wiring

from bitneuron.boards.board import Board
from bitneuron.boards.flow import toolchain
from bitneuron.support.cache import cached
from bitneuron.support.progress import Progress, quiet

_PART = "part"
_KEEP_APART = f"setattr -mod -set keep_hierarchy 1 {toolchain.TOP}.{_PART}"


@dataclass(frozen=True)
class Footprint:
    """A component's cells after synthesis, with the whole of each block of RAM that it uses.

    `fmax_mhz` is after routing, between registers on every port. It is None if that did not fit.
    """

    luts: int
    ffs: int
    ram_bits: int
    fmax_mhz: float | None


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
        m.submodules[_PART] = DomainRenamer("inside")(self.component)

        ports = list(self.component.signature.flatten(self.component))
        inputs, outputs = (
            Cat(Value.cast(value) for _, member, value in ports if member.flow == flow)
            for flow in (wiring.In, wiring.Out)
        )
        fed, caught, folded = Signal(len(inputs) + 1), Signal(len(outputs)), Signal(len(outputs))
        m.d.sync += [fed.eq(Cat(rx.i, fed)), caught.eq(outputs), folded.eq(folded >> 1 ^ caught)]
        m.d.comb += [Cat(inside.rst, inputs).eq(fed), tx.o.eq(folded)]
        return m


def footprint(component: wiring.Component, board: Board, progress: Progress = quiet) -> Footprint:
    """What `build`'s tools make of `component` alone, with its synchronous reset. It is cached."""
    toolchain.require_tools(board)
    family = board.family
    files = toolchain.plan(board, _Harness(component), board.top_mhz, first=_KEEP_APART)

    def measure() -> bytes:
        with tempfile.TemporaryDirectory(prefix="bitneuron-alone-") as name:
            modules = toolchain.synthesise(files, Path(name), progress)
            outcome = toolchain.place(board, modules, Path(name), progress)
        cells = modules.get(f"{toolchain.TOP}.{_PART}", [])
        found = Footprint(
            sum(family.lut_cells.get(cell, 0) for cell in cells),
            toolchain.flip_flops(cells),
            sum(cell.startswith(family.ram_cells) for cell in cells) * family.block_bits,
            outcome.fmax_mhz,
        )
        return json.dumps(astuple(found)).encode()

    key = [*toolchain.versions(board), *files.values()]
    return Footprint(*json.loads(cached("footprint", key, measure)))
