"""An `ideal` that is written as text. It is Python's arithmetic, and cannot run other code."""

import ast
import keyword
import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from typing import Any

import numpy as np

from bitneuron.support.errors import BitneuronError


def _over_arguments(function: np.ufunc) -> Callable[..., Any]:
    """As Python's `min`: over its arguments, or over the elements of an only one."""
    return lambda *values: reduce(function, values if len(values) > 1 else np.ravel(values))


_KNOWN: dict[str, Any] = {
    "pi": np.pi,
    "abs": abs,
    "min": _over_arguments(np.minimum),
    "max": _over_arguments(np.maximum),
    "sum": _over_arguments(np.add),
    **{name: getattr(np, name) for name in ("sqrt", "exp", "sin", "cos", "tanh", "median")},
    "log": lambda x, base=np.e: np.log(x) / np.log(base),
}
_ALLOWED = (
    *(ast.Expression, ast.Tuple, ast.Constant, ast.Name, ast.Load, ast.Call, ast.IfExp),
    *(ast.BinOp, ast.Add, ast.Sub, ast.Mult, ast.Div, ast.FloorDiv, ast.Mod, ast.Pow),
    *(ast.UnaryOp, ast.USub, ast.Compare, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.Eq, ast.NotEq),
    *(ast.BoolOp, ast.And, ast.Or),
)


def formula(
    text: str, inputs: Sequence[str], parameters: Mapping[str, object]
) -> Callable[..., Any]:
    """`text` as a function of `inputs`, in order. Where it is undefined it gives None.

    An input is a number or a list. Arithmetic on lists is element by element.
    """
    numbers = {name: x for name, x in parameters.items() if isinstance(x, int | float)}
    known = _KNOWN | {name: np.float64(x) for name, x in numbers.items() if abs(x) < 1e308}
    # A Verilog name, such as `in`, may be a keyword of Python.
    spelt = {name: name + "_" * keyword.iskeyword(name) for name in (*known, *inputs)}
    try:
        plain = re.sub(r"\w+", lambda word: spelt.get(word[0], word[0]), " ".join(text.split()))
        tree = ast.parse(plain, mode="eval")
    except SyntaxError, ValueError, RecursionError:
        raise BitneuronError(f"ideal must be a formula, not {text!r}") from None
    _require_arithmetic(tree, text, spelt)
    code = compile(tree, "<ideal>", "eval")

    def ideal(*values: Any) -> Any:
        given = known | {name: np.float64(x) for name, x in zip(inputs, values, strict=True)}
        try:
            with np.errstate(all="raise", under="ignore"):
                found = eval(code, {"__builtins__": {}}, {spelt[k]: x for k, x in given.items()})
        except ArithmeticError:
            return None
        except (TypeError, ValueError, IndexError) as error:
            raise BitneuronError(f"ideal cannot be worked out: {error}") from None
        return None if isinstance(found, complex) else found  # As from (-1) ** 0.5.

    return ideal


def _require_arithmetic(tree: ast.AST, text: str, spelt: Mapping[str, str]) -> None:
    """Refuse anything else, and make each number a float but for an index, as in `w[0]`."""
    indices = set()
    for node in ast.walk(tree):
        match node:
            case ast.Name(name) if name not in spelt.values():
                known = ", ".join(reversed([*spelt]))
                raise BitneuronError(f"ideal uses {name}, which is none of {known}")
            case ast.Subscript(ast.Name(), ast.Constant(int())):
                indices.add(node.slice)
            case ast.Constant(int() | float() as number):
                # A tower of whole powers would never finish.
                node.value = number if node in indices else float(min(number, 1e308))
            case _ if not isinstance(node, _ALLOWED) or getattr(node, "value", None) is not None:
                raise BitneuronError(f"ideal must be arithmetic, with ** for a power: {text!r}")
