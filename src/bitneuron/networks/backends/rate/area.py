"""The logic of an unrolled network, counted from its structure with no synthesis."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bitneuron.boards.family import Family
from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.hdl.layer import Synapses
from bitneuron.hdl.rigs.network import RateLayer
from bitneuron.hdl.saturating import StateRegister

_SEQUENCER = 3 * LENGTH_WIDTH


@dataclass(frozen=True)
class RateArea:
    """A rig's 4-input `luts`, carry `chains`, and `lone` flip-flops, with no LUT before them."""

    luts: int
    chains: int
    lone: int

    def on(self, family: Family) -> tuple[int, int]:
        """The LUTs that a `family` of chips reports, and the logic cells that it fills."""
        luts = self.luts + self.chains * family.chain_luts
        return luts, luts + self.lone * family.lone_ffs_take_cells


def rate_area(layers: Sequence[RateLayer], width: int, precision: int) -> RateArea:
    """That of the `RateNetworkRig` with these parameters."""
    luts, chains, lone = _SEQUENCER + 3 * width, 0, 0
    for layer in layers:
        synapses = layer.synapses(precision)
        inputs, multiplying = _multipliers(synapses, precision)
        luts += multiplying
        lone += inputs + synapses.latency * (layer is not layers[0])
        if layer is layers[0]:
            # An encoder is an OR of `width` ANDs.
            luts += inputs * -(-(2 * width - 1) // 3)
        neurons = layer.neurons(synapses, StateRegister)
        for j, counter in enumerate(synapses.counters):
            if not counter.most:
                continue
            # An adder is two LUTs. The last two rows take one for each bit.
            luts += 2 * counter.adders + counter.most.bit_length()
            chains, lone = chains + 1, lone + counter.passed
            if neurons:
                # A subtraction, an addition and saturation, and a LUT for each copy of a bit.
                state = neurons[j].register
                luts += len(neurons[j].counter.step) + 2 * len(state.q) + 2 * state.guarded + 3
            else:
                luts += LENGTH_WIDTH + len(counter.total)
    return RateArea(luts, chains, lone)


def _multipliers(synapses: Synapses, precision: int) -> tuple[int, int]:
    """How many inputs are used, and the LUTs that make their products."""
    inputs, mantissas = np.array(sorted(synapses.products) or np.empty((0, 2)), int).T
    # An input's counter is only as long as its finest product needs: a digit and a pulse a bit.
    digits = np.zeros(len(synapses.i) + 1, int)
    np.maximum.at(digits, inputs, precision + 1 - np.frexp(mantissas & -mantissas)[1])
    ors = -(-(np.bitwise_count(mantissas).astype(int) - 1) // 3)
    return len(np.unique(inputs)), int(2 * digits.sum() + ors.sum())
