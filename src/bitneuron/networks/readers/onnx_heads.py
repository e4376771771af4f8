"""Handlers for the ONNX nodes that show a model to be a classifier, and for all that follows."""

from dataclasses import dataclass, replace
from math import prod
from typing import Any

import numpy as np

from bitneuron.networks.data.samples import label_text
from bitneuron.networks.graph.functions import SIGMOID, X, apply
from bitneuron.networks.readers.onnx_layers import linear_model
from bitneuron.networks.readers.onnx_moves import MOVING
from bitneuron.networks.readers.onnx_node import HANDLERS, OnnxNode, handles, node_title
from bitneuron.networks.readers.tracer import Traced, UnsupportedError
from bitneuron.support.errors import BitneuronError

_COMPARING = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Round")
_KEEPING = {*MOVING, "Reshape", "Identity", "Cast", "CastLike", "Dropout"}
_AFTER_SCORES = _KEEPING | {
    *("Softmax", "LogSoftmax", "ArgMax", "ZipMap", "Concat", "Sub", "Log", "Exp"),
    *("Sigmoid", "Normalizer"),
    *("QuantizeLinear", "DequantizeLinear"),
}


@dataclass(frozen=True, eq=False)
class Head:
    """A decision made from `scores`, ONNX's tensor `tensor`, starting with the node `start`.

    The class is that of the highest score. With a `threshold` (sign, t) there is one score s, and
    the class is 1 if sign * (s - t) > 0. `chances` are the probabilities of a softmax of two
    classes, on which a threshold may follow.
    """

    scores: Traced
    tensor: str
    start: str
    threshold: tuple[float, float] | None = None
    chances: Traced | None = None
    labels: tuple[str, ...] | None = None


@handles("Softmax", "LogSoftmax", "ArgMax")
def _highest(node: OnnxNode) -> Head:
    tracer, layout = node.tracer, node.x.layout
    axis = node.attribute("axis", 0 if node.op == "ArgMax" else -1) % layout.ndim
    classes = len(tracer.row(layout))
    if (axis == 0 and layout.ndim > 1) or layout.shape[axis] > classes:
        raise UnsupportedError("it works across the batch, not across the classes")
    if layout.shape[axis] != classes or classes == 1:
        raise UnsupportedError("it does not choose between all of a row's scores")
    chances = None
    if node.op == "Softmax" and classes == 2:
        logit = tracer.dense(Traced(layout.reshape(-1, 2)), np.array([[-1.0], [1.0]]))
        both = tracer.scale(tracer.activate(logit, SIGMOID), [-1.0, 1.0], [1.0, 0.0])
        chances = Traced(both.layout.reshape(layout.shape))
    return Head(node.x, node.proto.input[0], node_title(node.proto), None, chances, _labels(node))


@handles("LinearClassifier")
def _linear_classifier(node: OnnxNode) -> list[Head]:
    """Its outputs are the label and the scores."""
    scores = Head(linear_model(node), node.proto.output[1], node_title(node.proto))
    return [replace(scores, labels=_labels(node)), scores]


@handles("Normalizer")
def _normalise(node: OnnxNode) -> Traced:
    raise UnsupportedError("it may only follow a classifier's scores")


@handles("ZipMap")
def _name(node: OnnxNode) -> Head | Traced:
    """After sigmoids a row may have any number of labels, so the outputs stay values."""
    return node.x if node.tracer.function(node.x) == SIGMOID else _highest(node)


@handles(*_COMPARING)
def _compare(node: OnnxNode) -> Head | Traced:
    if node.op == "Round" and node.tracer.function(node.x) != SIGMOID:
        raise UnsupportedError("it rounds something other than a sigmoid")
    data = int(not isinstance(node.operands[0], Traced))
    x, sign = node.operands[data], -1.0 if ("Less" in node.op) != data else 1.0
    threshold = node.constant(1 - data, np.array(0.5))
    if x.layout.size == node.tracer.batch:
        return Head(x, node.proto.input[data], node_title(node.proto), (sign, threshold.item()))
    excess = node.tracer.scale(x, sign, -sign * threshold)
    return node.tracer.activate(excess, apply("above", X, 0))


def follow(node: OnnxNode, head: Head) -> Any:
    """The output of a node that takes `head`. The check holds it against the highest score."""
    alone = node.operands[0] is head and head.chances is not None
    on_chances = replace(node, operands=[head.chances, *node.operands[1:]])
    if node.op == "Shape":
        return node.evaluate([(head.chances or head.scores).layout])
    if node.op in _COMPARING and alone and prod(on_chances.x.layout.shape) == node.tracer.batch:
        return _compare(on_chances)
    if node.op in _COMPARING:
        raise UnsupportedError("a threshold must be on one probability of two classes")
    if node.op not in _AFTER_SCORES or any(isinstance(x, Traced) for x in node.operands):
        raise BitneuronError(
            f"{head.start} is not supported before {node_title(node.proto)}: it must end the model"
        )
    moved = HANDLERS[node.op](on_chances) if alone and node.op in _KEEPING else None
    chances = moved[0] if isinstance(moved, list) else moved
    return replace(head, chances=chances, labels=_labels(node) or head.labels)


def _labels(node: OnnxNode) -> tuple[str, ...] | None:
    kinds = ("strings", "int64s", "ints")
    labels = next(filter(None, (node.attribute(f"classlabels_{kind}") for kind in kinds)), None)
    if node.op in ("ArrayFeatureExtractor", "Gather") and isinstance(node.operands[0], np.ndarray):
        labels = node.operands[0].ravel().tolist()
    return tuple(map(label_text, labels)) if labels else None
