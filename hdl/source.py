"""What the sources of pseudo-random and low-discrepancy numbers have in common."""

import hashlib
from collections import Counter
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from amaranth import Cat, Module, Value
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


_claimed: ContextVar[Counter[Hashable]] = ContextVar("claimed")
_claimed_outside_any_design = Counter[Hashable]()


@contextmanager
def one_design() -> Iterator[None]:
    """Number the sources that are elaborated within from 0, so that their sequences are repeatable.

    Every rig does this for itself, and so do the simulator and the Verilog export. Outside it the
    numbers run on through the process, so that no two sources are ever alike.
    """
    with _claimed.set(Counter()):
        yield


def claim(kind: Hashable, count: int = 1) -> int:
    """The first of `count` numbers of this `kind` that no other source in the design has.

    Call it in `elaborate`. A number picks an LFSR's seed constant, a Sobol dimension or the like.
    """
    claimed = _claimed.get(_claimed_outside_any_design)
    claimed[kind] += count
    return claimed[kind] - count


def scramble(*key: object) -> int:
    """256 arbitrary bits that depend on `key` alone."""
    return int.from_bytes(hashlib.sha256(repr(key).encode()).digest())


def shuffled(seed: Value, *key: object) -> Value:
    """The wires of `seed` in an order that depends on `key`, so that one seed serves many."""
    order = sorted(range(len(seed)), key=lambda wire: scramble(wire, *key))
    return Cat(seed[wire] for wire in order)
