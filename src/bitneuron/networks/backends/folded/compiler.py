"""Chooses each layer's precision: the fastest folded network that meets the acceptance criteria.

One more bit doubles a layer's time and quarters the variance of its rounding noise. Greedy bit
allocation, from the lowest precision everywhere, gives each further bit to the layer where it
removes the most noise for its clocks. That makes one sequence of mixed-precision candidates, each
slower and more accurate than the one before.

In binary a bit costs area and no time, so there all the layers have one precision.

The search quantises a candidate, runs it in NumPy, and evaluates it. If it fails, the size of its
error says how far along the sequence to jump. It goes no further than the board has room for.
"""

from bisect import bisect_left
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from math import ceil, prod
from typing import Any, NamedTuple

import msgspec
import numpy as np

from bitneuron.boards.host.fingerprint import design_hash
from bitneuron.hdl.folded.machine import LEVEL_WIDTH, MIN_PRECISION
from bitneuron.networks.backends.folded.arithmetic import ArithmeticName, Binary
from bitneuron.networks.backends.folded.lowering import Operation
from bitneuron.networks.backends.folded.network import FoldedNetwork, check_parameters
from bitneuron.networks.backends.folded.quantised import QuantisedNetwork, interleaved
from bitneuron.networks.backends.folded.quantiser import Quantiser
from bitneuron.networks.backends.folded.sizing import best_machine
from bitneuron.networks.backends.network import Scale
from bitneuron.networks.compiler import CompileJob
from bitneuron.networks.data.features import Features
from bitneuron.networks.graph.functions import X as IDENTITY
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Shape
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError, ParameterError

_MAX_PRECISION_SPREAD = 3
"""The most bits by which two layers' precisions differ. The highest one sets the area."""
_NOISE_ROWS = 256
_MIN_CLOCKS = 256
"""The search starts here: loading a row and filling the pipelines would hide a faster network."""
_TYPICAL_SIDE = 16
"""Before the array is sized, a round is taken to have this many inputs and as many outputs."""
_NEGLIGIBLE_SLOWDOWN = 1.1
"""More precision is always taken, if it adds no area and multiplies the time by at most this."""
_JUMP_FRACTION, _MIN_JUMP, _MAX_JUMP = 0.7, 1.25, 8
"""A candidate fails by some factor, and the search jumps to one whose noise is smaller by this
fraction of that, within these bounds. It stops short since it never steps back."""


class _Candidate(NamedTuple):
    """A precision for each layer, and `bits`: the busiest layer's stream length, or the precision.

    `noise` predicts the error of its outputs up to a factor, and `clocks` is about a row's time.
    """

    precisions: tuple[int, ...]
    bits: int
    noise: float
    clocks: int


class Folder:
    """Makes folded networks of `model` at any precisions. `Quantiser` says what the rows are for.

    `network_fields` are those of `CompileJob`. Its length is the number of the machine's layers.
    """

    def __init__(
        self,
        model: Graph,
        features: Features,
        typical: Floats,
        extreme: Floats,
        **network_fields: Any,
    ) -> None:
        self._model, self._fields = model, network_fields
        is_classifier = bool(network_fields["labels"])
        body, self._host_activation = model, IDENTITY
        if not is_classifier:
            # The host applies a regressor's last activation, such as a sigmoid, in floating point.
            body, self._host_activation = model.split_last_activation()
        self.quantiser = Quantiser(body, features, typical, extreme, is_classifier)

    def __len__(self) -> int:
        return len(self.quantiser.operations)

    def network(
        self, precisions: Sequence[int], arithmetic: ArithmeticName, bits: int
    ) -> FoldedNetwork:
        """On the default machine."""
        features, quantised, grid = self.quantiser(precisions, arithmetic)
        positions = self._model.outputs // len(grid.low)
        # A `Scale` takes counts divided by `bits`, and here a count is a level.
        gains = grid.step.repeat(positions) * bits
        return FoldedNetwork(
            features=features,
            scale=Scale(grid.low.repeat(positions), gains, self._host_activation),
            bits=bits,
            model=self._model,
            quantised=quantised,
            **self._fields,
        )


def compile_folded(job: CompileJob) -> FoldedNetwork:
    """The job's model, quantised, on a machine that suits the job's board."""
    check_parameters(job.parameters, job.arithmetic)
    if job.bits is not None:
        _require_bits(job.bits, job.arithmetic)
    job.progress("measuring the layers' ranges", 0)
    rows = job.criteria.typical_points, job.criteria.extreme_points
    folder = Folder(job.graph, job.features, *rows, **job.network_fields)
    if job.like is not None:
        network = _on_machine_of(job.like, folder, job)
    elif job.bits is not None:
        matching = [each for each in _candidates(folder, job.arithmetic) if each.bits == job.bits]
        network = _last_that_fits(matching, folder, job)[1].sized_for(job.board, job.parameters)
    else:
        network = _search(folder, job).sized_for(job.board, job.parameters)
    # `job.graph` lacks an int8 model's rounding steps, but results are compared with the original.
    return replace(network, model=job.model.graph)


def _require_bits(bits: int, arithmetic: ArithmeticName) -> None:
    if arithmetic == "binary" and not Binary.min_precision <= bits <= LEVEL_WIDTH:
        raise ParameterError(
            f"binary has no streams, so its bits are the width of an activation, from "
            f"{Binary.min_precision} to {LEVEL_WIDTH}, as in --bits 8, and not {bits:,}"
        )
    if arithmetic == "streams" and bits not in 2 ** np.arange(MIN_PRECISION, LEVEL_WIDTH + 1):
        raise ParameterError(
            f"a folded network's bits must be a power of two from {2**MIN_PRECISION} to "
            f"{2**LEVEL_WIDTH:,}, not {bits:,}"
        )


def _quantised(candidate: _Candidate, folder: Folder, job: CompileJob) -> FoldedNetwork:
    job.progress(f"quantising for {candidate.bits:,} bits", 0)
    return folder.network(candidate.precisions, job.arithmetic, candidate.bits)


def _search(folder: Folder, job: CompileJob) -> FoldedNetwork:
    """The first candidate that meets the criteria, or else the last that fits."""
    candidates = _candidates(folder, job.arithmetic)

    def first_with(quality: Callable[[_Candidate], bool]) -> int:
        """Its index, or that of a later one which costs next to nothing more."""
        index = min(bisect_left(candidates, True, key=quality), len(candidates) - 1)
        width, clocks = max(candidates[index].precisions), candidates[index].clocks

        def costs_more(other: _Candidate) -> bool:
            return max(other.precisions) > width or other.clocks > _NEGLIGIBLE_SLOWDOWN * clocks

        return bisect_left(candidates, True, index, key=costs_more) - 1

    index = first_with(lambda x: x.clocks >= _MIN_CLOCKS and min(x.precisions) >= MIN_PRECISION)
    network = _quantised(candidates[index], folder, job)
    if not _fits(network.quantised, job):
        return network
    while index < len(candidates) - 1:
        job.progress(f"testing at {network.bits:,} bits", 0)
        counts = network.modelled_counts(job.criteria.test_points)
        evaluation = job.criteria.evaluate(network.decode({"counts": counts}, network.bits))
        if evaluation.passes:
            break
        jump = np.clip(_JUMP_FRACTION * evaluation.error_ratio, _MIN_JUMP, _MAX_JUMP)
        wanted = first_with(partial(_is_quieter, candidates[index].noise / jump))
        steps, finer = _last_that_fits(candidates[index + 1 : wanted + 1], folder, job)
        if not _fits(finer.quantised, job):
            break
        index, network = index + 1 + steps, finer
        if index < wanted:
            break
    return network


def _fits(quantised: QuantisedNetwork, job: CompileJob) -> bool:
    return not job.board or best_machine(quantised, job.board, job.parameters).fits


def _last_that_fits(
    candidates: Sequence[_Candidate], folder: Folder, job: CompileJob
) -> tuple[int, FoldedNetwork]:
    """Its index and its network, or those of the first candidate if none fits the job's board."""

    def seems_too_large(candidate: _Candidate) -> bool:
        return not _fits(network.quantised.rescaled(candidate.precisions, job.arithmetic), job)

    index = len(candidates) - 1
    while True:
        network = _quantised(candidates[index], folder, job)
        if index == 0 or _fits(network.quantised, job):
            return index, network
        index = bisect_left(candidates, True, 1, index, key=seems_too_large) - 1


def _is_quieter(noise: float, candidate: _Candidate) -> bool:
    return candidate.noise < noise


def _on_machine_of(earlier: FoldedNetwork, folder: Folder, job: CompileJob) -> FoldedNetwork:
    """New weights for the gateware of an `earlier` network: at its precisions, on its machine."""
    precisions = [layer.precision for layer in earlier.quantised.layers]
    cause = "its layers differ"
    if len(precisions) == len(folder):
        chosen = _Candidate(tuple(precisions), earlier.bits, noise=0, clocks=0)
        network = _quantised(chosen, folder, job)
        inherited = earlier.quantised.generous_range
        quantised = msgspec.structs.replace(network.quantised, inherited=inherited)
        network = replace(network, quantised=quantised, **earlier.parameters)
        if design_hash(network.rig()) == design_hash(earlier.rig()):
            return network
        if network.quantised.shapes == earlier.quantised.shapes:
            cause = "its windows or activations differ, or its sums need a wider range"
    raise BitneuronError(
        f"the model cannot run on the gateware of {earlier.title}, since {cause}: "
        "compile it without --like, and build again"
    )


def _candidates(folder: Folder, arithmetic: ArithmeticName) -> list[_Candidate]:
    if arithmetic == "streams":
        return _allocate_bits(folder.quantiser)
    widths = range(Binary.min_precision, LEVEL_WIDTH + 1)
    return [_Candidate((width,) * len(folder), width, 2.0**-width, _MIN_CLOCKS) for width in widths]


def _allocate_bits(quantiser: Quantiser) -> list[_Candidate]:
    """Candidates from the lowest precision to the highest, one layer gaining a bit each time."""
    operations = quantiser.operations
    rounds = np.array(list(map(_rounds, operations, quantiser.shapes[1:], strict=True)))
    noise = np.array([_relative_noise(each, quantiser.float_buffers) for each in operations])
    precisions = np.full(len(operations), MIN_PRECISION)
    candidates = []
    while True:
        clocks = int(rounds @ 2 ** (precisions - 2))
        # A network's `bits` is the stream length of its busiest layer.
        bits = 2 ** int(precisions[rounds.argmax()])
        variances = noise / 4.0**precisions
        candidates.append(
            _Candidate(tuple(precisions.tolist()), bits, variances.sum() ** 0.5, clocks)
        )
        if precisions.min() == LEVEL_WIDTH:
            return candidates
        cost = rounds * 2.0**precisions
        may_grow = precisions < min(LEVEL_WIDTH, precisions.min() + _MAX_PRECISION_SPREAD)
        precisions[np.where(may_grow, variances / cost, -1).argmax()] += 1


def _rounds(operation: Operation, written: Shape) -> int:
    """About how many rounds an operation takes."""
    channels, height, width = written
    tiles = ceil(channels / _TYPICAL_SIDE)
    groups_per_tile = ceil(operation.conv.groups / tiles)
    rounds_per_sum = ceil(operation.conv.weights[0].size * groups_per_tile / _TYPICAL_SIDE)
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
