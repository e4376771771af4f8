"""Rewrites a small graph as a perceptron: a chain of dense layers with ReLUs between them.

An activation becomes a sum of ReLUs. A tensor that skips a layer passes through it, in neurons
that are always on. A smooth function is fitted by a linear spline, with knots until it is close.
"""

from dataclasses import dataclass
from math import prod

import numpy as np

from bitneuron.networks.acceptance.criteria import Criteria
from bitneuron.networks.graph.functions import RELU, Function, X
from bitneuron.networks.graph.graph import MAX_WEIGHTS, Graph, require_limit
from bitneuron.networks.graph.layers import Conv, Dense, Lowering, Shape, Window
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import ParameterError

MAX_UNITS = 1024
"""The most values in one tensor, and the most neurons in one layer of the chain."""
ERROR = 1 / 256
"""The chain's root-mean-square error, as a share of each output's standard deviation."""
_TOLERANCES = 2.0 ** -np.arange(5, 14, 0.5)
_GRID = 513


def as_perceptron(
    model: Graph, criteria: Criteria, *, classifier: bool
) -> tuple[Graph | None, Function]:
    """Dense layers with ReLUs between them, if a few will do, and what the host applies after."""
    body, ending = (model, X) if classifier else model.split_last_activation()
    return unrolled(body, criteria.typical_points, criteria.extreme_points), ending


def unrolled(graph: Graph, *row_sets: Floats) -> Graph | None:
    """A narrow chain within `ERROR` of `graph` on each set of rows, or None if none is small.

    It is exact for skip connections, and for leaky and clipped ReLUs.
    """
    if graph.chain:
        return graph
    if max(map(prod, graph.shapes)) > MAX_UNITS:
        return None
    # Each set has the same say in where the knots go.
    most = max(map(len, row_sets))
    rows = np.vstack([np.resize(each, (most, graph.inputs)) for each in row_sets])
    if not all(np.isfinite(x).all() for batch in graph.batches(rows) for x in batch.values()):
        return None
    outputs = graph(rows)
    exact = outputs.reshape(len(row_sets), most, -1)
    spread = np.where(np.ptp(exact, axis=1) > 0, exact.std(axis=1), outputs.std(axis=0))
    allowed = ERROR * spread + 1e-9 * np.abs(exact).max()
    for tolerance in _TOLERANCES:
        try:
            chain = _ToPerceptron(tolerance).perceptron(graph, rows).checked()
        except ParameterError:
            break
        errors = chain(rows).reshape(exact.shape) - exact
        if (np.sqrt(np.mean(errors**2, axis=1)) <= allowed).all():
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


@dataclass(eq=False)
class _Tensor:
    """A tensor of the graph, as `sums`, with its float `values` on some rows."""

    sums: _Sums
    values: Floats

    @property
    def rows(self) -> Floats:
        """`values`, flattened to a row each."""
        return self.values.reshape(len(self.values), -1)


class _ToPerceptron(Lowering[_Tensor]):
    """Builds the hidden layers neuron by neuron. `tolerance` is that of each activation's fit."""

    def __init__(self, tolerance: float) -> None:
        self.tolerance = tolerance
        self.hidden: dict[int, list[_Sums]] = {}
        self.widths: dict[int, int] = {}
        self.names: dict[int, str] = {}

    def perceptron(self, graph: Graph, rows: Floats) -> Graph:
        """`graph` as a perceptron, which is accurate over the ranges that `rows` reach."""
        self.widths[0] = graph.inputs
        features = _Sums(0, np.eye(graph.inputs), np.zeros(graph.inputs))
        output = graph.lower(self, _Tensor(features, rows.reshape(-1, *graph.input))).sums
        layers = [*(self.hidden[depth] for depth in range(output.depth)), [output]]
        return Graph.perceptron([self._layer(parts) for parts in layers])

    def shape(self, tensor: _Tensor) -> Shape:
        _, channels, height, width = tensor.values.shape
        return channels, height, width

    def convolve(self, conv: Conv, tensor: _Tensor) -> _Tensor:
        # A convolution is affine, so its values at 0, the offset and each row of the matrix fix it.
        x = tensor.sums
        points = np.vstack([0 * x.offset, x.offset, x.matrix])
        images = conv(points.reshape(-1, *self.shape(tensor))).reshape(len(points), -1)
        self.names.setdefault(x.depth, conv.name)
        return _Tensor(_Sums(x.depth, images[2:] - images[0], images[1]), conv(tensor.values))

    def activate(self, function: Function, tensor: _Tensor) -> _Tensor:
        sums = self._activated(tensor.sums, function, tensor.rows, self.tolerance)
        return _Tensor(sums, function(tensor.values))

    def max_pool(self, window: Window, tensor: _Tensor) -> _Tensor:
        raise ParameterError("a max-pool cannot be unrolled")

    def add(self, first: _Tensor, second: _Tensor) -> _Tensor:
        depth = max(first.sums.depth, second.sums.depth)
        for tensor in (first, second):
            # Kept on the tensor, so that its later readers share the neurons that carry it.
            tensor.sums = self._carried(tensor.sums, depth, tensor.rows)
        matrix = first.sums.padded(self.widths[depth]) + second.sums.padded(self.widths[depth])
        offset = first.sums.offset + second.sums.offset
        return _Tensor(_Sums(depth, matrix, offset), first.values + second.values)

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

    The fit spans `values` and a quarter more at each end. The ReLUs face outwards from a middle
    knot, so that large terms seldom cancel.
    """
    margin = np.ptp(values) / 4
    grid = np.linspace(values.min() - margin, values.max() + margin, _GRID)
    with np.errstate(all="ignore"):
        grid = np.unique(grid[np.isfinite(function(grid))])
        if len(grid) < _GRID // 2:
            return np.array([[1.0, grid[0], 0.0]]), float(function(values[:1])[0])
        inner = _knots(function, grid, values, tolerance)
    middle = inner[np.abs(inner - np.median(values)).argmin()]
    right, left = inner[inner >= middle], inner[(inner <= middle) & (inner > grid[0])]
    sign, knot = np.r_[np.ones(len(right)), -np.ones(len(left))], np.r_[right, left]
    # Least squares centres the lines on the curve, where chords would all err to one side.
    points = np.r_[grid[::8], knot, np.quantile(values, np.linspace(0, 1, _GRID))]
    past_knot = sign * (points[:, None] - knot)
    terms = np.c_[np.ones(len(points)), past_knot.clip(0)]
    base, *slope = np.linalg.lstsq(terms, function(points))[0]
    needed = np.abs(slope) >= 1e-9 * np.abs(slope).max()
    return np.c_[sign, knot, slope][needed], float(base)


def _knots(function: Function, grid: Floats, values: Floats, tolerance: float) -> Floats:
    """A function's corners, and knots for an RMS error of `tolerance` standard deviations.

    A line of length h errs by f'' h² / √720. Where the values have the density p, n lines are best
    spaced evenly in I = ∫ (p f''²)^(1/5), and then err by I^(5/2) / (n² √720).
    """
    gap, curve = grid[1] - grid[0], function(grid)
    small = gap / 1024
    # A formula's corners, such as a clip's bounds, tend to be among its constants.
    constants = (0.0, *(part for part in function.parts() if not isinstance(part, str)))
    numbers = np.unique([c for c in constants if grid[0] < c < grid[-1]])
    jumps = function(numbers + small) + function(numbers - small) - 2 * function(numbers)
    corners = numbers[np.abs(jumps) > 1e-3 * np.ptp(curve) / np.ptp(grid) * small]
    places, bends = grid[1:-1], np.diff(curve, 2)
    bends[(np.abs(places[:, None] - corners) < gap).any(axis=1)] = 0
    bends[np.abs(bends) < 1e-12 * np.abs(curve).max()] = 0
    # The share of values that lie further out is a smooth stand-in for their density.
    below = np.searchsorted(np.sort(values), places) / len(values)
    density = np.minimum(below, 1 - below) + 1 / 512
    integral = np.cumsum((density / (density.sum() * gap) * (bends / gap**2) ** 2) ** 0.2 * gap)
    allowed = tolerance * (function(values).std() + np.ptp(curve) / 1024)
    lines = min(np.nan_to_num(np.ceil((integral[-1] ** 2.5 / (allowed * 720**0.5)) ** 0.5)), _GRID)
    even = places[np.searchsorted(integral, integral[-1] * np.arange(1, lines) / max(lines, 1))]
    return np.unique(np.r_[corners, even]) if len(corners) + len(even) else grid[:1]
