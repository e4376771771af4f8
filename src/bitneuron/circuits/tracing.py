"""Runs a function on stand-ins for its inputs, which note each operation that is done to them."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import batched, groupby
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from bitneuron.circuits.formula import Formula, Input, Node, Result
from bitneuron.circuits.operations import Operations, branching, unknown
from bitneuron.circuits.ranges import find_ranges
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.user_code import blaming, defined_at

MAX_PORT_VALUES = 1024
"""The most inputs, and the most results."""
MAX_OPERATIONS = 4096
MAX_FORMULA_DEPTH = 100
_SPREAD_ROWS = 16
_IN_ANY_ORDER = (np.maximum, np.minimum, np.fmax, np.fmin)
"""A reduction by one of these is a balanced tree, whose depth grows as the log of its length."""
_OF_ONE_VALUE = (np.interp, np.sinc, np.i0)
"""NumPy's functions of one value that are not ufuncs."""


class _Traced:
    """Takes NumPy's functions over. Arrays hold `Stream`s as objects, so NumPy moves them about."""

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        inputs, (out,) = _bare(inputs), options.pop("out", (None,))[:1]
        if ufunc.signature:
            result = ufunc(*inputs, **options)
        elif method == "reduce" and ufunc in _IN_ANY_ORDER:
            gathered = np.frompyfunc(_Gathered, 2, 1, identity=None).reduce(*inputs, **options)
            result = np.frompyfunc(partial(_as_tree, ufunc), 1, 1)(gathered)
        else:
            each = np.frompyfunc(partial(_apply, ufunc), ufunc.nin, 1, identity=ufunc.identity)
            if np.dtype(options.pop("dtype", None)).kind in "biu":
                raise BitneuronError("a stream is not a whole number: leave out the dtype")
            result = getattr(each, method)(*inputs, **options)
        if not isinstance(out, np.ndarray):
            return _wrapped(result)
        if out.dtype != object:
            raise BitneuronError("an array of numbers cannot hold streams: write a = a + x")
        out[...] = result
        return out

    def __array_function__(self, function: Any, types: Any, arguments: Any, keywords: Any) -> Any:
        if function in _OF_ONE_VALUE:
            (bound := inspect.signature(function).bind(*arguments, **keywords)).apply_defaults()
            if any(map(_holds_streams, bound.args[1:])):
                raise BitneuronError(f"only the first argument of np.{function.__name__} may vary")
            rest = [tuple(np.ravel(x).tolist()) if np.ndim(x) else x for x in bound.args[1:]]
            return elementwise(lambda x: _of_one_value(function, x, rest), bound.args[:1], 1)
        arrays = [_wrapped(_bare(a)) if isinstance(a, Stream) else a for a in arguments]
        try:
            return _wrapped(np.empty(0).__array_function__(function, (), tuple(arrays), keywords))
        except (TypeError, AttributeError) as error:
            raise unknown(function.__name__) from error


class Streams(_Traced, np.ndarray):  # type: ignore[misc]  # Its ufuncs trace, and do not compute.
    """An array of streams."""

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        return _wrapped(array)


class Stream(_Traced, NDArrayOperatorsMixin):
    """What the function is given in place of a number."""

    def __init__(self, operations: Operations, node: Node) -> None:
        self.operations, self.node = operations, node

    def __bool__(self) -> NoReturn:
        raise branching()

    def __float__(self, *digits: int) -> NoReturn:
        raise BitneuronError(
            "a stream is not a Python number: use NumPy's functions, such as np.sin for math.sin, "
            "and join streams with np.stack, not in an array of floats"
        )

    __int__ = __index__ = __round__ = __float__

    def __getitem__(self, *index: object) -> NoReturn:
        name = self.node.argument if isinstance(self.node, Input) else "x"
        raise BitneuronError(
            f"this is one number, not an array: for an array input, give a range for each "
            f"element, as in @circuit({name}=[(0, 1)] * 16)"
        )

    __iter__ = __matmul__ = __rmatmul__ = sum = mean = __getitem__

    def __getattr__(self, name: str) -> Callable[..., Any]:
        # NumPy looks for a method of a function's name on the objects in a plain array.
        if name == "clip" or isinstance(getattr(np, name, None), np.ufunc):
            return partial(getattr(np, name), self)
        raise AttributeError(f"a stream has no attribute {name!r}")


def _bare(value: Any) -> Any:
    """`value` with plain arrays in place of ours, so that NumPy does not hand them back."""
    if isinstance(value, tuple):
        return tuple(map(_bare, value))
    if isinstance(value, Stream):
        array = np.empty((), object)
        array[()] = value
        return array
    return value.view(np.ndarray) if isinstance(value, Streams) else value


def _wrapped(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return type(value)(map(_wrapped, value))
    is_ours = isinstance(value, np.ndarray) and value.dtype == object
    return value.view(Streams) if is_ours else value


def _holds_streams(value: Any) -> bool:
    return any(isinstance(element, Stream) for element in np.ravel(_bare(value)))


def _of_one_value(function: Callable[..., Any], x: Any, rest: list[Any]) -> Any:
    if not isinstance(x, Stream):
        return function(x, *rest)
    return Stream(x.operations, x.operations.function(function, x.node, *rest))


def elementwise(function: Callable[..., Any], inputs: tuple[Any, ...], outputs: int) -> Any:
    """What a function of single values gives on arrays: streams if any is one, else floats."""
    results = np.frompyfunc(function, len(inputs), outputs)(*_bare(inputs))

    def typed(result: Any) -> Any:
        return _wrapped(result) if _holds_streams(result) else np.asarray(result, float)[()]

    return tuple(map(typed, results)) if outputs > 1 else typed(results)


def node_of(operations: Operations, value: object) -> Node:
    """The node of a stream or a number."""
    if isinstance(value, np.ndarray) and value.ndim == 0:
        value = value.item()
    if isinstance(value, Stream):
        if value.operations is not operations:
            raise BitneuronError("this stream was kept from another circuit")
        return value.node
    if not isinstance(value, Real | np.bool_):
        raise BitneuronError(f"a circuit works on real numbers, not on {type(value).__name__}")
    return operations.constant(float(value))


def _apply(ufunc: np.ufunc, *values: Any) -> Any:
    operations = next((x.operations for x in values if isinstance(x, Stream)), None)
    if operations is None:
        return ufunc(*values)
    return Stream(operations, operations.ufunc(ufunc, *(node_of(operations, x) for x in values)))


class _Gathered:
    """The operands of a reduction so far. NumPy would take a list for more axes."""

    def __init__(self, earlier: Any, following: Any) -> None:
        self.operands: list[Any] = earlier.operands if isinstance(earlier, _Gathered) else [earlier]
        self.operands.append(following)


def _as_tree(ufunc: np.ufunc, gathered: Any) -> Any:
    level = gathered.operands if isinstance(gathered, _Gathered) else [gathered]
    while len(level) > 1:
        pairs = batched(level, 2, strict=False)
        level = [_apply(ufunc, *pair) if len(pair) == 2 else pair[0] for pair in pairs]
    return level[0]


def _named(returned: Any) -> Iterator[tuple[str, Any]]:
    if hasattr(returned, "_asdict"):
        returned = returned._asdict()
    if isinstance(returned, Mapping):
        for name, value in returned.items():
            if not (isinstance(name, str) and name.isidentifier()):
                raise BitneuronError(f"a result's name must be an identifier, not {name!r}")
            yield name, value
    elif isinstance(returned, tuple):
        yield from ((f"output{k}", value) for k, value in enumerate(returned))
    elif returned is not None:
        yield "output", returned


def trace(
    function: Callable[..., Any], ranges: Mapping[str, np.ndarray], constants: Mapping[str, Any]
) -> Formula:
    """What `function` computes. The last axis of each input's `ranges` is its low and its high."""
    operations, inputs, arguments = Operations(), [], {}
    with blaming(defined_at(function)), np.errstate(all="ignore"):
        for name, ends in ranges.items():
            array = np.empty(ends.shape[:-1], object)
            for place in np.ndindex(array.shape):
                node = operations.node(Input, (), name, place, *ends[place].tolist())
                assert isinstance(node, Input)
                inputs.append(node)
                array[place] = Stream(operations, node)
            arguments[name] = _wrapped(array) if array.ndim else array.item()
        results = [
            Result(name, place, node_of(operations, element))
            for name, value in _named(function(**arguments, **constants))
            for place, element in np.ndenumerate(np.array(_bare(value), object))
        ]
        if not 0 < len(results) <= MAX_PORT_VALUES:
            raise BitneuronError(f"a circuit must return from 1 to {MAX_PORT_VALUES:,} values")
        formula = Formula(tuple(inputs), tuple(results))
        depths: dict[Node, int] = {}
        for node in formula.nodes:
            depths[node] = 1 + max((depths[operand] for operand in node.operands), default=-1)
        if len(depths) > MAX_OPERATIONS or max(depths.values()) > MAX_FORMULA_DEPTH:
            raise BitneuronError(
                f"a circuit may have at most {MAX_OPERATIONS:,} operations, "
                f"{MAX_FORMULA_DEPTH} in a row"
            )
    return replace(formula, ranges=find_ranges(formula))


def spread_rows(formula: Formula) -> Floats:
    """A few rows of inputs from all over their ranges."""
    lows, highs = np.transpose([(each.low, each.high) for each in formula.inputs])
    return np.random.default_rng(0).uniform(lows, highs, (_SPREAD_ROWS, len(lows)))


def require_faithful(
    formula: Formula, function: Callable[..., Any], constants: Mapping[str, Any], rows: Floats
) -> None:
    """Refuse a trace that does not give what `function` itself gives on `rows` of numbers.

    A function can tell a stream from a number, if only by catching the error that a stream raises.
    """
    if (traced := formula.reference(rows)) is None:
        return
    sizes = np.array([max(map(abs, formula.ranges[result.node])) for result in formula.results])
    with blaming(defined_at(function)), np.errstate(all="ignore"):
        for row, ours in zip(rows, traced, strict=True):
            returned = _named(function(**_arguments(formula, row), **constants))
            theirs = np.concatenate([np.ravel(value) for _, value in returned], dtype=float)
            # Where the function has no value, as at 0 / 0, the circuit may have any.
            wrong = np.abs(theirs - ours) > 1e-6 * sizes if theirs.shape == ours.shape else [True]
            if np.any(wrong):
                k = np.argmax(wrong)
                raise BitneuronError(
                    f"the function gives {theirs[k]:z.6g} on numbers where its circuit would give "
                    f"{ours[k]:z.6g}: it must do the same to a stream as to a number, with no "
                    "`except`, test of a type, or state that changes from call to call"
                )


def _arguments(formula: Formula, row: Floats) -> dict[str, Any]:
    """A row of inputs as the function takes them: a number or an array for each name."""
    arguments, first = {}, 0
    for name, group in groupby(formula.inputs, lambda each: each.argument):
        *others, last = group
        values = row[first : first + len(others) + 1].copy()
        arguments[name] = values.reshape([k + 1 for k in last.place])[()]
        first += len(values)
    return arguments
