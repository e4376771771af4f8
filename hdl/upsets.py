"""Fault injection: state registers that are overwritten at random."""

from amaranth import Cat, Module, Mux, Signal

from bitneuron.hdl.lfsr import Lfsr
from bitneuron.hdl.saturating import StateRegister
from bitneuron.hdl.source import SEED_WIDTH, Source, claim
from bitneuron.support.errors import ParameterError, require_range

MAX_INTERVAL = 1 << 32


class _UpsetRegister(StateRegister):
    def __init__(self, width: int, init: int, upsets: Upsets) -> None:
        super().__init__(width, init)
        self.upsets, self.noise = upsets, Signal(width)
        upsets.noises.append(self.noise)

    def elaborate(self, platform: object) -> Module:
        m = self.upsets.elaborate(platform)
        m.d.sync += self.q.eq(Mux(self.upsets.strike, self.noise, self.d))
        return m


class Upsets(Source):
    """On every `every`-th step, overwrites each of its registers with bits of its own LFSRs.

    Give `register` to each block as its `register` parameter. Any bit pattern can be left, in
    range or not. Its logic goes wherever the design first meets it or one of its registers, so it
    need not be a submodule. Ports: those of `Source`; `en` must be high just when the blocks step.
    """

    def __init__(self, *, every: int) -> None:
        require_range("upset_every", every, 1, MAX_INTERVAL)
        self.every, self.strike = every, Signal(name="strike")
        self.noises: list[Signal] = []
        super().__init__({})

    def register(self, width: int, init: int) -> StateRegister:
        """A state register that this source strikes."""
        if claim(self, 0):
            raise ParameterError("make each register that is upset before its block is elaborated")
        self._MustUse__silence = True
        return _UpsetRegister(width, init, self)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        if claim(self):
            return m
        wait = Signal(range(self.every), init=self.every - 1)
        m.d.comb += self.strike.eq(wait == 0)
        with m.If(self.load | self.en & self.strike):
            m.d.sync += wait.eq(wait.init)
        with m.Elif(self.en):
            m.d.sync += wait.eq(wait - 1)

        noise = Cat(self.noises)
        # The stages beyond the seed's reach are left out: on the first step they are not random.
        for k, first in enumerate(range(0, len(noise), SEED_WIDTH)):
            self.add_source(m, f"lfsr{k}", lfsr := Lfsr())
            m.d.comb += noise[first : first + SEED_WIDTH].eq(lfsr.state)
        return m
