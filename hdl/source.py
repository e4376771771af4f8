"""What the sources of random and quasi-random numbers have in common."""

import hashlib
import traceback
from collections import Counter
from collections.abc import Hashable
from itertools import takewhile

from amaranth import Cat, Fragment, Module, Value
from amaranth.lib.wiring import In, Member

from bitneuron.hdl.block import Block

SEED_WIDTH = 32


class Source(Block):
    """A block whose whole output sequence is set by a seed.

    Ports: `seed` (32 bits, any value); `load` restarts the sequence from `seed`; `en`, which is
    high unless driven, moves it on by one step. When both strobes are high, `load` wins.
    """

    def __init__(self, ports: dict[str, Member]) -> None:
        super().__init__({"seed": In(SEED_WIDTH), "load": In(1), "en": In(1, init=1), **ports})

    def driven_by(self, *, seed: Value, load: Value, en: Value) -> list[object]:
        """The statements that connect the three control ports."""
        return [self.seed.eq(seed), self.load.eq(load), self.en.eq(en)]

    def add_source(self, m: Module, name: str, source: Source) -> None:
        """Add a source that is seeded, loaded and stepped with this one."""
        m.submodules[name] = source
        m.d.comb += source.driven_by(seed=self.seed, load=self.load, en=self.en)


def claim(kind: Hashable, count: int = 1) -> int:
    """The first of `count` numbers of this `kind` that no other part of the design has been given.

    Call it in `elaborate`. Amaranth does not tell a component where it stands, so the tally is
    kept with the outermost call that is elaborating the design, or the rig within it.
    """
    stack = (frame for frame, _ in traceback.walk_stack(None))
    frames = list(takewhile(lambda frame: frame.f_code is not apart.__code__, stack))
    calls = [frame for frame in frames if frame.f_code is Fragment.get.__code__] or frames[:1]
    tally = calls[-1].f_locals.setdefault("claimed by bitneuron", Counter())
    tally[kind] += count
    return tally[kind] - count


def apart(m: Module, platform: object) -> Fragment:
    """Elaborate `m` with its own tally of claims, so that it is the same wherever it stands."""
    return Fragment.get(m, platform)


def scramble(*key: object) -> int:
    """256 arbitrary bits that depend on `key` alone."""
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest())


def shuffled(seed: Value, *key: object) -> Value:
    """The wires of `seed` in an order that depends on `key`, so that one seed serves many."""
    order = sorted(range(len(seed)), key=lambda wire: scramble(wire, *key))
    return Cat(seed[wire] for wire in order)
