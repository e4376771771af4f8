"""Takes the fine quantisers out of the graph that a back end builds.

A quantised model rounds its activations. With few levels, as in a binary or 2-bit network, that
rounding is the layer's nonlinearity, and the hardware reproduces it. With many, as in an int8
model, it is only noise. Stream arithmetic has an error of its own, so it would not round to the
same level, and rounding would add noise and remove none. Such a quantiser leaves only its clipping.

The float model that a network is compared with keeps every quantiser.
"""

from math import ceil

import numpy as np
from msgspec.structs import replace

from bitneuron.networks.graph.draft import Draft, rewritten
from bitneuron.networks.graph.functions import Function, X, apply
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Activation, Layer
from bitneuron.networks.graph.simplify import fold_linear
from bitneuron.support.aliases import Floats

MAX_REPRODUCED_LEVELS = 64
"""A quantiser of at most this many levels is built."""
_MEASURED_ROWS = 1024
_GRID_POINTS = 1025


def without_fine_rounding(graph: Graph, rows: Floats) -> Graph:
    """`graph` with each fine quantiser reduced to those of its bounds that `rows` exceed."""
    if not any(isinstance(x, Activation) and x.function.rounds for x in graph.layers):
        return graph
    batches = graph.batches(rows[:: ceil(len(rows) / _MEASURED_ROWS)])
    extremes = np.array([[(x.min(), x.max()) for x in tensors.values()] for tensors in batches])
    input_extremes = iter([extremes[:, layer.inputs[0]] for layer in graph.layers])

    def relax(draft: Draft, layer: Layer) -> int | None:
        reached = next(input_extremes)
        if not (isinstance(layer, Activation) and layer.function.rounds):
            return None
        if _levels(layer.function, np.abs(reached).max()) <= MAX_REPRODUCED_LEVELS:
            return None
        values = np.linspace(reached.min(), reached.max(), _GRID_POINTS)
        function = _clipping_only(layer.function, values)
        return layer.inputs[0] if function == X else draft.add(replace(layer, function=function))

    relaxed = rewritten(graph, relax)
    return graph if relaxed is graph else fold_linear(relaxed)


def _levels(function: Function, magnitude: float) -> int:
    """About how many values `function` gives, for inputs from far below `magnitude` to far above.

    Clipping between a quantiser and its dequantiser makes this fewer than the type has.
    """
    inputs = magnitude * np.geomspace(2**-12, 2**8, _GRID_POINTS)
    with np.errstate(all="ignore"):
        return len(np.unique(function(np.concatenate([-inputs, inputs]))))


def _clipping_only(function: Function, values: Floats) -> Function:
    """`function` without rounding. Exporters use a lower bound of 0 as the ReLU, so bounds stay.

    A bound that `values` exceed by under 1% of the range goes: earlier rounding explains that.
    """
    parts = [_clipping_only(f, values) if callable(f) else f for f in function.arguments]
    match function.name, parts:
        case "quantise", [Function() as inner, _, float(low), float(high)]:
            reached, slack = inner(values), (high - low) / 100
            inner = apply("max", inner, low) if reached.min() < low - slack else inner
            return apply("min", inner, high) if reached.max() > high + slack else inner
    return apply(function.name, *parts)
