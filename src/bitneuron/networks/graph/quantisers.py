"""The pass that takes out quantise and dequantise pairs, since a back end rounds in its own way."""

import numpy as np
from msgspec.structs import replace

from bitneuron.networks.graph.draft import Draft, rewritten
from bitneuron.networks.graph.functions import Function, X, apply
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Activation, Layer
from bitneuron.networks.graph.simplify import fold_linear
from bitneuron.support.aliases import Floats

_MEASURED_ROWS = 4096


def without_rounding(graph: Graph, rows: Floats) -> Graph:
    """`graph` with nothing left of each quantiser but those of its bounds that `rows` overstep.

    An overstep within 1% of its range may be earlier rounding, and does not count.
    Exporters use a lower bound of 0 as the ReLU.
    """
    functions = (layer.function for layer in graph.layers if isinstance(layer, Activation))
    if not any("quantise" in function.parts() for function in functions):
        return graph
    batches = graph.batches(rows[:: -(-len(rows) // _MEASURED_ROWS)])
    ends = np.array([[(x.min(), x.max()) for x in tensors.values()] for tensors in batches])
    reach = iter([ends[:, layer.inputs[0]] for layer in graph.layers])

    def relax(draft: Draft, layer: Layer) -> int | None:
        met = next(reach)
        if not isinstance(layer, Activation):
            return None
        function = _relaxed(layer.function, np.linspace(met.min(), met.max(), 257))
        return layer.inputs[0] if function == X else draft.add(replace(layer, function=function))

    return fold_linear(rewritten(graph, relax))


def _relaxed(function: Function, values: Floats) -> Function:
    parts = [_relaxed(f, values) if callable(f) else f for f in function.arguments]
    match function.name, parts:
        case "quantise", [Function() as inner, _, float(low), float(high)]:
            reached, slack = inner(values), (high - low) / 100
            inner = apply("max", inner, low) if reached.min() < low - slack else inner
            return apply("min", inner, high) if reached.max() > high + slack else inner
    return apply(function.name, *parts)
