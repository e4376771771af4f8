"""The latency and size of each block in docs/reference/blocks.md, or of the modules named."""

import sys
import warnings

from amaranth import Cat, Module
from amaranth.hdl import UnusedElaboratable
from amaranth.lib.wiring import In

from bitneuron.hdl.block import Block
from bitneuron.hdl.sources import Sources
from bitneuron.sim.area import area
from bitneuron.support.text import TextTable
from tests.block_table import listed

warnings.simplefilter("ignore", UnusedElaboratable)  # Most are made only to be looked at.


class Unsourced(Block):
    """A block with the numbers that it drew from `sources` as one more input, `drawn`."""

    def __init__(self, block: Block, sources: Sources) -> None:
        self.block = block
        self.numbers = Cat(draw.o for draw in sources.draws)
        super().__init__({**block.signature.members, "drawn": In(len(self.numbers))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.block = self.block
        m.d.comb += self.numbers.eq(self.drawn)
        for name, member in self.block.signature.members.items():
            outer, inner = getattr(self, name), getattr(self.block, name)
            m.d.comb += inner.eq(outer) if member.flow == In else outer.eq(inner)
        return m


def main() -> None:
    rows = []
    for cells, block, sources in listed():
        if not sys.argv[1:] or cells[0].strip("`").partition(".")[0] in sys.argv[1:]:
            size = area(Unsourced(block, sources) if sources.draws else block)
            rows.append([cells[0].strip("`"), str(block.latency), str(size.luts), str(size.ffs)])
    print(TextTable("iCE40 cells", ["block", "latency", "LUTs", "FFs"], rows))


if __name__ == "__main__":
    main()
