"""Chooses each layer's precision: the fastest folded network that meets the acceptance criteria.

One more bit doubles a layer's time and quarters the variance of its rounding noise. Greedy bit
allocation, from the lowest precision everywhere, gives each further bit to the layer where it
removes the most noise for its clocks. That makes one sequence of mixed-precision candidates, each
slower and more accurate than the one before.

The search quantises a candidate, runs it in NumPy, and evaluates it. If it fails, the size of its
error says how far along the sequence to jump.
"""

from bisect import bisect_left, bisect_right
from dataclasses import replace
from math import ceil, prod
from typing import Any, NamedTuple

import numpy as np

from bitneuron.hdl.folded.program import DEFAULT_ARRAY, LEVEL_WIDTH, MIN_PRECISION
from bitneuron.networks.acceptance.criteria import Criteria
from bitneuron.networks.backends.folded.lowering import Operation
from bitneuron.networks.backends.folded.network import FoldedNetwork
from bitneuron.networks.backends.folded.quantised import interleaved
from bitneuron.networks.backends.folded.quantiser import Quantiser
from bitneuron.networks.backends.network import Scale
from bitneuron.networks.compiler import CompileJob
from bitneuron.networks.data.features import Features
from bitneuron.networks.graph.functions import X as IDENTITY
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Shape
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import ParameterError
from bitneuron.support.progress import Progress

_MAX_PRECISION_SPREAD = 3
"""The most bits by which two layers' precisions differ. The highest one sets the area."""
_NOISE_ROWS = 256
_MIN_CLOCKS = 512
"""The search starts here: loading a row and filling the pipelines would hide a faster network."""
_NEGLIGIBLE_SLOWDOWN = 1.1
"""More precision is always taken, if it multiplies the time by no more than this."""
_JUMP_FRACTION, _MAX_JUMP = 0.7, 8
"""Errors fall as 1 / time, which predicts the slowdown that would pass. The search jumps this
fraction of the way, and by at most this factor, since it never steps back."""


class _Candidate(NamedTuple):
    """A precision for each layer, about how many clocks a row takes, and the network's `bits`."""

    precisions: tuple[int, ...]
    clocks: int
    bits: int


def compile_folded(job: CompileJob) -> FoldedNetwork:
    """The job's model, quantised, on an array that suits the job's board."""
    options = {"bits": job.bits, "progress": job.progress, **job.network_fields}
    network = fold(job.graph, job.features, job.criteria, **options)
    # `job.graph` may lack fine quantisers. The network is compared with the user's own model.
    return replace(network, model=job.model.graph).sized_for(job.board)


def fold(
    model: Graph,
    features: Features,
    criteria: Criteria,
    *,
    bits: int | None = None,
    progress: Progress,
    **network_fields: Any,
) -> FoldedNetwork:
    """`model` with streams of `bits`, or else the shortest that meet `criteria`, or the longest."""
    classifier = bool(network_fields["labels"])
    # The host applies a regressor's last activation, such as a sigmoid, in floating point.
    body, host_activation = (model, IDENTITY) if classifier else model.split_last_activation()
    quantiser = Quantiser(
        body, features, criteria.typical_points, criteria.extreme_points, classifier
    )

    def build(candidate: _Candidate) -> FoldedNetwork:
        progress(f"quantising for {candidate.bits:,} bits", 0)
        coded_features, quantised, grid = quantiser(candidate.precisions)
        positions = body.outputs // len(grid.low)
        # A `Scale` takes counts divided by the stream length, and here a count is a level.
        gains = grid.step.repeat(positions) * candidate.bits
        return FoldedNetwork(
            features=coded_features,
            scale=Scale(grid.low.repeat(positions), gains, host_activation),
            bits=candidate.bits,
            model=model,
            quantised=quantised,
            **network_fields,
        )

    candidates = _allocate_bits(quantiser)
    if bits is not None:
        if not (matching := [each for each in candidates if each.bits == bits]):
            raise ParameterError(
                f"a folded network's bits must be a power of two from {2**MIN_PRECISION} to "
                f"{2**LEVEL_WIDTH:,}, not {bits:,}"
            )
        return build(matching[-1])

    clocks = [each.clocks for each in candidates]
    target_clocks: float = _MIN_CLOCKS
    while True:
        index = min(bisect_left(clocks, target_clocks), len(candidates) - 1)
        index = bisect_right(clocks, _NEGLIGIBLE_SLOWDOWN * clocks[index]) - 1
        network = build(candidates[index])
        counts = network.quantised(network.features.codes(criteria.test_points)).levels
        evaluation = criteria.evaluate(network.decode({"counts": counts}, network.bits))
        if evaluation.passes or index == len(candidates) - 1:
            return network
        jump = np.clip(_JUMP_FRACTION * evaluation.error_ratio, _NEGLIGIBLE_SLOWDOWN, _MAX_JUMP)
        target_clocks = clocks[index] * jump


def _allocate_bits(quantiser: Quantiser) -> list[_Candidate]:
    """Candidates from the lowest precision to the highest, one layer gaining a bit each time."""
    operations = quantiser.operations
    rounds = np.array(list(map(_rounds, operations, quantiser.shapes[1:], strict=True)))
    noise = np.array([_relative_noise(each, quantiser.float_buffers) for each in operations])
    precisions = np.full(len(operations), MIN_PRECISION)
    candidates = []
    while True:
        clocks = int(rounds @ 2 ** (precisions - 1))
        # A network's `bits` is the stream length of its busiest layer.
        bits = 2 ** int(precisions[rounds.argmax()])
        candidates.append(_Candidate(tuple(precisions.tolist()), clocks, bits))
        if precisions.min() == LEVEL_WIDTH:
            return candidates
        benefit = noise / 4.0**precisions
        cost = rounds * 2.0**precisions
        may_grow = precisions < min(LEVEL_WIDTH, precisions.min() + _MAX_PRECISION_SPREAD)
        precisions[np.where(may_grow, benefit / cost, -1).argmax()] += 1


def _rounds(operation: Operation, written: Shape) -> int:
    """About how many rounds an operation takes. The array is not sized yet, so take the default."""
    channels, height, width = written
    tiles = ceil(channels / DEFAULT_ARRAY.lanes)
    groups_per_tile = ceil(operation.conv.groups / tiles)
    rounds_per_sum = DEFAULT_ARRAY.rounds(operation.conv.weights[0].size * groups_per_tile)
    return tiles * height * width * prod(operation.pool.size) * rounds_per_sum


def _relative_noise(operation: Operation, float_buffers: list[Floats]) -> float:
    """An operation's noise-to-signal power ratio, up to a factor that depends on its precision.

    Each product errs by about a count, and a count is proportional to the largest product that
    the output channel can have.
    """
    conv = operation.conv
    inputs = interleaved([float_buffers[source][:_NOISE_ROWS] for source in operation.sources])
    input_ranges = np.ptp(inputs, axis=(0, 2, 3)).reshape(conv.groups, 1, -1, 1)
    weights = conv.weights.reshape(conv.groups, -1, input_ranges.shape[2], prod(conv.window.size))
    largest_products = np.abs(weights * input_ranges).max(axis=(2, 3))
    noise = conv.weights[0].size * np.square(largest_products).sum()
    signal = conv(inputs).var(axis=(0, 2, 3)).sum()
    return float(noise / (signal or np.inf))
