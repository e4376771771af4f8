"""Checks our reading of an ONNX model: on rows of the data it must give what onnxruntime gives."""

from collections.abc import Mapping, Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import onnx
from onnx import helper

from bitneuron.networks.data.encoding import Encoding
from bitneuron.networks.data.samples import label_text
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Activation
from bitneuron.networks.readers.onnx_heads import Head
from bitneuron.networks.readers.onnx_node import cause
from bitneuron.networks.readers.onnx_runtime import open_session
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.text import shown

CHECKED_ROWS = 64
_TOLERANCE = 2e-3
"""As a fraction of the largest output. We compute in 64 bits, and the model usually in 32."""
_TOLERANCE_WITH_JUMPS = 0.03


class OnnxInput(NamedTuple):
    """One of a model's inputs, with its shape at the traced batch and the columns that fill it."""

    value: onnx.ValueInfoProto
    shape: tuple[int, ...]
    columns: range

    @property
    def dtype(self) -> np.dtype[Any]:
        """The type of its elements."""
        return helper.tensor_dtype_to_np_dtype(self.value.type.tensor_type.elem_type)


def run_reference(
    proto: onnx.ModelProto,
    inputs: Sequence[OnnxInput],
    batch: int,
    encoding: Encoding,
    rows: Floats,
    names: list[str],
) -> tuple[Floats, list[Any]]:
    """A few of `rows`, as the inputs' types hold them, and onnxruntime's tensors `names` for each.

    The model is run on `batch` rows at a time.
    """
    rows = rows[:: ceil(len(rows) / CHECKED_ROWS)]
    rows = np.resize(rows, (ceil(len(rows) / batch) * batch, rows.shape[1]))
    cells, feeds, declared = encoding.cells(rows), {}, []
    try:
        for each in inputs:
            own_cells = cells[:, each.columns]
            typed = own_cells.astype(str) if each.dtype.hasobject else own_cells
            feeds[each.value.name] = typed.astype(each.dtype).reshape(-1, *each.shape)
            numbers = [x.column in each.columns and x.category is None for x in encoding.features]
            rows[:, numbers] = rows[:, numbers].astype(each.dtype)
            element = each.value.type.tensor_type.elem_type
            declared.append(helper.make_tensor_value_info(each.value.name, element, each.shape))
        opsets = {entry.domain: entry.version for entry in proto.opset_import}
        nodes = map(_without_zip_map, proto.graph.node)
        session = open_session(nodes, proto.graph.initializer, declared, names, opsets)
        results = [
            session.run(names, {name: batches[k] for name, batches in feeds.items()})
            for k in range(len(rows) // batch)
        ]
        return rows, [np.reshape(x, (len(rows), -1)) for x in zip(*results, strict=True)]
    except Exception as error:  # onnxruntime's errors have no base class of their own.
        raise BitneuronError(f"onnxruntime cannot run the model: {cause(error)}") from error


def _without_zip_map(node: onnx.NodeProto) -> onnx.NodeProto:
    """`ZipMap` turns a tensor into dictionaries, and the check wants the tensor."""
    return (
        helper.make_node("Identity", node.input, node.output) if node.op_type == "ZipMap" else node
    )


def check_values(graph: Graph, rows: Floats, outputs: Sequence[Any]) -> float:
    """Refuse `graph` unless it gives `outputs`. Returns the distance that rounding may explain."""
    ours, theirs = graph(rows), np.hstack(outputs)
    if not np.isfinite(theirs).all():
        raise BitneuronError("the model gives NaN or infinity on the data")
    precision = 20 * float(np.finfo(np.result_type(theirs, np.float16)).eps)
    # In 32 bits, a value next to a jump may fall on its other side, so some rows may differ more.
    functions = [layer.function for layer in graph.layers if isinstance(layer, Activation)]
    jumps = any(function.has_jumps for function in functions)
    fraction = max(_TOLERANCE_WITH_JUMPS if jumps else _TOLERANCE, precision)
    tolerance = fraction * np.abs(ours).max() + 1e-6
    differences = np.abs(ours - theirs)
    worst_of_row: Floats = differences.max(axis=1)
    distance = np.quantile(worst_of_row, 0.75 if jumps else 1)
    if not distance <= tolerance:
        raise BitneuronError(
            f"the model was not understood: its outputs are up to {distance:.3g} away "
            "from those of onnxruntime"
        )
    return float(tolerance)


def check_decisions(
    scores: Floats, tolerance: float, heads: Mapping[tuple[str, Head], Any]
) -> None:
    """Refuse the model unless each head's output picks the highest of `scores`.

    Rows whose two highest scores are within `tolerance` of a tie are left out.
    """
    for (name, head), output in heads.items():
        is_clear = np.diff(np.sort(scores)[:, -2:])[:, 0] > 2 * tolerance
        classes = scores[is_clear].argmax(axis=1)
        has_every_class = output.shape[1] in (1, scores.shape[1])
        if not (has_every_class and _picks(output[is_clear], classes, head.labels)):
            raise BitneuronError(
                f"the model was not understood: its output {shown(name)} "
                "does not follow the highest score"
            )


def _picks(output: Any, classes: Any, labels: tuple[str, ...] | None) -> bool:
    """Whether `output`, which holds probabilities, labels, indices or margins, picks `classes`."""
    if output.shape[1] > 1:
        return bool((output[np.arange(len(output)), classes] >= output.max(axis=1)).all())
    if labels:
        return list(map(label_text, output[:, 0].tolist())) == [labels[k] for k in classes]
    values = output[:, 0].astype(np.float64)
    return bool((np.rint(values) == classes).all() or ((values > 0) == classes).all())
