"""Handlers for ONNX nodes that do no arithmetic: they move values, or leave work to the host."""

from math import prod
from typing import Any

import numpy as np
import onnx
from msgspec.structs import replace

from bitneuron.networks.data.encoding import Feature
from bitneuron.networks.data.samples import label_text, one_hot
from bitneuron.networks.graph.graph import MAX_VALUES, require_limit
from bitneuron.networks.readers.onnx_node import OnnxNode, handles
from bitneuron.networks.readers.tracer import ZERO, Traced, UnsupportedError

MOVING = (
    *("Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *("Gather", "Slice", "Split", "ArrayFeatureExtractor"),
)
_FLOATS = {onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16}


@handles("Identity", "Dropout", "CastLike")
def _same(node: OnnxNode) -> Any:
    return node.operands[0]


@handles("Cast")
def _cast(node: OnnxNode) -> Traced:
    only_chooses = node.readers and node.readers <= {"OneHotEncoder", "Where"}
    whole = only_chooses or node.tracer.function(node.x).name == "above"
    if node.attribute("to") not in _FLOATS and not whole:
        raise UnsupportedError("it rounds to whole numbers")
    return node.x


@handles("Shape")
def _shape(node: OnnxNode) -> Any:
    return node.evaluate([node.x.layout])


@handles(*MOVING)
def _move(node: OnnxNode) -> list[Traced]:
    for position in range(1, len(node.operands)):
        node.constant(position)
    return list(map(Traced, node.evaluate([node.x.layout, *node.operands[1:]])))


@handles("Reshape")
def _reshape(node: OnnxNode) -> Traced:
    layout = node.x.layout
    return Traced(
        layout.reshape([int(n) or layout.shape[k] for k, n in enumerate(node.constant(1))])
    )


@handles("Concat", "FeatureVectorizer")
def _join(node: OnnxNode) -> Traced:
    if any(not isinstance(x, Traced) and np.any(x) for x in node.operands):
        raise UnsupportedError("it mixes constants into the data")
    parts = [x.layout if isinstance(x, Traced) else np.full(x.shape, ZERO) for x in node.operands]
    require_limit(sum(x.size for x in parts) // node.tracer.batch, MAX_VALUES, "values in a tensor")
    if node.op == "FeatureVectorizer":
        parts = [part.reshape(len(part), -1) for part in parts]
    return Traced(np.concatenate(parts, axis=node.attribute("axis", 1)))


@handles("Pad")
def _pad(node: OnnxNode) -> Traced:
    layout, mode = node.x.layout, node.attribute("mode", b"constant").decode()
    if mode == "constant" and node.number(2, 0):
        raise UnsupportedError("it pads with a constant other than zero")
    widths = np.zeros((layout.ndim, 2), int)
    axes = node.constant(3, np.arange(layout.ndim)).astype(int)
    widths[axes] = node.constant(1).reshape(2, -1).T
    size = prod((widths.sum(axis=1) + layout.shape).tolist())
    require_limit(size // node.tracer.batch, MAX_VALUES, "values in a tensor")
    # A negative width crops.
    layout = layout[*(slice(max(-before, 0), min(after, 0) or None) for before, after in widths)]
    if mode == "constant":
        return Traced(np.pad(layout, widths.clip(0), constant_values=ZERO))
    return Traced(np.pad(layout, widths.clip(0), mode))


@handles("Imputer")
def _impute(node: OnnxNode) -> Traced:
    if not np.isnan(node.attribute("replaced_value_float", 0.0)):
        raise UnsupportedError("it replaces a number, and only empty cells may be filled")
    # After anything but a scaler no cell can be empty: the data's reader has refused such a row.
    if (scaled := node.tracer.scaled_columns(node.x)) is None:
        return node.x
    features, gains, offsets = scaled
    with np.errstate(all="ignore"):
        fills = (np.array(node.attribute("imputed_value_floats")) - offsets) / gains
    filled = [
        replace(each, fill=fill) if each == Feature(each.column) and np.isfinite(fill) else each
        for each, fill in zip(features, fills.tolist(), strict=True)
    ]
    shape = node.x.layout.shape
    imputed = node.tracer.encoded(filled, shape)
    if (gains == 1).all() and not offsets.any():
        return imputed
    return node.tracer.scale(imputed, gains.reshape(shape[1:]), offsets.reshape(shape[1:]))


class _Emptiness(Traced):
    """Whether each of these cells of text is empty."""


@handles("LabelEncoder")
def _find_empty(node: OnnxNode) -> Traced:
    """skl2onnx imputes text with this node, a Cast and a Where."""
    if node.attribute("keys_strings") not in ([b""], [b"nan"]) or node.readers != {"Cast"}:
        raise UnsupportedError("categories may be encoded only by OneHotEncoder")
    return _Emptiness(node.x.layout)


@handles("Where")
def _choose(node: OnnxNode) -> Traced:
    """An empty cell's fill, or an activation in two pieces."""
    tracer, (condition, *choices) = node.tracer, node.operands
    if isinstance(condition, _Emptiness) and (features := tracer.columns(choices[1])):
        filled = [replace(each, fill=label_text(choices[0].item())) for each in features]
        return tracer.encoded(filled, choices[1].layout.shape)
    pieces = [
        tracer.combine("multiply", share, x) if isinstance(x, Traced) else tracer.scale(share, x)
        for share, x in zip((node.x, tracer.scale(node.x, -1.0, 1.0)), choices, strict=True)
    ]
    return tracer.combine("add", *pieces)


@handles("OneHotEncoder")
def _one_hot(node: OnnxNode) -> Traced:
    features = node.tracer.columns(node.x)
    if features is None or any(each.category for each in features):
        raise UnsupportedError("it encodes something other than a column of the data")
    given = node.attribute("cats_strings") or node.attribute("cats_int64s")
    categories = tuple(map(label_text, given))
    if not node.attribute("zeros", 1):
        node.tracer.known |= {each.column: categories for each in features}
    hot = [made for each in features for made in one_hot(each, categories)]
    return node.tracer.encoded(hot, (*node.x.layout.shape, len(categories)))
