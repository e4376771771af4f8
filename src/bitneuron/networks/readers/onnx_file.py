"""Opens an ONNX file, and rewrites it into the one form that the handlers know."""

import shlex
from math import prod
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import external_data_helper, helper, version_converter

from bitneuron.networks.graph.graph import MAX_WEIGHTS, require_limit
from bitneuron.networks.readers.onnx_node import cause
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike, read_bytes

MAX_MODEL_BYTES = 64 << 20
OLDEST_OPSET = 6
_UPGRADED_OPSET = 21
_TFLITE_IDENTIFIER = b"TFL3"
_POST_TRANSFORMS = {b"SOFTMAX": "Softmax", b"LOGISTIC": "Sigmoid"}


def side_files(path: PathLike) -> list[Path]:
    """The other files that hold a model's weights."""
    entries = (entry for tensor in _parse(path).graph.initializer for entry in tensor.external_data)
    return [Path(path).parent / entry.value for entry in entries if entry.key == "location"]


def _parse(path: PathLike) -> onnx.ModelProto:
    content = read_bytes(path, limit=MAX_MODEL_BYTES)
    if content[4:8] == _TFLITE_IDENTIFIER:
        source, target = shlex.quote(str(path)), shlex.quote(str(Path(path).with_suffix(".onnx")))
        raise BitneuronError(
            f"{path} is a TensorFlow Lite model: convert it with "
            f"python -m tf2onnx.convert --tflite {source} --output {target}"
        )
    try:
        proto = onnx.load_model_from_string(content)
    except DecodeError:
        proto = onnx.ModelProto()
    if not (proto.graph.node and proto.graph.output and proto.opset_import):
        raise BitneuronError(f"{path} is truncated, or is not an ONNX model")
    return proto


def load(path: PathLike) -> onnx.ModelProto:
    """The model in a file, with the weights from its side files."""
    proto = _parse(path)
    stored = sum(prod(tensor.dims) for tensor in proto.graph.initializer)
    if stored > MAX_MODEL_BYTES // 4:
        require_limit(stored, MAX_WEIGHTS, "weights")
    try:
        external_data_helper.load_external_data_for_model(proto, str(Path(path).parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        raise BitneuronError(f"cannot read the side file of {path}'s weights: {error}") from error
    return proto


def normalised(original: onnx.ModelProto) -> onnx.ModelProto:
    """A copy of a model at a recent opset, with known mistakes of exporters repaired."""
    model = onnx.load_model_from_string(original.SerializeToString())
    _repair_two_labels(model.graph)
    # Exporters leave out some of the opsets that they use.
    imported = {entry.domain for entry in model.opset_import}
    for domain in sorted(({""} | {node.domain for node in model.graph.node}) - imported):
        model.opset_import.append(helper.make_opsetid(domain, 1 if domain else _UPGRADED_OPSET))
    model = _upgraded(model)
    _split_post_transforms(model.graph)
    return model


def _upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    """`model` with the rules for axes, attributes and broadcasting that hold from opset 15."""
    opset = min(o.version for o in model.opset_import if o.domain in ("", "ai.onnx"))
    if opset >= 15:
        return model
    if opset < OLDEST_OPSET:
        raise BitneuronError(f"the model has opset {opset}, and the oldest is {OLDEST_OPSET}")
    _repair_batch_normalisation(model.graph)
    # The converter needs a batch size, and trips on the wrong shapes that exporters record.
    del model.graph.value_info[:]
    for value in model.graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    for value in model.graph.input:
        for dimension in value.type.tensor_type.shape.dim[:1] * (opset == OLDEST_OPSET):
            dimension.dim_value = dimension.dim_value if dimension.dim_value > 0 else 2
    try:
        return version_converter.convert_version(model, _UPGRADED_OPSET)
    except Exception as error:
        raise BitneuronError(f"the model is malformed for opset {opset}: {cause(error)}") from error


def _repair_batch_normalisation(graph: onnx.GraphProto) -> None:
    """Early keras2onnx transposes a dense layer's batch around its normalisation, by mistake."""
    makers = {name: node for node in graph.node for name in node.output}
    for last in graph.node:
        run = [last]
        while len(run) < 4 and run[0].input and run[0].input[0] in makers:
            run.insert(0, makers[run[0].input[0]])
        if [x.op_type for x in run] == ["Gemm", "Transpose", "BatchNormalization", "Transpose"]:
            for node in run[1::2]:
                node.op_type = "Identity"
                del node.attribute[:]


def _repair_two_labels(graph: onnx.GraphProto) -> None:
    """For a multi-label model of two labels, skl2onnx outputs 1 - p beside p, by mistake."""
    multi_label = {
        node.input[0] for node in graph.node if node.op_type == "Binarizer" and node.input
    }
    complements = {(*node.output, *node.input[1:]) for node in graph.node if node.op_type == "Sub"}
    for node in graph.node:
        is_pair = node.op_type == "Concat" and tuple(node.input) in complements
        if is_pair and node.input[-1] in multi_label:
            node.op_type = "Identity"
            del node.input[0], node.attribute[:]


def _split_post_transforms(graph: onnx.GraphProto) -> None:
    """Move the softmax or sigmoid of a `LinearClassifier` to its own node, to expose the scores."""
    for position, node in reversed(list(enumerate(graph.node))):
        for attribute in node.attribute if node.op_type == "LinearClassifier" else ():
            if attribute.name == "post_transform" and attribute.s in _POST_TRANSFORMS:
                probabilities, scores = node.output[-1], f"{node.output[-1]}/scores"
                transform = helper.make_node(
                    _POST_TRANSFORMS[attribute.s], [scores], [probabilities]
                )
                node.output[-1], attribute.s = scores, b"NONE"
                graph.node.insert(position + 1, transform)
