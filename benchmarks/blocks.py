"""The latency and size of each block that docs/blocks.md lists."""

import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

from bitneuron.hdl.block import Block
from bitneuron.sim.area import area
from bitneuron.support.text import TextTable

PAGE = Path(__file__).parent.parent / "docs/blocks.md"


def listed() -> Iterator[tuple[list[str], Block]]:
    """The cells of each row of the page, and the block that its first cell makes."""
    for line in PAGE.read_text().splitlines():
        if found := re.match(r"\| `(\w+)\.(\w+\(.*?\))` \|", line):
            names = vars(import_module(f"bitneuron.hdl.{found[1]}"))
            yield [cell.strip() for cell in line.split("|")[1:-1]], eval(found[2], dict(names))


def main() -> None:
    sizes = [(cells[0].strip("`"), block.latency, area(block)) for cells, block in listed()]
    rows = [[name, str(latency), str(size.luts), str(size.ffs)] for name, latency, size in sizes]
    print(TextTable("iCE40 cells", ["block", "latency", "LUTs", "FFs"], rows))


if __name__ == "__main__":
    main()
