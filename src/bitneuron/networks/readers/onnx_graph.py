"""Follows an ONNX graph node by node, folding all that lies between two ReLUs into one layer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from bitneuron.networks.data.samples import label_text
from bitneuron.networks.readers.affine import Affine
from bitneuron.support.errors import BitneuronError
from bitneuron.support.text import shown

_PASSING = {"Identity", "Dropout", "Cast", "CastLike"}
_MOVING = {
    *("Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose"),
    *("Gather", "Slice", "Concat", "ArrayFeatureExtractor", "FeatureVectorizer"),
}
_ARITHMETIC = {"Add", "Sub", "Mul", "Div", "Neg"}
_FOLDED = _PASSING | _MOVING | _ARITHMETIC | {
    *("Constant", "Shape", "Sqrt", "Reciprocal", "Pow", "Max", "ReduceProd", "MatMul"),
}  # fmt: skip
_DECIDING = {"Softmax", "LogSoftmax", "Sigmoid", "ArgMax", "Greater", "GreaterOrEqual"}
_AFTER_SCORES = _PASSING | _MOVING | _DECIDING | {"Sub", "Round", "Log", "ZipMap"}
_FLOATS = {onnx.TensorProto.FLOAT, onnx.TensorProto.DOUBLE, onnx.TensorProto.FLOAT16}
_DOMAINS = {"", "ai.onnx", "ai.onnx.ml"}


@dataclass(frozen=True)
class Head:
    """A value made from the scores, the tensor named `scores`, starting with the node `start`."""

    scores: str
    start: str
    labels: tuple[str, ...] | None = None


class _Refused(Exception):
    """Why the current node cannot be read."""


def trace(
    nodes: Sequence[onnx.NodeProto],
    values: dict[str, Any],
    opsets: Mapping[str, int],
    batch: int,
) -> None:
    """Add each node's output to `values`: a constant array, an `Affine` or a `Head`."""
    for node in nodes:
        name = node.name or next(iter(node.output), "")
        title = f"node {shown(name)} ({shown(node.op_type)[1:-1]})"
        try:
            operands = [values[each] if each else None for each in node.input]
            values[node.output[0]] = _Step(node, name, title, opsets, batch).apply(operands)
        except _Refused as error:
            raise BitneuronError(f"{title} is not supported: {error}") from None
        except BitneuronError:
            raise
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"[:200]
            raise BitneuronError(f"{title} is malformed: {cause}") from error


@dataclass(frozen=True)
class _Step:
    node: onnx.NodeProto
    name: str
    title: str
    opsets: Mapping[str, int]
    batch: int

    def _attribute(self, name: str, default: Any = None) -> Any:
        found = (helper.get_attribute_value(a) for a in self.node.attribute if a.name == name)
        return next(found, default)

    def _evaluate(self, operands: Sequence[Any]) -> Any:
        if self.node.op_type == "Constant" and (value := self._attribute("value")) is not None:
            return numpy_helper.to_array(value)
        feeds: Any = {name: x for name, x in zip(self.node.input, operands, strict=True) if name}
        evaluator = ReferenceEvaluator(self.node, opsets=dict(self.opsets))
        outputs: Any = evaluator.run(None, feeds)
        return np.asarray(outputs[0])

    def apply(self, operands: list[Any]) -> Any:
        op = self.node.op_type if self.node.domain in _DOMAINS else ""
        traced = [x for x in operands if isinstance(x, Affine)]
        if heads := [x for x in operands if isinstance(x, Head)]:
            if op not in _AFTER_SCORES or traced:
                raise BitneuronError(
                    f"{heads[0].start} is not supported before {self.title}: "
                    "only Relu may stand between layers"
                )
            return self._head(op, heads[0], operands)
        if op == "Shape" and traced:
            return self._evaluate([traced[0].offset])
        if not traced and op in _FOLDED:
            return self._evaluate(operands)
        if traced and op in _DECIDING and operands[0] is traced[-1]:
            return self._decide(op, operands)
        if traced and op in _MOVING:
            return self._move(traced, operands)
        if len(traced) > 1 and op in _ARITHMETIC | {"MatMul", "Gemm"}:
            raise _Refused("it joins two branches, and a network is one chain of layers")
        if traced and op in _ARITHMETIC:
            return self._arithmetic(op, operands)
        if traced and operands[0] is traced[0] and (result := self._layer(op, *operands)):
            return result
        raise _Refused("a network is made of dense layers, constant scaling and Relu")

    def _layer(self, op: str, x: Affine, *rest: Any) -> Affine | None:
        if op == "Cast" and self._attribute("to") not in _FLOATS:
            raise _Refused("it rounds to whole numbers")
        if op in _PASSING:
            return x
        constants: list[Any] = [c if c is None else np.asarray(c, np.float64) for c in rest]
        match op:
            case "Relu":
                return x.rectified(self.batch)
            case "MatMul" | "Gemm":
                return self._product(x, *constants)
            case "Scaler":
                scale = np.array(self._attribute("scale", 1.0))
                return x.scaled(scale, -np.array(self._attribute("offset", 0.0)) * scale)
            case "Imputer" if np.isnan(self._attribute("replaced_value_float", 0.0)):
                return x
            case "BatchNormalization":
                if self._attribute("training_mode"):
                    raise _Refused("it is in training mode, so export the model after eval()")
                channels = (-1,) + (1,) * (len(x.shape) - 2)
                scale, bias, mean, variance = (np.reshape(c, channels) for c in constants)
                gain = scale / np.sqrt(variance + self._attribute("epsilon", 1e-5))
                return x.scaled(gain, bias - mean * gain)
        return None

    def _product(self, x: Affine, weights: Any, biases: Any = None) -> Affine:
        if not np.isfinite(weights).all():
            raise BitneuronError(f"{self.title} has NaN or infinite weights")
        weights = weights.T if self._attribute("transB") else weights
        if weights.ndim != 2 or self._attribute("transA") or np.prod(x.shape[:-1]) != self.batch:
            raise _Refused("it is not a dense layer over all of a sample's values")
        offset = 0.0 if biases is None else biases * self._attribute("beta", 1.0)
        return x.times(weights, self.name).scaled(self._attribute("alpha", 1.0), offset)

    def _arithmetic(self, op: str, operands: list[Any]) -> Affine:
        if op == "Neg":
            return operands[0].scaled(-1.0, 0.0)
        first = isinstance(operands[0], Affine)
        x, constant = operands if first else operands[::-1]
        c = np.asarray(constant, np.float64)
        if op == "Div" and not first:
            raise _Refused("it divides by the data")
        if op in ("Mul", "Div"):
            return x.scaled(c if op == "Mul" else 1 / c, 0.0)
        if op == "Sub":
            return x.scaled(1.0, -c) if first else x.scaled(-1.0, c)
        return x.scaled(1.0, c)

    def _move(self, traced: list[Affine], operands: list[Any]) -> Affine:
        """An operator that only rearranges elements does the same to each part of an `Affine`."""
        joins = self.node.op_type in ("Concat", "FeatureVectorizer")
        x, data = traced[0], operands if joins else operands[:1]
        if [id(each) for each in data] != [id(each) for each in traced]:
            raise _Refused("it mixes constants into the data")
        if any(other.before is not x.before or other.matrix is not x.matrix for other in traced):
            raise _Refused("it joins two branches, and a network is one chain of layers")
        pick, gain, offset = (
            self._evaluate([*(getattr(each, part) for each in traced), *operands[len(traced) :]])
            for part in ("pick", "gain", "offset")
        )
        return replace(x, pick=pick, gain=gain, offset=offset)

    def _decide(self, op: str, operands: list[Any]) -> Head:
        if op.startswith("Greater") and np.any(operands[1]):
            raise _Refused("it decides at a threshold other than 0")
        if self._attribute("axis", 0 if op == "ArgMax" else -1) == 0 and len(operands[0].shape) > 1:
            raise _Refused("it works across the batch, not across the classes")
        return Head(self.node.input[0], self.title)

    def _head(self, op: str, head: Head, operands: list[Any]) -> Head:
        labels = None
        if op == "ZipMap":
            labels = self._attribute("classlabels_strings") or self._attribute("classlabels_int64s")
        elif op in ("ArrayFeatureExtractor", "Gather") and isinstance(operands[0], np.ndarray):
            labels = operands[0].ravel().tolist()
        elif op.startswith("Greater") and np.any(operands[1] != 0.5):
            raise _Refused("it decides at a probability other than 0.5")
        return head if labels is None else replace(head, labels=tuple(map(label_text, labels)))
