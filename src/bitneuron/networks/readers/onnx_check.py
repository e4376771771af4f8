"""Holds the reading of an ONNX model against ONNX's own evaluator."""

from collections.abc import Mapping, Sequence
from math import prod
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper
from onnx.reference import ReferenceEvaluator
from onnx.reference.op_run import OpRun
from onnx.reference.ops import op_max_pool

from bitneuron.networks.data.samples import label_text
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Activation
from bitneuron.networks.graph.model import Model
from bitneuron.networks.readers.onnx_heads import Head
from bitneuron.networks.readers.onnx_node import cause
from bitneuron.networks.readers.tracer import Tracer
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.text import shown

CHECKED_ROWS = 64
_CHECKED_VALUES = 200_000
"""The evaluator pools in plain Python, so a large model is checked on fewer rows."""


class MaxPool(op_max_pool.MaxPool):
    """The evaluator's shortcut for a stride of 1 mixes up the paddings, so take its long way."""

    op_domain = ""

    def _run(self, x: Any, **attributes: Any) -> Any:  # type: ignore[override]
        return self._max_pool(x, **attributes)  # type: ignore[no-untyped-call]


class Where(OpRun):
    """The evaluator's own `Where` cuts text to the length of the first choice."""

    def _run(self, *operands: Any) -> tuple[Any]:
        return (np.where(*operands),)


class ZipMap(OpRun):
    """The evaluator lacks this operator, which only pairs probabilities with labels."""

    op_domain = "ai.onnx.ml"

    def _run(self, x: Any, **labels: Any) -> tuple[Any]:
        return (x,)


MENDED: list[Any] = [MaxPool, Where, ZipMap]


class OnnxInput(NamedTuple):
    """One of a model's inputs, with its shape at the traced batch and the columns that fill it."""

    value: onnx.ValueInfoProto
    shape: tuple[int, ...]
    columns: range


def evaluate(
    proto: onnx.ModelProto,
    inputs: Sequence[OnnxInput],
    tracer: Tracer,
    model: Model,
    rows: Floats,
    names: list[str],
) -> tuple[Floats, list[Any]]:
    """A few of `rows` as the inputs' types hold them, and the tensors `names` for each."""

    class Reshape(OpRun):
        def _run(self, x: Any, shape: Any, allowzero: int = 0) -> tuple[Any]:
            return (tracer.reshaped(x, shape),)

    count = np.clip(_CHECKED_VALUES // sum(map(prod, model.graph.shapes)), 2, CHECKED_ROWS)
    rows = rows[:: -(-len(rows) // count)]
    rows = np.resize(rows, (len(rows) + -len(rows) % tracer.batch, rows.shape[1]))
    cells, feeds = model.encoding.cells(rows), {}
    try:
        for value, shape, columns in inputs:
            kind = helper.tensor_dtype_to_np_dtype(value.type.tensor_type.elem_type)
            typed = cells[:, columns].astype(str if kind.hasobject else kind)
            feeds[value.name] = typed.reshape(-1, *shape)
            own = [x.column in columns and x.category is None for x in model.encoding.features]
            rows[:, own] = rows[:, own].astype(kind)
        evaluator = ReferenceEvaluator(proto, new_ops=[Reshape, *MENDED])
        batches = (dict(zip(feeds, x, strict=True)) for x in zip(*feeds.values(), strict=True))
        results: Any = [evaluator.run(names, batch) for batch in batches]
        return rows, [np.reshape(x, (len(rows), -1)) for x in zip(*results, strict=True)]
    except Exception as error:
        raise BitneuronError(f"ONNX's evaluator cannot run the model: {cause(error)}") from error


def check_values(graph: Graph, rows: Floats, outputs: Sequence[Any]) -> float:
    """Refuse `graph` unless it gives `outputs`. Returns the distance that rounding may explain."""
    ours, theirs = graph(rows), np.hstack(outputs)
    if not np.isfinite(theirs).all():
        raise BitneuronError("the model gives NaN or infinity on the data")
    rounding = 20 * float(np.finfo(np.result_type(theirs, np.float16)).eps)
    # In 32 bits, a value next to a jump may fall on the other side of it.
    functions = [layer.function for layer in graph.layers if isinstance(layer, Activation)]
    jumps = any(function.has_jumps for function in functions)
    slack = max(0.03 if jumps else 2e-3, rounding) * np.abs(ours).max() + 1e-6
    distance = np.quantile(np.abs(ours - theirs).max(axis=1), 0.75 if jumps else 1)
    if not distance <= slack:
        raise BitneuronError(
            f"the model was not understood: its outputs are up to {distance:.3g} away "
            "from those of ONNX's evaluator"
        )
    return float(slack)


def check_decisions(scores: Floats, slack: float, heads: Mapping[tuple[str, Head], Any]) -> None:
    """Refuse the model unless each head's output picks the highest of `scores`."""
    for (name, head), output in heads.items():
        clear = np.diff(np.sort(scores)[:, -2:])[:, 0] > 2 * slack
        whole = output.shape[1] in (1, scores.shape[1])
        if not (whole and _decides(output[clear], scores[clear].argmax(axis=1), head.labels)):
            raise BitneuronError(
                f"the model was not understood: its output {shown(name)} "
                "does not follow the highest score"
            )


def _decides(output: Any, classes: Any, labels: tuple[str, ...] | None) -> bool:
    """Whether labels, indices or probabilities all pick `classes`."""
    if output.shape[1] > 1:
        return bool((output[np.arange(len(output)), classes] >= output.max(axis=1)).all())
    if labels:
        return list(map(label_text, output[:, 0].tolist())) == [labels[k] for k in classes]
    return bool((np.rint(output[:, 0].astype(np.float64)) == classes).all())
