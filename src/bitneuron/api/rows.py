"""A design's rows of inputs, from a table or from arrays."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from bitneuron.analyses.cost.accuracy import FEWEST_ROWS, MOST_ROWS, Trial
from bitneuron.analyses.run import typical_rows
from bitneuron.designs.design import Design
from bitneuron.designs.rows import rows_from_arrays
from bitneuron.networks.data.samples import Label
from bitneuron.sim.runners.runner import point_seed
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import BitneuronError
from bitneuron.support.tables import Data


def read_rows(design: Design, data: Data, *, anyway: bool = False) -> Floats:
    """The inputs in `data`, along a last axis, once the design has checked them."""
    _require_inputs(design)
    rows = design.read_rows(data)
    design.check_rows(rows.reshape(-1, rows.shape[-1]), anyway=anyway)
    return rows


def stack_rows(design: Design, given: Mapping[str, Any], *, anyway: bool = False) -> Floats:
    """The same from an array for each input, broadcast."""
    _require_inputs(design)
    rows = rows_from_arrays(design, given)
    design.check_rows(rows.reshape(-1, rows.shape[-1]), anyway=anyway)
    return rows


def _require_inputs(design: Design) -> None:
    if not design.takes:
        raise BitneuronError(f"{design.title} has no input to give rows to")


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
    labels, truth = design.labels, None
    if label is not None and (data is None or not labels):
        raise BitneuronError("labels need a classifier, and its data")
    if data is None:
        rows = typical_rows(design, FEWEST_ROWS, seed)
        return Trial(rows, design.reference(rows), seed, bool(labels))
    if label is not None:
        rows, truth = design.read_labelled_rows(data, label)
    else:
        rows = read_rows(design, data).reshape(-1, len(design.takes))
    # Each row is tried equally often, unless there are too many.
    order = _order(len(rows), min(FEWEST_ROWS + -FEWEST_ROWS % len(rows), MOST_ROWS), seed)
    truth = None if truth is None else truth[order]
    return Trial(rows[order], design.reference(rows[order]), seed, bool(labels), truth)
