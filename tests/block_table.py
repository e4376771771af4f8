"""The blocks that docs/reference/blocks.md lists, made from the first cell of each row."""

import re
from importlib import import_module
from pathlib import Path

from bitneuron.hdl.sources import Sources

PAGE = Path(__file__).parent.parent / "docs/reference/blocks.md"


def listed():
    """The cells of each row of the page, the block that its first cell makes, and its sources."""
    for line in PAGE.read_text().splitlines():
        if found := re.match(r"\| `(\w+)\.(\w+\(.*?\))` \|", line):
            names = vars(import_module(f"bitneuron.hdl.{found[1]}"))
            cells, sources = [cell.strip() for cell in line.split("|")[1:-1]], Sources()
            yield cells, eval(found[2], {**names, "sources": sources}), sources
