"""An ONNX node as its handler sees it, and the table of handlers."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from bitneuron.networks.readers.onnx_runtime import open_session
from bitneuron.networks.readers.tracer import Traced, Tracer, UnsupportedError
from bitneuron.support.text import shown


def cause(error: Exception) -> str:
    """An error of ONNX's or NumPy's, as part of one line."""
    return f"{type(error).__name__}: {error}".partition("\n")[0][:240]


def node_name(proto: onnx.NodeProto) -> str:
    """A node's name, or else that of its output."""
    return proto.name or next(iter(proto.output), "")


def node_title(proto: onnx.NodeProto) -> str:
    """A node as messages name it."""
    return f"node {shown(node_name(proto))} ({shown(proto.op_type)[1:-1]})"


@dataclass(frozen=True)
class OnnxNode:
    """A node with its `operands`: constant arrays, `Traced` tensors, or None for one left out.

    `readers` are the operators that take its output.
    """

    proto: onnx.NodeProto
    operands: list[Any]
    tracer: Tracer
    opsets: Mapping[str, int]
    readers: set[str]

    @property
    def op(self) -> str:
        """The operator."""
        return self.proto.op_type

    @property
    def x(self) -> Traced:
        """The first operand, which must come from the data."""
        if not isinstance(self.operands[0], Traced):
            raise UnsupportedError("its first input is a constant, and another is the data")
        return self.operands[0]

    def constant(self, position: int, default: Any = None) -> Any:
        """An operand that must not come from the data, as floats."""
        found = self.operands[position] if position < len(self.operands) else None
        if isinstance(found, Traced):
            raise UnsupportedError(f"its input {position + 1} comes from the data, not a constant")
        return default if found is None else np.asarray(found, np.float64)

    def number(self, position: int, default: Any = None) -> Any:
        """A constant operand that must be one number."""
        if len(found := np.unique(self.constant(position, default))) != 1:
            raise UnsupportedError(f"its input {position + 1} must be a single number")
        return found[0]

    def attribute(self, name: str, default: Any = None) -> Any:
        """An attribute's value."""
        found = (helper.get_attribute_value(a) for a in self.proto.attribute if a.name == name)
        return next(found, default)

    def evaluate(self, operands: list[Any]) -> list[Any]:
        """The node's outputs for these arrays, from onnxruntime."""
        if self.op == "Constant" and (value := self.attribute("value")) is not None:
            return [numpy_helper.to_array(value)]
        arrays = dict(zip(self.proto.input, operands, strict=True))
        constants = [numpy_helper.from_array(x, name) for name, x in arrays.items() if name]
        session = open_session([self.proto], constants, [], self.proto.output, self.opsets)
        return session.run(None, {})


Handler = Callable[[OnnxNode], Any]
HANDLERS: dict[str, Handler] = {}
"""For each operator, what makes its output, or a list of its outputs, when it meets the data."""


def handles(*operators: str) -> Callable[[Handler], Handler]:
    """Enter a function in `HANDLERS`."""

    def enter(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(operators, handler))
        return handler

    return enter
