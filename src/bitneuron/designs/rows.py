"""Matches a table's columns, or named arrays, to a design's inputs."""

from collections.abc import Mapping
from math import prod
from typing import Any

import numpy as np

from bitneuron.designs.design import Design, arrays, shape_of
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.tables import Data, read_table
from bitneuron.support.text import listed


def rows_by_name(design: Design, data: Data) -> Floats:
    """The inputs in `data`, along a last axis.

    Columns are taken in order only where the table has no names, or has other names for a
    design's one input or one array.
    """
    names, groups = [each.name for each in design.takes], arrays(design.takes)
    table = read_table(data, expected=names)
    for name in design.keywords.keys() - groups.keys():
        if table.has(name) and table.column(name) in table.rest():
            raise BitneuronError(
                f"{table.path} has a column {name}, but that is a parameter of {design.title}, the "
                f"same on every row: give it with --set {name}=VALUE, and add --ignore {name}"
            )
    if all(table.has(name) and len(table.named(name)) == 1 for name in names):
        return table.numbers([table.column(name) for name in names])
    if all(map(table.has, groups)):
        return rows_from_arrays(design, {name: table.array(name) for name in groups})
    in_order = table.header is None or (len(groups) == 1 and not any(map(table.has, names)))
    if len(columns := table.rest()) == len(names) and in_order:
        return table.numbers(columns)
    found = listed(table.header) if table.header else f"{len(columns):,} column"
    found += "s" * (not table.header and len(columns) != 1)
    raise BitneuronError(f"{design.title} takes {listed(names)}, and {table.path} has {found}")


def rows_from_arrays(design: Design, given: Mapping[str, Any]) -> Floats:
    """Rows from an array for each input, broadcast. An array input lies along the last axes."""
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
    return np.concatenate([np.broadcast_to(p, (*shape, p.shape[-1])) for p in parts], axis=-1)


def _flattened(name: str, values: Floats, shape: tuple[int, ...]) -> Floats:
    """`values` with one last axis for an input of `shape`. Either of the two may be flat."""
    tails = [values.shape[k:] for k in reversed(range(values.ndim + 1))]
    flat = [x for x in tails if prod(x) == prod(shape) and 1 in (len(x), len(shape))]
    if shape not in tails and not (flat and values.ndim):
        wanted = " by ".join(map(str, shape))
        raise BitneuronError(f"{name} must have {wanted} values a row, not shape {values.shape}")
    axes = values.ndim - len(shape if shape in tails else flat[0])
    return values.reshape(*values.shape[:axes], prod(shape))
