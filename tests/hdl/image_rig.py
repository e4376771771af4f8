"""A small rig with a memory image, whose sections are wide, narrow and in every style."""

import random

from amaranth import Cat
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.image import MemoryImage, Section
from bitneuron.hdl.rigs.rig import Rig

WORDS = 5
SHAPES = {"wide": (37, 8, "block"), "bit": (1, 5, "logic"), "deep": (20, 300, "spram")}


def random_image(seed):
    draw = random.Random(seed).getrandbits
    sections = [
        Section(name, width, depth, [draw(width) for _ in range(WORDS)], style)
        for name, (width, depth, style) in SHAPES.items()
    ]
    return MemoryImage(sections, loadable=True)


def rows_of(image):
    """What an `ImageRig` gives for each `address`."""
    wide, bit, deep = (section.words for section in image.sections.values())
    return [a | b << 37 | c << 38 for a, b, c in zip(wide, bit, deep, strict=True)]


class ImageRig(Rig):
    """`row` has the word at `address` of every section."""

    def __init__(self, seed=0, **options):
        ports = {"address": In(3), "row": Out(58)}
        super().__init__(ports, fill=2, length_width=4, image=random_image(seed), **options)

    def datapath(self, m):
        m.d.sync += self.row.eq(Cat(self.image.read(m, name, self.address) for name in SHAPES))
