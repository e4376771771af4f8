"""Four PDM microphones, summed and filtered: as streams, and in binary.

The data is a stream already, so neither design pays for a generator. Each has one decimator for
all the microphones. They differ only in how they add: into one stream, or into a binary count.
"""

import numpy as np
from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

import bitneuron
from bitneuron.boards.board import find_board
from bitneuron.boards.flow.out_of_context import OutOfContext
from bitneuron.hdl.even import DeltaSigma
from bitneuron.hdl.weighted_sum import WeightedSum

MICROPHONES, DECIMATION, SAMPLES = 4, 64, 1024
TONE = 1 / 48
"""In cycles for each output sample: 1 kHz at 48 kHz."""


class Decimator(wiring.Component):
    """A second-order cascaded integrator-comb (CIC) filter, for inputs from 0 to `most`."""

    def __init__(self, most: int) -> None:
        super().__init__({"i": In(range(most + 1)), "pcm": Out(range(most * DECIMATION**2 + 1))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        phase = Signal(range(DECIMATION))
        once, twice, last_twice, last_difference = (Signal.like(self.pcm) for _ in range(4))
        m.d.sync += [phase.eq(phase + 1), once.eq(once + self.i), twice.eq(twice + once)]
        with m.If(phase == 0):
            difference = twice - last_twice
            m.d.sync += [last_twice.eq(twice), last_difference.eq(difference)]
            m.d.sync += self.pcm.eq(difference - last_difference)
        return m


class Streams(wiring.Component):
    """The mean of the streams is one more stream, so the decimator takes a single bit."""

    def __init__(self) -> None:
        self.decimator = Decimator(1)
        super().__init__({"pdm": In(MICROPHONES), "pcm": Out(self.decimator.pcm.shape())})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.mean = mean = WeightedSum([1 / MICROPHONES] * MICROPHONES, unevenness=1)
        m.submodules.decimator = decimator = self.decimator
        m.d.comb += Cat(mean.i).eq(self.pdm)
        m.d.comb += [decimator.i.eq(mean.o), self.pcm.eq(decimator.pcm)]
        return m


class Binary(wiring.Component):
    """The decimator takes the count of ones, so its words are two bits wider."""

    def __init__(self) -> None:
        self.decimator = Decimator(MICROPHONES)
        super().__init__({"pdm": In(MICROPHONES), "pcm": Out(self.decimator.pcm.shape())})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.decimator = decimator = self.decimator
        m.d.sync += decimator.i.eq(sum(self.pdm))
        m.d.comb += self.pcm.eq(decimator.pcm)
        return m


def record() -> np.ndarray:
    """The microphones' bits, as a word for each clock. The tone reaches each a little later."""
    time = np.arange(SAMPLES * DECIMATION) / DECIMATION
    pdm = np.zeros(len(time), int)
    for k in range(MICROPHONES):
        level = 0.5 + (0.3 + 0.02 * k) * np.sin(2 * np.pi * TONE * (time - k / 2))
        codes = np.rint(level * 2**16).astype(int)
        pdm |= bitneuron.replay(DeltaSigma, {"value": codes}, width=16)["o"].astype(int) << k
    return pdm


def snr_db(pcm: np.ndarray) -> float:
    """The power of the tone that fits best, over that of all the rest."""
    angle = 2 * np.pi * TONE * np.arange(len(pcm))
    basis = np.column_stack([np.sin(angle), np.cos(angle), np.ones(len(pcm))])
    fitted = basis @ np.linalg.lstsq(basis, pcm)[0]
    return float(10 * np.log10(fitted.var() / (pcm - fitted).var()))


if __name__ == "__main__":
    pdm, cells, snr = record(), {}, {}
    for design in (Streams, Binary):
        name = design.__name__.lower()
        pcm = bitneuron.replay(design, {"pdm": pdm})["pcm"]
        snr[name] = snr_db(pcm[4 * DECIMATION :: DECIMATION])  # The filter first has to fill.
        synthesis = OutOfContext.of(design(), find_board("icebreaker"))
        cells[name] = synthesis.utilisation(route=False).logic_cells
        print(f"{name}: {cells[name]} iCE40 logic cells, and an SNR of {snr[name]:.1f} dB")
    print(f"Smaller: {min(cells, key=cells.get)}. Cleaner: {max(snr, key=snr.get)}.")
