"""Runs ONNX nodes in onnxruntime, which is the reference for what a model means."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import onnx
import onnxruntime
from onnx import helper, parser

QONNX_QUANTISERS = ("Quant", "IntQuant", "BipolarQuant")
"""QONNX's operators, which Brevitas and QKeras export. `IntQuant` is the newer name of `Quant`."""

_IR_VERSION = 10
_FATAL_ONLY = 4

_BIPOLAR = """
    zero = Constant <value = float {{0}}> ()
    one = Constant <value = float {{1}}> ()
    minus_one = Neg (one)
    positive = GreaterOrEqual ({value}, zero)
    sign = Where (positive, one, minus_one)
"""
_BIPOLAR_QUANT = "g (x, scale) => (y) {{" + _BIPOLAR + "y = Mul (sign, scale) }}"
_QUANT = (
    """g (x, scale, zero_point, bits) => (y) {{
    scaled = Div (x, scale)
    shifted = Add (scaled, zero_point)"""
    + _BIPOLAR
    + """
    two = Constant <value = float {{2}}> ()
    negative_share = Constant <value = float {{{negative_share}}}> ()
    unused_low = Constant <value = float {{{unused_low}}}> ()
    unused_high = Constant <value = float {{{unused_high}}}> ()
    width = CastLike (bits, two)
    levels = Pow (two, width)
    negatives = Mul (levels, negative_share)
    low = Sub (unused_low, negatives)
    others = Sub (levels, negatives)
    high = Sub (others, unused_high)
    raised = Max (shifted, low)
    clipped = Min (raised, high)
    rounded = Round (clipped)
    is_bipolar = Equal (negatives, one)
    code = Where (is_bipolar, sign, rounded)
    centred = Sub (code, zero_point)
    y = Mul (centred, scale)
    }}"""
)


def open_session(
    nodes: Iterable[onnx.NodeProto],
    constants: Sequence[onnx.TensorProto],
    inputs: Sequence[onnx.ValueInfoProto],
    outputs: Sequence[str],
    opsets: Mapping[str, int],
) -> Any:
    """An `InferenceSession` that computes the tensors named `outputs`, each node as written."""
    standard = [each for node in nodes for each in _in_standard_operators(node)]
    results = [helper.make_empty_tensor_value_info(name) for name in outputs]
    model = helper.make_model(
        helper.make_graph(standard, "model", inputs, results, constants),
        opset_imports=[helper.make_opsetid(*entry) for entry in opsets.items()],
        ir_version=_IR_VERSION,
    )
    options = onnxruntime.SessionOptions()
    # Optimisation would replace quantised layers by integer kernels, which round differently.
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.intra_op_num_threads = 1
    options.log_severity_level = _FATAL_ONLY
    providers = ["CPUExecutionProvider"]
    return onnxruntime.InferenceSession(model.SerializeToString(), options, providers=providers)


def _in_standard_operators(node: onnx.NodeProto) -> Sequence[onnx.NodeProto]:
    """`node`, or for a QONNX quantiser, which onnxruntime lacks, the nodes of its definition."""
    if node.op_type not in QONNX_QUANTISERS:
        return [node]
    if node.op_type == "BipolarQuant":
        text = _BIPOLAR_QUANT.format(value="x")
    else:
        flags = {"signed": 1, "narrow": 0} | {each.name: each.i for each in node.attribute}
        signed, narrow = bool(flags["signed"]), bool(flags["narrow"])
        text = _QUANT.format(
            value="shifted",
            negative_share=0.5 if signed else 0.0,
            unused_low=int(signed and narrow),
            unused_high=1 + int(narrow and not signed),
        )
    definition = parser.parse_graph(text)
    outer = dict(zip((each.name for each in definition.input), node.input, strict=True))
    outer["y"] = node.output[0]
    for inner in definition.node:
        for names in (inner.input, inner.output):
            names[:] = [outer.get(name, f"{node.output[0]}/{name}") for name in names]
    return definition.node
