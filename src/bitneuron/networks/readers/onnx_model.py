"""Reads an ONNX classifier, and checks the reading against ONNX's own evaluator."""

from collections.abc import Sequence
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import external_data_helper, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from bitneuron.networks.data.encoding import Encoding
from bitneuron.networks.data.features import MAX_FEATURES, Floats
from bitneuron.networks.data.samples import Data, Label, Samples, label_text, read_samples
from bitneuron.networks.graph.graph import MAX_WEIGHTS, Graph, require_limit
from bitneuron.networks.graph.model import Model
from bitneuron.networks.readers.affine import Affine
from bitneuron.networks.readers.onnx_graph import Head, trace
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike, read_bytes
from bitneuron.support.text import shown

MAX_BYTES = 64 << 20
MAX_NODES = 20_000
MAX_BATCH = 4096
CHECKED_ROWS = 64


def read_onnx(
    source: PathLike | onnx.ModelProto, data: Data, label: Label
) -> tuple[Model, Samples]:
    """The model, and the rows of `data` that it takes. See docs/networks.md for what it may be."""
    graph = _Graph(source if isinstance(source, onnx.ModelProto) else _load(source))
    model = graph.model()
    samples = read_samples(data, label, names=model.encoding.names, count=model.graph.inputs)
    graph.check(model, samples.rows[:: -(-len(samples.rows) // CHECKED_ROWS)])
    return model, samples


def side_files(path: PathLike) -> list[Path]:
    """The other files that hold a model's weights."""
    entries = (entry for tensor in _parse(path).graph.initializer for entry in tensor.external_data)
    return [Path(path).parent / entry.value for entry in entries if entry.key == "location"]


def _parse(path: PathLike) -> onnx.ModelProto:
    try:
        proto = onnx.load_model_from_string(read_bytes(path, limit=MAX_BYTES))
    except DecodeError:
        proto = onnx.ModelProto()
    if not (proto.graph.node and proto.graph.output and proto.opset_import):
        raise BitneuronError(f"{path} is truncated, or is not an ONNX model")
    return proto


def _load(path: PathLike) -> onnx.ModelProto:
    proto = _parse(path)
    if (stored := sum(prod(tensor.dims) for tensor in proto.graph.initializer)) > MAX_BYTES // 4:
        require_limit(stored, MAX_WEIGHTS, "weights")
    try:
        external_data_helper.load_external_data_for_model(proto, str(Path(path).parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise BitneuronError(f"cannot read the side file of {path}'s weights: {error}") from error
    return proto


class _Graph:
    """A graph traced from its inputs, at the `batch` size that it was exported for, or at 1."""

    def __init__(self, proto: onnx.ModelProto) -> None:
        self.proto, graph = proto, proto.graph
        if len(graph.node) > MAX_NODES:
            raise BitneuronError(f"the model has more than {MAX_NODES:,} nodes")
        self.values: dict[str, Any] = {}
        for tensor in graph.initializer:
            try:
                self.values[tensor.name] = numpy_helper.to_array(tensor)
            except (ValueError, TypeError, KeyError, OSError) as error:
                raise BitneuronError(f"the tensor {shown(tensor.name)} is truncated") from error
        self.inputs = [each for each in graph.input if each.name not in self.values]
        if not self.inputs or not graph.output:
            raise BitneuronError("the model has no input or no output")
        self._require_constants()
        self.shapes = [_shape(each) for each in self.inputs]
        self.batch = self.shapes[0][0] if len(self.shapes[0]) > 1 else 1
        sizes = [prod(shape) // self.batch for shape in self.shapes]
        require_limit(sum(sizes), MAX_FEATURES, "features")
        if self.batch > MAX_BATCH:
            raise BitneuronError(f"the model is fixed to batches of more than {MAX_BATCH:,} rows")
        self.columns = np.split(np.arange(sum(sizes)), np.cumsum(sizes)[:-1])
        for each, shape, columns in zip(self.inputs, self.shapes, self.columns, strict=True):
            self.values[each.name] = Affine.of((), sum(sizes), np.resize(columns, shape))
        opsets = {entry.domain: entry.version for entry in proto.opset_import}
        with np.errstate(all="ignore"):
            trace(graph.node, self.values, opsets, self.batch)

        outputs = {each.name: self.values.get(each.name) for each in graph.output}
        self.heads = {name: x for name, x in outputs.items() if isinstance(x, Head)}
        scores = {head.scores for head in self.heads.values()}
        scores = scores or {name for name, x in outputs.items() if isinstance(x, Affine)}
        if len(scores) != 1:
            raise BitneuronError(f"the model has {len(scores)} sets of class scores, not one")
        self.scores = scores.pop()

    def _require_constants(self) -> None:
        """Keras leaves the mean and variance of a Normalization layer as inputs of the graph."""
        for each in self.inputs[1:]:
            if "normalization" in each.name and "/" in each.name:
                raise BitneuronError(
                    f"the exporter left {shown(each.name)} as an input, without its values: "
                    "scale with Rescaling or BatchNormalization in place of Normalization"
                )

    def model(self) -> Model:
        """What the trace says that the graph computes."""
        scores: Affine = self.values[self.scores]
        labels = next((head.labels for head in self.heads.values() if head.labels), None)
        # skl2onnx gives a data frame's model one input for each column, under its name.
        named = len(self.inputs) > 1 and all(len(columns) == 1 for columns in self.columns)
        names = tuple(each.name for each in self.inputs) if named else None
        graph = Graph.perceptron([*scores.before, scores.layer(self.batch)]).checked()
        model = Model(graph, Encoding.plain(graph.inputs, names), None, labels)
        return model.as_classifier() if self.heads else model

    def check(self, model: Model, rows: Floats) -> None:
        """Refuse `model` unless the graph gives the same scores, and decides by the highest."""
        # The evaluator has no ZipMap, which only pairs probabilities with labels.
        zipped = {n.output[0]: n.input[0] for n in self.proto.graph.node if n.op_type == "ZipMap"}
        names = [self.scores, *(zipped.get(name, name) for name in self.heads)]
        try:
            with np.errstate(all="ignore"):
                given, (scores, *decisions) = self._evaluate(rows, names)
        except Exception as error:
            cause = f"{type(error).__name__}: {error}"[:200]
            raise BitneuronError(f"ONNX's evaluator cannot run the model: {cause}") from error
        ours = model.as_classifier().graph(given)
        rounding = max(2e-3, 20 * float(np.finfo(scores.dtype).eps))
        slack = rounding * np.abs(ours).max() + 1e-6
        if not (distance := np.abs(ours[:, -scores.shape[1] :] - scores).max()) <= slack:
            raise BitneuronError(
                f"the model was not understood: its scores are up to {distance:.3g} away "
                "from those of ONNX's evaluator"
            )
        ranked = np.sort(ours, axis=1)
        clear = ranked[:, -1] - ranked[:, -2] > 2 * slack
        for (name, head), output in zip(self.heads.items(), decisions, strict=True):
            if not _decides(output[clear], ours[clear].argmax(axis=1), head.labels):
                raise BitneuronError(
                    f"the model was not understood: its output {shown(name)} "
                    "does not follow the highest score"
                )

    def _evaluate(self, rows: Floats, names: Sequence[str]) -> tuple[Floats, list[Any]]:
        """`rows` as the inputs' types hold them, and the tensors `names`, with a row for each."""
        graph = self.proto.graph
        nodes = [node for node in graph.node if node.op_type != "ZipMap"]
        outputs = [helper.make_empty_tensor_value_info(name) for name in set(names)]
        pruned = helper.make_graph(nodes, "model", self.inputs, outputs, graph.initializer)
        model = helper.make_model(pruned, opset_imports=self.proto.opset_import)
        evaluator = ReferenceEvaluator(model)
        given = np.resize(rows, (-(-len(rows) // self.batch), self.batch, rows.shape[1]))
        results = []
        for batch in given:
            feeds = {}
            for each, shape, columns in zip(self.inputs, self.shapes, self.columns, strict=True):
                kind = helper.tensor_dtype_to_np_dtype(each.type.tensor_type.elem_type)
                batch[:, columns] = typed = batch[:, columns].astype(kind)
                feeds[each.name] = typed.reshape(shape)
            results.append([np.reshape(x, (self.batch, -1)) for x in evaluator.run(names, feeds)])
        return np.concatenate(given), [np.concatenate(x) for x in zip(*results, strict=True)]


def _shape(value: onnx.ValueInfoProto) -> tuple[int, ...]:
    """An input's shape, with a batch of 1 where that is left open."""
    sizes = [dimension.dim_value for dimension in value.type.tensor_type.shape.dim]
    if value.type.tensor_type.elem_type == onnx.TensorProto.STRING:
        raise BitneuronError(f"the model's input {shown(value.name)} is text, not numbers")
    if not sizes or min(sizes[1:], default=1) < 1:
        raise BitneuronError(f"the model's input {shown(value.name)} has no fixed size")
    return (max(sizes[0], 1), *sizes[1:])


def _decides(output: Any, classes: Any, labels: tuple[str, ...] | None) -> bool:
    """Whether labels, indices or probabilities all pick `classes`."""
    if output.shape[1] > 1:
        return bool((output[np.arange(len(output)), classes] >= output.max(axis=1)).all())
    if labels:
        return list(map(label_text, output[:, 0].tolist())) == [labels[k] for k in classes]
    return bool((np.rint(output[:, 0].astype(np.float64)) == classes).all())
