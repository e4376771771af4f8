"""A design's rows of inputs, from a table or from arrays."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from bitneuron.analyses.cost.accuracy import FEWEST_ROWS, MOST_ROWS, Trial
from bitneuron.analyses.run import arrays, shape_of, typical_rows
from bitneuron.designs.design import Design
from bitneuron.networks.backends.network import Network
from bitneuron.networks.classify import batches_for, range_doubt
from bitneuron.networks.data.samples import Label
from bitneuron.networks.doubts import first_unknown, settled, strange_labels
from bitneuron.sim.runners.runner import point_seed
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import BitneuronError
from bitneuron.support.tables import Data, read_table
from bitneuron.support.text import listed


def read_rows(design: Design, data: Data, *, anyway: bool = False) -> Floats:
    """The inputs in `data`, along a last axis. Columns and arrays are matched to them by name.

    They are taken in order only where the table has no names, or has other names for a design's
    one input or one array. Rows far outside a network's ranges are refused, unless `anyway`.
    """
    _require_inputs(design)
    if isinstance(design, Network):
        (samples,) = batches_for(design, data, whole=True)
        return _in_range(design, samples.rows, anyway)
    names, groups = [each.name for each in design.takes], arrays(design.takes)
    table = read_table(data, expected=names)
    if all(table.has(name) and len(table.named(name)) == 1 for name in names):
        return table.numbers([table.column(name) for name in names])
    if all(map(table.has, groups)):
        return stack_rows(design, {name: table.array(name) for name in groups})
    in_order = table.header is None or (len(groups) == 1 and not any(map(table.has, names)))
    if len(columns := table.rest()) == len(names) and in_order:
        return table.numbers(columns)
    found = listed(table.header) if table.header else f"{len(columns):,} column"
    found += "s" * (not table.header and len(columns) != 1)
    raise BitneuronError(f"{design.title} takes {listed(names)}, and {table.path} has {found}")


def stack_rows(design: Design, given: Mapping[str, Any], *, anyway: bool = False) -> Floats:
    """The same from an array for each input, broadcast. An array input lies along the last axes."""
    _require_inputs(design)
    groups, parts = arrays(design.takes), []
    if missing := [name for name in groups if name not in given]:
        raise BitneuronError(f"{design.title} also needs {listed(missing)}")
    for name, columns in groups.items():
        try:
            values = np.asarray(given[name], np.float64)
        except (TypeError, ValueError) as error:
            raise BitneuronError(f"{name} is not an array of numbers: {error}") from error
        if isinstance(given[name], np.ndarray):
            values = np.where(getattr(given[name], "mask", False), np.nan, values)
        parts.append(_flattened(name, values, shape_of(design.takes, columns)))
    try:
        shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    except ValueError:
        shapes = ", ".join(str(part.shape[:-1]) for part in parts)
        raise BitneuronError(f"the inputs' shapes do not fit together: {shapes}") from None
    rows = np.concatenate([np.broadcast_to(p, (*shape, p.shape[-1])) for p in parts], axis=-1)
    return _in_range(design, rows, anyway) if isinstance(design, Network) else rows


def _require_inputs(design: Design) -> None:
    if not design.takes:
        raise BitneuronError(f"{design.title} has no input to give rows to")


def _flattened(name: str, values: Floats, shape: tuple[int, ...]) -> Floats:
    """`values` with one last axis for an input of `shape`. Either of the two may be flat."""
    tails = [values.shape[k:] for k in reversed(range(values.ndim + 1))]
    flat = [x for x in tails if prod(x) == prod(shape) and 1 in (len(x), len(shape))]
    if shape not in tails and not (flat and values.ndim):
        wanted = " by ".join(map(str, shape))
        raise BitneuronError(f"{name} must have {wanted} values a row, not shape {values.shape}")
    axes = values.ndim - len(shape if shape in tails else flat[0])
    return values.reshape(*values.shape[:axes], prod(shape))


def _in_range(network: Network, rows: Floats, anyway: bool) -> Floats:
    if not np.isfinite(rows).all():
        raise BitneuronError(f"{network.title} takes finite numbers only")
    settled(range_doubt(network, rows.reshape(-1, rows.shape[-1])), anyway=anyway)
    return rows


def sample_rows(design: Design, data: Data | None, count: int, seed: int) -> Floats:
    """`count` rows of `data` in a random order, each in turn, or without data typical rows."""
    if data is None:
        return typical_rows(design, count, seed)
    rows = read_rows(design, data).reshape(-1, len(design.takes))
    return rows[_order(len(rows), count, seed)]


def _order(rows: int, count: int, seed: int) -> Integers:
    return np.resize(np.random.default_rng(point_seed(seed, "sample")).permutation(rows), count)


def trial_for(design: Design, data: Data | None, label: Label, seed: int) -> Trial:
    """The rows of `data`, or typical ones, to measure an error on. `label` has the true classes."""
    labels, truth = getattr(design, "labels", ()), None
    if label is not None and (data is None or not labels):
        raise BitneuronError("labels need a classifier, and its data")
    if data is None:
        rows = typical_rows(design, FEWEST_ROWS, seed)
        return Trial(rows, design.reference(rows), seed, bool(labels))
    if isinstance(design, Network) and label is not None:
        (samples,) = batches_for(design, data, label, whole=True)
        rows, truth = _in_range(design, samples.rows, False), samples.classes(labels)
        settled(strange_labels(first_unknown(samples, truth), truth, labels), anyway=False)
    else:
        rows = read_rows(design, data).reshape(-1, len(design.takes))
    # Each row is tried equally often, unless there are too many.
    order = _order(len(rows), min(FEWEST_ROWS + -FEWEST_ROWS % len(rows), MOST_ROWS), seed)
    truth = None if truth is None else truth[order]
    return Trial(rows[order], design.reference(rows[order]), seed, bool(labels), truth)
