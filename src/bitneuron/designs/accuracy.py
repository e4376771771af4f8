"""Whether the results of a run are close enough to the design's reference.

The measure is the root-mean-square relative error over the user's own rows. The range of an output
would be no measure: exp(x) from -10 to 10 spans 22,026, and 86 is within 1% of that from 1.1.

A relative error means nothing where the right result is near 0. So a result counts as at least as
large as the median one on the user's rows. That floor is kept between a fifth of the median result
over the inputs' whole ranges and all of it, so neither a table of zeros nor one of mostly huge
results can move it far.
"""

from dataclasses import dataclass

import numpy as np

from bitneuron.designs.design import Design, Quantity
from bitneuron.support.aliases import Floats

TOLERANCE = 0.05
CHECKED_ROWS = 4096
"""A longer table is checked on this many rows, evenly spaced."""
_PROBES = 256
_LOWEST_FLOOR = 0.2


@dataclass(frozen=True)
class Deviation:
    """An output that is out of tolerance, at its worst row."""

    output: Quantity
    inputs: str
    found: float
    expected: float

    def __str__(self) -> str:
        return f"is {self.found:z.4g} at {self.inputs}, and should be {self.expected:z.4g}"


def evenly_spaced(rows: Floats, count: int) -> Floats:
    """At most `count` of `rows`."""
    return rows[:: max(1, -(-len(rows) // count))]


def deviation(
    design: Design, rows: Floats, outputs: Floats, tolerance: float | None = None
) -> Deviation | None:
    """The first of `outputs` that is too far from the design's reference for `rows`, if any is.

    A `tolerance` is an absolute error, which takes the place of the relative one.
    """
    rows, outputs = evenly_spaced(rows, CHECKED_ROWS), evenly_spaced(outputs, CHECKED_ROWS)
    if not len(rows) or (expected := design.reference(rows)) is None:
        return None
    allowed = TOLERANCE * _magnitudes(design, expected) if tolerance is None else tolerance
    if tolerance is None:  # A word cannot be nearer than its last bit.
        allowed = np.maximum(allowed, [each.step * each.is_word for each in design.gives])
    errors = np.abs(outputs - expected) / np.maximum(allowed, np.finfo(np.float32).tiny)
    for k, output in enumerate(design.gives):
        defined = ~np.isnan(expected[:, k])
        if output.span and defined.any() and np.mean(errors[defined, k] ** 2) > 1:
            worst = np.nanargmax(errors[:, k])
            inputs = describe_row(design.takes, rows[worst])
            return Deviation(output, inputs, outputs[worst, k], expected[worst, k])
    return None


def describe_row(inputs: tuple[Quantity, ...], row: Floats) -> str:
    """A row's first few values by name, for a message."""
    shown = [f"{each.name} = {value:z.3g}" for each, value in zip(inputs, row[:6], strict=False)]
    return ", ".join(shown) + ", ..." * (len(shown) < len(inputs))


def _magnitudes(design: Design, expected: Floats) -> Floats:
    """What the error of each of the `expected` results is relative to."""
    shares = np.random.default_rng(0).random((len(design.takes), _PROBES))
    probes = np.column_stack([x.value(p) for x, p in zip(design.takes, shares, strict=True)])
    anywhere = design.reference(probes)
    assert anywhere is not None
    magnitudes = np.nan_to_num(np.abs(expected))
    for k, output in enumerate(design.gives):
        nonzero = [size for size in np.abs(anywhere[:, k]) if size > 0]
        usual = np.median(nonzero) if nonzero else output.span
        floor = np.clip(np.median(magnitudes[:, k]), _LOWEST_FLOOR * usual, usual)
        # An offset, as in 1000 + x, must not excuse an error as large as the whole range.
        floored = np.maximum(magnitudes[:, k], floor)
        magnitudes[:, k] = floored.clip(max=output.span)
    return magnitudes
