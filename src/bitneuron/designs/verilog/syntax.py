"""What slang's syntax tree says of a module, and Yosys's netlist does not."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from decimal import Decimal
from itertools import dropwhile
from typing import Any, Self

from bitneuron.designs.verilog.sources import Parameter
from bitneuron.support.errors import BitneuronError

_INTEGERS = {"byte": 8, "shortint": 16, "int": 32, "integer": 32, "longint": 64}
_MAX_PARAMETER_BITS = 1 << 13
"""A wider parameter keeps its default, as Python will not print so many digits."""
_BASES = {"b": 2, "o": 8, "h": 16}


@dataclass
class Syntax:
    """`modules` are those at the top level, and `ports` and `parameters` are the first one's.

    `ports` says whether each port is signed. `indices` has, for the name of each array, the types
    of the indices that are used on it, such as `"s3"` and `"u8"`. `mismatches` are the blocks
    that no hardware can follow, each as its keyword, a word on its line, and the cause.
    """

    modules: list[str] = field(default_factory=list)
    ports: dict[str, bool] = field(default_factory=dict)
    parameters: dict[str, Parameter] = field(default_factory=dict)
    indices: dict[str, list[str]] = field(default_factory=dict)
    net_types: list[str] = field(default_factory=list)
    mismatches: list[tuple[str, str, str]] = field(default_factory=list)

    @classmethod
    def from_dump(cls, lines: Sequence[str]) -> Self:
        """Read the JSON that `--dump-ast` printed among `lines`, if it did."""
        syntax = cls()
        if not (text := "".join(dropwhile("{".__ne__, lines))):
            return syntax
        try:
            root, _ = json.JSONDecoder(strict=False, object_hook=syntax._visit).raw_decode(text)
        except RecursionError:
            raise BitneuronError("an expression has too many terms: split it up") from None
        tops = [member for member in root.get("members", ()) if member["kind"] == "Instance"]
        syntax.modules = [top["name"] for top in tops]
        for member in tops[0]["body"].get("members", ()) if tops else ():
            if member["kind"] == "Port":
                syntax.ports[member["name"]] = _is_signed(member["type"])
            is_settable = member["kind"] == "Parameter" and not member["isLocal"]
            if is_settable and (value := _value(member)) is not None:
                syntax.parameters[member["name"]] = value
        return syntax

    def _visit(self, node: dict[str, Any]) -> dict[str, Any]:
        if node.get("kind") == "NetType" and node["name"] not in self.net_types:
            self.net_types.append(node["name"])
        if node.get("kind") == "ElementSelect" and "symbol" in node["value"]:
            index = node["selector"]["type"]
            used = self.indices.setdefault(node["value"]["symbol"].partition(" ")[2], [])
            if (kind := "us"[_is_signed(index)] + str(_width(index) or "")) not in used:
                used.append(kind)
        if node.get("kind") == "ProceduralBlock":
            self._check_block(node["procedureKind"], node["body"])
        return node

    def _check_block(self, kind: str, body: dict[str, Any]) -> None:
        if kind == "Initial" and any(_nodes(body, "Assignment")):
            if any(_nodes(body, "Timed")):
                cause = "this initial block waits, and hardware can only start with a value"
                self.mismatches.append(("initial", "#", cause))
        elif kind == "Always" and body["kind"] == "Timed":
            events = list(_nodes(body["timing"], "SignalEvent"))
            if not events or any(event["edge"] != "None" for event in events):
                return
            listed = _signals(events)
            written = _signals([each["left"] for each in _nodes(body["stmt"], "Assignment")])
            local = [each["symbol"] for each in _nodes(body["stmt"], "VariableDeclaration")]
            for name in _signals(body["stmt"]):
                if name not in (*listed, *written) and not any(name in str(x) for x in local):
                    cause = f"this block reads {name}, which its sensitivity list lacks: write @*"
                    self.mismatches.append(("always", next(iter(listed), "@"), cause))

    def index_is_signed(self, array: str, width: int) -> bool | None:
        """Whether the indices of `width` bits on `array` are signed, or None if only some are."""
        used = self.indices.get(array, ())
        signed, unsigned = (sign in used or f"{sign}{width}" in used for sign in "su")
        # Read as signed, a wide unsigned index changes only where it is out of range both ways.
        return None if signed and unsigned and width < _INTEGERS["int"] else signed


def _nodes(tree: Any, kind: str) -> Iterator[dict[str, Any]]:
    """Each node of a kind within `tree`."""
    waiting = [tree]
    while waiting:
        if isinstance(node := waiting.pop(), list):
            waiting += node
        elif isinstance(node, dict):
            waiting += node.values()
            if node.get("kind") == kind:
                yield node


def _signals(tree: Any) -> list[str]:
    """The names within `tree`, but for constants and arrays, which are mostly tables."""
    names = (x for x in _nodes(tree, "NamedValue") if "constant" not in x and "$" not in x["type"])
    return list(dict.fromkeys(name["symbol"].partition(" ")[2] for name in names))


def _is_signed(kind: str) -> bool:
    """Whether a type such as `logic signed[3:0]` or `integer` is signed."""
    words = kind.partition("[")[0].rstrip("$").split()
    return "signed" in words or (words[-1] in _INTEGERS and "unsigned" not in words)


def _width(kind: str) -> int | None:
    """The width of a plain type, or None for an enumeration, a structure or the like."""
    name, _, bounds = kind.partition("[")
    if name.split()[0] not in ("logic", "reg", "bit", *_INTEGERS) or "[" in bounds:
        return None
    if not bounds:
        return _INTEGERS.get(name.split()[0], 1)
    left, right = map(int, bounds.rstrip("]").split(":"))
    return abs(left - right) + 1


def _value(parameter: dict[str, Any]) -> Parameter | None:
    """A parameter's value, unless it is neither text nor a number with every bit known."""
    text, written = parameter["value"], parameter.get("initializer", {})
    if parameter["type"] in ("real", "shortreal", "realtime"):
        return float(text)
    if text.startswith('"'):
        return text[1:-1]
    literal = text.lstrip("-").rpartition("'")[2].lstrip("s")  # As in -8'sd5, 4'b1010 or 12.
    try:
        if literal[:1] in _BASES:
            number = int(literal[1:], _BASES[literal[0]])
        else:
            number = int(Decimal(literal.lstrip("d")))  # `int` alone stops at 4,300 digits.
    except ValueError, ArithmeticError:
        return None
    if number.bit_length() > _MAX_PARAMETER_BITS:
        return None
    if written.get("operand", written).get("kind") == "StringLiteral":
        return number.to_bytes((number.bit_length() + 7) // 8).decode(errors="replace")
    return -number if text.startswith("-") else number
