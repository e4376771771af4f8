"""The formula in a module's `ideal` attribute. It is arithmetic, and cannot run other code."""

import ast
import keyword
import math
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from bitneuron.designs.verilog.netlist import Place
from bitneuron.support.user_code import UserCodeError

_FUNCTIONS = (abs, min, max, math.sqrt, math.exp, math.log, math.sin, math.cos, math.tanh)
_KNOWN: dict[str, Any] = {"pi": math.pi, **{each.__name__: each for each in _FUNCTIONS}}
_ALLOWED = (
    *(ast.Expression, ast.Tuple, ast.Constant, ast.Name, ast.Load, ast.Call, ast.IfExp),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.Pow, ast.UnaryOp, ast.USub),
    *(ast.Compare, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq),
    *(ast.BoolOp, ast.And, ast.Or),
)


def formula(
    text: str, inputs: Sequence[str], parameters: Mapping[str, object], place: Place
) -> Callable[..., Any]:
    """`text` as a function of `inputs`, in order. Where it is undefined it gives None."""
    numbers = {name: float(x) for name, x in parameters.items() if isinstance(x, int | float)}
    known = {**_KNOWN, **numbers}
    # A Verilog name, such as `in`, may be a keyword of Python.
    spelt = {name: name + "_" * keyword.iskeyword(name) for name in (*known, *inputs)}
    try:
        plain = re.sub(r"\w+", lambda word: spelt.get(word[0], word[0]), text.strip())
        tree = ast.parse(plain, mode="eval")
    except SyntaxError, ValueError, RecursionError:
        raise UserCodeError(place, f"ideal must be a formula, not {text!r}") from None
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id not in spelt.values():
            cause = f"ideal uses {node.id}, which is none of {', '.join(reversed(spelt))}"
            raise UserCodeError(place, cause)
        if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
            node.value = float(node.value)  # A tower of whole powers would never finish.
        elif not isinstance(node, _ALLOWED) or getattr(node, "value", None) is not None:
            raise UserCodeError(place, f"ideal must be arithmetic, with ** for a power: {text!r}")
    code = compile(tree, "<ideal>", "eval")

    def ideal(*values: float) -> Any:
        given = {**known, **dict(zip(inputs, values, strict=True))}
        try:
            found = eval(code, {"__builtins__": {}}, {spelt[name]: x for name, x in given.items()})
        except ArithmeticError, ValueError:
            return None
        except TypeError as error:
            raise UserCodeError(place, f"ideal cannot be worked out: {error}") from None
        return None if np.iscomplexobj(found) else found  # As from a negative number ** 0.5.

    return ideal
