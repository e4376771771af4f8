"""The pass that makes a small graph one chain of dense layers with ReLUs between them.

An activation becomes a sum of ReLUs. A tensor that skips a layer passes through it, in neurons
that are always on.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from math import prod

import numpy as np

from bitneuron.networks.data.features import Floats
from bitneuron.networks.graph.functions import RELU, Function
from bitneuron.networks.graph.graph import MAX_WEIGHTS, Graph, require_limit
from bitneuron.networks.graph.layers import Activation, Add, Dense, MaxPool
from bitneuron.support.errors import ParameterError

MAX_UNITS = 1024
"""Of values in one tensor, and of neurons in one layer of the chain."""
ERROR = 1 / 256
"""The chain's root-mean-square error, as a share of each output's standard deviation."""
_TOLERANCES = 2.0 ** -np.arange(5, 13)
_GRID = 257


def unrolled(graph: Graph, rows: Floats) -> Graph | None:
    """The narrowest chain that is within `ERROR` of `graph` on `rows`, or None if none is small.

    It is exact for skip connections, and for activations made of straight lines.
    """
    if graph.chain:
        return graph
    if (
        any(isinstance(x, MaxPool) for x in graph.layers)
        or max(map(prod, graph.shapes)) > MAX_UNITS
    ):
        return None
    batches = list(graph.batches(rows))
    values = [np.vstack([x[k] for x in batches]).reshape(len(rows), -1) for k in batches[0]]
    allowed = ERROR * values[-1].std(axis=0) + 1e-9 * np.abs(values[-1]).max()
    for tolerance in _TOLERANCES:
        try:
            chain = _Chain(graph, values, tolerance).graph.checked()
        except ParameterError:
            break
        if (np.sqrt(np.mean((chain(rows) - values[-1]) ** 2, axis=0)) <= allowed).all():
            return chain
    return None


@dataclass(frozen=True, eq=False)
class _Sums:
    """A tensor as `offset` + `matrix` on the first neurons of layer `depth`. 0 is the input."""

    depth: int
    matrix: Floats
    offset: Floats

    def padded(self, neurons: int) -> Floats:
        return np.pad(self.matrix, [(0, neurons - len(self.matrix)), (0, 0)])


class _Chain:
    """Builds `graph`. `values` are each tensor's on some rows, which give the ranges."""

    def __init__(self, source: Graph, values: list[Floats], tolerance: float) -> None:
        self.hidden: dict[int, list[_Sums]] = {}
        self.widths = {0: source.inputs}
        self.names: dict[int, str] = {}
        sums = [_Sums(0, np.eye(source.inputs), np.zeros(source.inputs))]
        for layer in source.layers:
            first, x = layer.inputs[0], sums[layer.inputs[0]]
            if isinstance(layer, Activation):
                sums.append(self._activated(x, layer.function, values[first], tolerance))
            elif isinstance(layer, Add):
                depth = max(sums[k].depth for k in layer.inputs)
                for k in layer.inputs:
                    sums[k] = self._carried(sums[k], depth, values[k])
                a, b = (sums[k] for k in layer.inputs)
                matrix = a.padded(self.widths[depth]) + b.padded(self.widths[depth])
                sums.append(_Sums(depth, matrix, a.offset + b.offset))
            else:
                points = np.vstack([0 * x.offset, x.offset, x.matrix])
                made = layer(points.reshape(-1, *source.shapes[first])).reshape(len(points), -1)
                sums.append(_Sums(x.depth, made[2:] - made[0], made[1]))
                self.names.setdefault(x.depth, layer.name)
        parts = [*(self.hidden[k] for k in range(sums[-1].depth)), sums[-1:]]
        self.graph = Graph.perceptron([self._layer(each) for each in parts])

    def _layer(self, parts: list[_Sums]) -> Dense:
        depth = parts[0].depth
        weights = np.hstack([part.padded(self.widths[depth]) for part in parts])
        biases = np.hstack([part.offset for part in parts])
        return Dense(weights, biases, name=self.names.get(depth, ""))

    def _rectified(self, x: _Sums, mix: Floats, offset: Floats) -> _Sums:
        """ReLU(`x`) @ `mix` + `offset`, from new neurons."""
        before = self.widths.get(x.depth + 1, 0)
        self.widths[x.depth + 1] = width = before + len(x.offset)
        require_limit(width, MAX_UNITS, "neurons in one layer")
        require_limit(width * self.widths[x.depth], MAX_WEIGHTS, "weights in one layer")
        self.hidden.setdefault(x.depth, []).append(x)
        return _Sums(x.depth + 1, np.pad(mix, [(before, 0), (0, 0)]), offset)

    def _carried(self, x: _Sums, depth: int, values: Floats) -> _Sums:
        floor = values.min(axis=0) - np.ptp(values, axis=0)
        while x.depth < depth:
            raised = _Sums(x.depth, x.matrix, x.offset - floor)
            x = self._rectified(raised, np.eye(len(floor)), floor)
        return x

    def _activated(self, x: _Sums, function: Function, values: Floats, tolerance: float) -> _Sums:
        count = len(x.offset)
        if function == RELU:
            return self._rectified(x, np.eye(count), np.zeros(count))
        hinges, bases = zip(*(_hinges(function, each, tolerance) for each in values.T), strict=True)
        unit = np.repeat(np.arange(count), [len(each) for each in hinges])
        sign, knot, slope = np.vstack(hinges).T
        inner = _Sums(x.depth, x.matrix[:, unit] * sign, (x.offset[unit] - knot) * sign)
        return self._rectified(inner, np.eye(count)[unit] * slope[:, None], np.array(bases))


def _hinges(function: Function, values: Floats, tolerance: float) -> tuple[Floats, float]:
    """Rows (sign, knot, slope) and a base: `function` ≈ base + Σ slope ReLU(sign (x - knot)).

    The fit spans `values` and a quarter more at each end. Knots go where the error is largest,
    until that is `tolerance` of the function's span. The ReLUs face outwards from a middle knot,
    so that large terms seldom cancel.
    """
    low, high = values.min() - np.ptp(values) / 4, values.max() + np.ptp(values) / 4
    corners = [c for c in (0.0, *_numbers(function)) if low < c < high]
    grid = np.unique(np.r_[np.linspace(low, high, _GRID), corners])
    with np.errstate(all="ignore"):
        grid = grid[np.isfinite(function(grid))]
    if len(grid) < 2:
        return np.array([[1.0, low, 0.0]]), float(function(values[:1])[0])
    curve, knots = function(grid), [0, len(grid) - 1]
    allowed = tolerance * np.ptp(function(values)) + 1e-12 * np.abs(curve).max()
    while (errors := np.abs(np.interp(grid, grid[knots], curve[knots]) - curve)).max() > allowed:
        knots = sorted([*knots, int(errors.argmax())])
    inner = grid[knots[1:-1] or [0]]
    middle = inner[np.abs(inner - np.median(values)).argmin()]
    right, left = inner[inner >= middle], inner[(inner <= middle) & (inner > grid[0])]
    sign, knot = np.r_[np.ones(len(right)), -np.ones(len(left))], np.r_[right, left]
    # Least squares centres the lines on the curve, where chords would all err to one side.
    points = np.r_[grid, np.quantile(values, np.linspace(0, 1, _GRID))]
    terms = np.c_[np.ones(len(points)), np.maximum(sign * (points[:, None] - knot), 0)]
    base, *slope = np.linalg.lstsq(terms, function(points))[0]
    needed = np.abs(slope) >= 1e-9 * np.abs(slope).max()
    return np.c_[sign, knot, slope][needed], float(base)


def _numbers(function: Function) -> Iterator[float]:
    """The constants in a formula. Its corners, such as a clip's bounds, tend to be among them."""
    for f in function.arguments:
        yield from _numbers(f) if callable(f) else [f]
