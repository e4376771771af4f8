"""Opens an ONNX file, and brings an old one to an opset that the handlers know."""

from math import prod
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError  # type: ignore[import-untyped]
from onnx import external_data_helper, version_converter

from bitneuron.networks.graph.graph import MAX_WEIGHTS, require_limit
from bitneuron.networks.readers.onnx_node import cause
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike, read_bytes

MAX_MODEL_BYTES = 64 << 20
OLDEST_OPSET = 6
_UPGRADED_OPSET = 21


def side_files(path: PathLike) -> list[Path]:
    """The other files that hold a model's weights."""
    entries = (entry for tensor in _parse(path).graph.initializer for entry in tensor.external_data)
    return [Path(path).parent / entry.value for entry in entries if entry.key == "location"]


def _parse(path: PathLike) -> onnx.ModelProto:
    try:
        proto = onnx.load_model_from_string(read_bytes(path, limit=MAX_MODEL_BYTES))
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


def upgraded(model: onnx.ModelProto) -> onnx.ModelProto:
    """`model` with today's rules for axes, attributes and broadcasting.

    Before opset 14 these differ, and ONNX's evaluator does not know quantisers before 19.
    """
    opset = max((o.version for o in model.opset_import if o.domain in ("", "ai.onnx")), default=14)
    quantised = any(node.op_type == "DequantizeLinear" for node in model.graph.node)
    if opset >= (19 if quantised else 14):
        return model
    if opset < OLDEST_OPSET:
        raise BitneuronError(f"the model has opset {opset}, and the oldest is {OLDEST_OPSET}")
    model = onnx.load_model_from_string(model.SerializeToString())
    _mend_batch_normalisation(model.graph)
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


def _mend_batch_normalisation(graph: onnx.GraphProto) -> None:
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
