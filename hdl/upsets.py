"""Fault injection: state registers that are overwritten at random."""

from amaranth import Cat, Module, Mux, Signal

from bitneuron.hdl.lfsr import Lfsr
from bitneuron.hdl.saturating import StateRegister
from bitneuron.hdl.source import SEED_WIDTH, Source
from bitneuron.support.errors import require_range

MAX_INTERVAL = 1 << 32


class _UpsetRegister(StateRegister):
    def __init__(self, width: int, init: int, strike: Signal) -> None:
        super().__init__(width, init)
        self.strike, self.noise = strike, Signal(width)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.d.sync += self.q.eq(Mux(self.strike, self.noise, self.d))
        return m


class Upsets(Source):
    """On every `every`-th step, overwrites each of its registers with bits of its own LFSRs.

    Give `register` to each block as its `register` parameter. Any bit pattern can be left,
    in range or not. Ports: those of `Source`; `en` must be high just when the blocks step.
    """

    def __init__(self, *, every: int) -> None:
        require_range("upset_every", every, 1, MAX_INTERVAL)
        self.every = every
        self._strike = Signal()
        self._registers: list[_UpsetRegister] = []
        super().__init__({})

    def register(self, width: int, init: int) -> StateRegister:
        """A state register that this source strikes."""
        self._registers.append(_UpsetRegister(width, init, self._strike))
        return self._registers[-1]

    def elaborate(self, platform: object) -> Module:
        m = Module()
        wait = Signal(range(self.every), init=self.every - 1)
        m.d.comb += self._strike.eq(wait == 0)
        with m.If(self.load | self.en & self._strike):
            m.d.sync += wait.eq(wait.init)
        with m.Elif(self.en):
            m.d.sync += wait.eq(wait - 1)

        noise = Cat(register.noise for register in self._registers)
        # The stages beyond the seed's reach are left out: on the first step they are not random.
        for k, first in enumerate(range(0, len(noise), SEED_WIDTH)):
            # Streams number their channels from 0 upwards.
            m.submodules[f"lfsr{k}"] = lfsr = Lfsr(channel=-1 - k)
            m.d.comb += lfsr.driven_by(seed=self.seed, load=self.load, en=self.en)
            m.d.comb += noise[first : first + SEED_WIDTH].eq(lfsr.state)
        return m
