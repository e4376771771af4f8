"""Rigs that no built-in design is like, and virtual boards to put any rig on."""

import random
from dataclasses import dataclass

from amaranth import Signal, signed
from amaranth.lib.data import ArrayLayout
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron.boards import protocol
from bitneuron.boards.gateware.chip import Gateware
from bitneuron.boards.host.fingerprint import design_hash
from bitneuron.boards.host.virtual import Rack, kernel_of
from bitneuron.designs.design import Design
from bitneuron.hdl.rigs.rig import Rig


class EchoRig(Rig):
    """Gives its array of signed settings back reversed, so that every wire is seen."""

    def __init__(self, width, length):
        shape = ArrayLayout(signed(width), length)
        ports = {"features": In(shape), "echo": Out(shape), "flag": In(1), "count": Out(9)}
        super().__init__(ports, fill=1, length_width=9)

    def datapath(self, m):
        m.d.sync += [a.eq(b) for a, b in zip(self.echo, list(self.features)[::-1], strict=True)]
        self.add_integrator(m, "integrator", self.flag ^ self.seed.xor(), self.count)


class StuckRig(EchoRig):
    """Never raises `done`."""

    def datapath(self, m):
        m.d.comb += self.done.eq(0)


class LoadedRig(Rig):
    """Hashes each loaded array in order, and is `broken` by a word that comes during a run.

    Only a reset or a start clears what it has loaded.
    """

    def __init__(self, *shapes, clocks_per_bit=1, scores=1):
        self.arrays = [f"words{k}" for k in range(len(shapes))]
        super().__init__(
            {"hashes": Out(ArrayLayout(16, len(shapes) * scores)), "broken": Out(1)},
            loaded={name: ArrayLayout(*s) for name, s in zip(self.arrays, shapes, strict=True)},
            clocks_per_bit=clocks_per_bit,
            length_width=9,
        )

    def datapath(self, m):
        running = Signal()
        m.d.sync += running.eq(self.start | running & ~self.done)
        for k, name in enumerate(self.arrays):
            word, digest = getattr(self, name), Signal(16)
            with m.If(getattr(self, f"{name}_valid")):
                m.d.sync += digest.eq(digest.rotate_left(3) + word + word[-16:] + 1)
                m.d.sync += self.broken.eq(self.broken | running)
            with m.If(self.start):
                m.d.sync += [self.hashes[k].eq(digest ^ self.seed), digest.eq(0)]


class TableRig(Rig):
    """Counts the ones in the first `bits` entries of a memory that is one bit wide."""

    def __init__(self):
        super().__init__({"count": Out(8)}, fill=1, length_width=8)

    def datapath(self, m):
        contents = random.Random(1).choices((0, 1), k=256)
        m.submodules.table = table = Memory(
            shape=1, depth=256, init=contents, attrs={"rom_style": "block"}
        )
        port, address = table.read_port(), Signal(8)
        m.d.comb += port.addr.eq(address)
        m.d.sync += address.eq(address + 1)
        with m.If(self.sequencer.restart):
            m.d.sync += address.eq(0)
        self.add_integrator(m, "integrator", port.data, self.count)


@dataclass(frozen=True, kw_only=True)
class Table(Design):
    name = "table"

    def rig(self):
        return TableRig()


def virtual_board(make_rig, copies=1, *, name="test", clock_mhz=18, **line):
    rigs = [make_rig() for _ in range(copies)]
    gateware = Gateware(rigs, name=name, design_hash=design_hash(rigs[0]), clock_mhz=clock_mhz)
    return Rack(kernel_of(gateware), clock_mhz, **line).boards[0]


DAMAGE = {
    "flipped": lambda data: data[:40] + bytes([data[40] ^ 4]) + data[41:],
    "dropped": lambda data: data[:40] + data[41:],
    "cut short": lambda data: data[:40],
    "made a run": lambda data: data[:40] + bytes([protocol.RUN]) + data[41:],
}
"""What can happen to the bytes that load an image."""
