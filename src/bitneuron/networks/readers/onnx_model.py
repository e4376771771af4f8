"""Reads an ONNX model: each node that meets the data goes to its handler."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from bitneuron.networks.data.encoding import Encoding, Feature
from bitneuron.networks.data.features import MAX_FEATURES
from bitneuron.networks.data.samples import Data, Label, Samples, read_samples
from bitneuron.networks.graph.graph import MAX_VALUES, require_limit
from bitneuron.networks.graph.model import Model, thresholded
from bitneuron.networks.readers.onnx_check import (
    OnnxInput,
    check_decisions,
    check_values,
    run_reference,
)
from bitneuron.networks.readers.onnx_file import load, normalised
from bitneuron.networks.readers.onnx_heads import Head, follow
from bitneuron.networks.readers.onnx_node import HANDLERS, OnnxNode, cause, node_name, node_title
from bitneuron.networks.readers.onnx_runtime import QONNX_QUANTISERS
from bitneuron.networks.readers.tracer import Traced, Tracer, UnsupportedError
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike
from bitneuron.support.text import shown

MAX_NODES = 5_000
_TRACED_CELLS = 1024
_DOMAINS = {"", "ai.onnx", "ai.onnx.ml"}
_FILLING = {"ConstantOfShape": 0, "Expand": 1}
"""Operators that make a constant of any size, and which of their inputs is its shape."""
_ON_CONSTANTS = {"Constant", "ReduceProd", "Equal", "Mod", "Floor", "Ceil", *_FILLING}


def read_onnx(
    source: PathLike | onnx.ModelProto, data: Data, label: Label
) -> tuple[Model, Samples]:
    """The model, and the rows of `data` that it takes, on which onnxruntime agrees with it."""
    proto = source if isinstance(source, onnx.ModelProto) else load(source)
    require_limit(len(proto.graph.node), MAX_NODES, "nodes")
    for node in proto.graph.node:
        _require_supported(node)
    trace = _Trace(normalised(proto))
    model = trace.model.simplified()
    samples = read_samples(data, label, model.encoding, model.row_shape)
    names = [*trace.outputs, *trace.heads]
    rows, outputs = run_reference(
        trace.proto, trace.inputs, trace.tracer.batch, model.encoding, samples.rows, names
    )
    tolerance = check_values(model.graph, rows, outputs[: len(trace.outputs)])
    if threshold := next((head.threshold for head in trace.heads.values()), None):
        model = replace(model, graph=thresholded(model.graph, *threshold))
    decisions = dict(zip(trace.heads.items(), outputs[len(trace.outputs) :], strict=True))
    check_decisions(model.graph(rows), tolerance, decisions)
    return model, samples


def _require_supported(node: onnx.NodeProto) -> None:
    """Refuse a node that no handler reads."""
    is_qonnx = node.op_type in QONNX_QUANTISERS
    is_known = node.op_type in HANDLERS.keys() | _ON_CONSTANTS
    if not (is_known and (is_qonnx or node.domain in _DOMAINS)):
        raise BitneuronError(f"{node_title(node)} is not supported: no layer is of that kind")
    modes = [each.s.upper() for each in node.attribute if each.name == "rounding_mode"]
    if is_qonnx and modes not in ([], [b"ROUND"], [b"HALF_EVEN"]):
        raise BitneuronError(
            f"{node_title(node)} is not supported: its rounding_mode must be ROUND"
        )


@contextmanager
def _blaming(title: str) -> Iterator[None]:
    """Turn whatever goes wrong into one line about a part of the model."""
    try:
        yield
    except UnsupportedError as error:
        raise BitneuronError(f"{title} is not supported: {error}") from None
    except BitneuronError:
        raise
    except Exception as error:
        raise BitneuronError(f"{title} is malformed: {cause(error)}") from error


class _Trace:
    """A model traced from its inputs.

    `outputs` are the tensors that the graph gives, side by side, and `heads` the model's outputs
    that decide from those.
    """

    def __init__(self, proto: onnx.ModelProto) -> None:
        self.proto = proto
        self.values: dict[str, Any] = {}
        for tensor in proto.graph.initializer:
            try:
                self.values[tensor.name] = numpy_helper.to_array(tensor)
            except (ValueError, TypeError, KeyError, OSError) as error:
                raise BitneuronError(f"the tensor {shown(tensor.name)} is truncated") from error
        self._enter([each for each in proto.graph.input if each.name not in self.values])
        opsets = {entry.domain: entry.version for entry in proto.opset_import}
        readers = defaultdict(set)
        for node in proto.graph.node:
            for name in node.input:
                readers[name].add(node.op_type)
        for node in proto.graph.node:
            with _blaming(node_title(node)):
                self._resize_batch(node)
                operands = [self.values[name] if name else None for name in node.input]
                bound = OnnxNode(node, operands, self.tracer, opsets, readers[node.output[0]])
                self.values.update(zip(node.output, self._apply(bound), strict=False))
        with _blaming("the model's output"):
            self._leave()
            self.model = self._model()

    def _enter(self, inputs: list[onnx.ValueInfoProto]) -> None:
        """Make the inputs' columns the first features. A large or open batch is traced at 2."""
        if not inputs or not self.proto.graph.output:
            raise BitneuronError("the model has no input or no output")
        for each in inputs[1:]:
            if "normalization" in each.name and "/" in each.name:
                raise BitneuronError(
                    f"the exporter left {shown(each.name)} as an input, without its values: "
                    "scale with Rescaling or BatchNormalization in place of Normalization"
                )
        shapes = list(map(_shape, inputs))
        # An input of one axis is a column if its size is open, and one row if that is fixed.
        fixed = shapes[0][0] if len(shapes[0]) > 1 or shapes[0][0] < 1 else 1
        small = fixed == 1 or 0 < prod(shapes[0]) <= _TRACED_CELLS
        batch = fixed if small else 2
        self.inputs, features = [], list[Feature]()
        for each, shape in zip(inputs, shapes, strict=True):
            shape = (batch, *shape[1:]) if len(shape) > 1 or shape[0] < 1 else shape
            require_limit(end := len(features) + prod(shape) // batch, MAX_FEATURES, "features")
            self.inputs.append(OnnxInput(each, shape, range(len(features), end)))
            category = "" if each.type.tensor_type.elem_type == onnx.TensorProto.STRING else None
            features += [Feature(k, category=category) for k in range(len(features), end)]
        self.columns, self.tracer = len(features), Tracer(batch, features)
        self.declared_batch = max(fixed, 1)
        for each, shape, columns in self.inputs:
            self.values[each.name] = self.tracer.traced(0, np.array(columns), shape)

    def _resize_batch(self, node: onnx.NodeProto) -> None:
        """Change a Reshape of the data from the model's own batch size to the traced one."""
        if node.op_type != "Reshape" or self.declared_batch in (1, self.tracer.batch):
            return
        tensor, shape = (self.values[name] for name in node.input)
        is_data = isinstance(tensor, Traced | Head) and isinstance(shape, np.ndarray)
        if is_data and shape[:1].tolist() == [self.declared_batch]:
            node.input[1] = name = f"{node.output[0]}/shape"
            self.values[name] = np.array([self.tracer.batch, *shape[1:]])
            self.proto.graph.initializer.append(numpy_helper.from_array(self.values[name], name))

    def _apply(self, node: OnnxNode) -> list[Any]:
        self.tracer.name = node_name(node.proto)
        if heads := [x for x in node.operands if isinstance(x, Head)]:
            made = follow(node, heads[0])
        elif not any(isinstance(x, Traced) for x in node.operands):
            if node.op in _FILLING:
                size = prod(node.operands[_FILLING[node.op]].tolist())
                require_limit(size, MAX_VALUES, "values in a tensor")
            made = node.evaluate(node.operands)
        elif node.op in HANDLERS:
            made = HANDLERS[node.op](node)
        else:
            raise UnsupportedError("it may act on constants, but not on the data")
        return made if isinstance(made, list) else [made]

    def _leave(self) -> None:
        graph = self.proto.graph
        values = {each.name: self.values.get(each.name) for each in graph.output}
        self.heads = {name: x for name, x in values.items() if isinstance(x, Head)}
        # Where a model gives both a probability and a decision by a threshold, that is its answer.
        self.heads = {k: x for k, x in self.heads.items() if x.threshold} or self.heads
        if len({(head.tensor, head.threshold) for head in self.heads.values()}) > 1:
            raise BitneuronError("the model makes several decisions, and a network makes one")
        traced = {name: x for name, x in values.items() if isinstance(x, Traced)}
        smooth = {k: x for k, x in traced.items() if self.tracer.function(x).name != "above"}
        self.outputs = (
            {head.tensor: head.scores for head in self.heads.values()} or smooth or traced
        )
        if not self.outputs:
            raise BitneuronError("none of the model's outputs depends on its input")

    def _model(self) -> Model:
        """What the trace says that the model computes, up to any threshold."""
        tracer = self.tracer
        parts = [x.layout.reshape(tracer.batch, -1) for x in self.outputs.values()]
        graph = tracer.graph(Traced(np.hstack(parts)))
        labels = next((head.labels for head in self.heads.values() if head.labels), None)
        # skl2onnx gives a data frame's model one input for each column, under its name.
        named = self.columns == len(self.inputs) > 1
        names = tuple(each.value.name for each in self.inputs) if named else None
        encoding = Encoding(self.columns, tuple(tracer.features), names, tracer.known)
        types = {each.dtype.name for each in self.inputs}
        return Model(
            graph,
            encoding,
            classifier=True if self.heads else None,
            labels=labels,
            row_shape=self.inputs[0].shape[1:],
            input_type=types.pop() if len(types) == 1 else None,
        )


def _shape(value: onnx.ValueInfoProto) -> tuple[int, ...]:
    """An input's shape, with 0 or less for a batch that is left open."""
    sizes = tuple(dimension.dim_value for dimension in value.type.tensor_type.shape.dim)
    if not sizes or min(sizes[1:], default=1) < 1:
        raise BitneuronError(f"the model's input {shown(value.name)} has no fixed size")
    return sizes
