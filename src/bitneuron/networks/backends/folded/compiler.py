"""The search for the shortest streams that keep a model's answers."""

from bisect import bisect_left, bisect_right
from dataclasses import replace
from typing import Any

from bitneuron.hdl.folded.program import LEVEL_WIDTH, MIN_PRECISION
from bitneuron.networks.acceptance.criteria import Criteria
from bitneuron.networks.backends.folded.network import FoldedNetwork
from bitneuron.networks.backends.folded.quantiser import Quantiser
from bitneuron.networks.backends.network import Scale
from bitneuron.networks.compiler import CompileJob
from bitneuron.networks.data.features import Features
from bitneuron.networks.graph.functions import X
from bitneuron.networks.graph.graph import Graph
from bitneuron.support.errors import ParameterError
from bitneuron.support.progress import Progress

_FEWEST_CLOCKS = 512
"""A row that takes fewer is not worth the precision that it saves."""
_ALL_BUT_FREE = 1.1
"""More precision is always taken, if the time grows by no more than this factor."""


def compile_folded(job: CompileJob) -> FoldedNetwork:
    """The job's model, quantised, on an array that suits the job's board."""
    options = {"bits": job.bits, "progress": job.progress, **job.network_fields}
    network = fold(job.graph, job.features, job.criteria, **options)
    return replace(network, model=job.model.graph).sized_for(job.board)


def fold(
    model: Graph,
    features: Features,
    criteria: Criteria,
    *,
    bits: int | None = None,
    progress: Progress,
    **shared: Any,
) -> FoldedNetwork:
    """`model` with the shortest streams that pass the `criteria`, or with streams of `bits`.

    The search runs the machine's arithmetic in NumPy, which spares it a kernel for each try.
    `shared` are fields of `Network`.
    """
    body, ending = (model, X) if shared["labels"] else model.split_last_activation()
    quantiser = Quantiser(
        body, features, criteria.typical_points, criteria.extreme_points, bool(shared["labels"])
    )

    def network(precisions: tuple[int, ...]) -> FoldedNetwork:
        length = quantiser.bits(precisions)
        progress(f"quantising for {length:,} bits", 0)
        taken, stages, grid = quantiser(precisions)
        low, resolution = (x.repeat(body.outputs // len(x)) for x in (grid.low, grid.resolution))
        scale = Scale(low, resolution * length, ending)
        return FoldedNetwork(
            features=taken, scale=scale, bits=length, model=model, stages=stages, **shared
        )

    ladder = list(quantiser.ladder())
    if bits is not None:
        lengths = {quantiser.bits(precisions): precisions for precisions in ladder}
        if bits not in lengths:
            raise ParameterError(
                f"a folded network's bits must be a power of two from {2**MIN_PRECISION} to "
                f"{2**LEVEL_WIDTH:,}, not {bits:,}"
            )
        return network(lengths[bits])

    clocks = [quantiser.clocks(precisions) for precisions in ladder]
    wanted: float = _FEWEST_CLOCKS
    while True:
        rung = min(bisect_left(clocks, wanted), len(ladder) - 1)
        rung = bisect_right(clocks, _ALL_BUT_FREE * clocks[rung]) - 1
        tried = network(ladder[rung])
        counts = tried.stages(tried.features.codes(criteria.test_points))
        figures = criteria.evaluate(tried.decode({"counts": counts}, tried.bits))
        if figures.passes or rung == len(ladder) - 1:
            return tried
        # Errors fall as one over the time. Aim short, since to go too far costs speed for good.
        wanted = clocks[rung] * min(max(_ALL_BUT_FREE, 0.7 * figures.error_ratio), 8)
