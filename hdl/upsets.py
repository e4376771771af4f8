"""Fault injection: state registers that are overwritten at random."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from amaranth import Cat, Elaboratable, Fragment, Module, Mux, Signal

from bitneuron.hdl.lfsr import Lfsr
from bitneuron.hdl.saturating import StateRegister
from bitneuron.hdl.source import SEED_WIDTH, Source
from bitneuron.support.errors import ParameterError, require_range

MAX_INTERVAL = 1 << 32


class _UpsetRegister(StateRegister):
    """A state register that takes `noise` in place of `d` on a clock with `strike`."""

    def __init__(self, width: int, init: int, upsets: Upsets) -> None:
        super().__init__(width, init)
        self.upsets = upsets
        self.strike = Signal()
        self.noise = Signal(width)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        if not self.upsets.shared:
            self.upsets.add_injector(m, [self])
        m.d.sync += self.q.eq(Mux(self.strike, self.noise, self.d))
        return m


class Upsets(Source):
    """On every `every`-th step, overwrites each of its registers with random bits.

    Give `register` to each block as its `register` parameter. Any bit pattern can be left, in
    range or not. Ports: those of `Source`; `en` must be high just when the blocks step.

    Each register has its own timer and LFSR, so this need not be a submodule. If they are `shared`,
    as in a rig, it holds them for all its registers, and must be one.
    """

    def __init__(self, *, every: int, shared: bool = False) -> None:
        require_range("upset_every", every, 1, MAX_INTERVAL)
        self.every, self.shared = every, shared
        self._registers: list[_UpsetRegister] = []
        self._elaborated = False
        super().__init__({})

    def register(self, width: int, init: int) -> StateRegister:
        """A state register that this source strikes."""
        if self._elaborated:
            raise ParameterError("make each register that is upset before its block is elaborated")
        self._MustUse__silence = True
        self._registers.append(_UpsetRegister(width, init, self))
        return self._registers[-1]

    def overwriting(self, block: Elaboratable) -> Fragment:
        """Any `block`, with all its registers struck by this source, which must be `shared`."""
        self._MustUse__silence = True
        top = Fragment.get(block, None)
        fragments = [top]
        for fragment in fragments:
            fragments += [child for child, _, _ in fragment.subfragments]
            m = Module()
            clocked = fragment.statements.get("sync")
            for signal in clocked._lhs_signals() if clocked else ():
                self._registers.append(register := _UpsetRegister(len(signal), 0, self))
                with m.If(register.strike):
                    m.d.sync += signal.eq(register.noise)
            for statement in Fragment.get(m, None).statements.get("sync", ()):
                fragment.add_statements("sync", statement)  # The last assignment wins.
        return top

    @contextmanager
    def one_elaboration(self) -> Iterator[None]:
        """Forget afterwards the registers that are made within, which the next one makes anew."""
        lasting = len(self._registers)
        try:
            yield
        finally:
            del self._registers[lasting:]
            self._elaborated = False

    def add_injector(self, m: Module, registers: Sequence[_UpsetRegister]) -> None:
        """Add the timer and the LFSRs that strike `registers`."""
        wait = Signal(range(self.every), init=self.every - 1)
        strike = Signal()
        m.d.comb += [strike.eq(wait == 0), *(each.strike.eq(strike) for each in registers)]
        with m.If(self.load | self.en & strike):
            m.d.sync += wait.eq(wait.init)
        with m.Elif(self.en):
            m.d.sync += wait.eq(wait - 1)

        noise = Cat(each.noise for each in registers)
        # The stages beyond the seed's reach are left out: on the first step they are not random.
        for k, first in enumerate(range(0, len(noise), SEED_WIDTH)):
            self.add_source(m, f"lfsr{k}", lfsr := Lfsr())
            m.d.comb += noise[first : first + SEED_WIDTH].eq(lfsr.state)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        if self.shared:
            self._elaborated = True
            self.add_injector(m, self._registers)
        return m
