"""Injecting faults into a design."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bitneuron.analyses.cost.widths import as_accurate
from bitneuron.analyses.fault_report import FaultReport
from bitneuron.analyses.faults import MAX_PAIRS, Campaign
from bitneuron.api.designs import DesignLike, load_design
from bitneuron.api.rows import sample_rows, trial_for
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.errors import require_range, require_whole
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.tables import Data, DataSource, Reading

PAIRS, RUNS_AT_A_RATE = 100, 1024


def faults(
    design: DesignLike,
    /,
    *,
    data: Data | None = None,
    rate: float | Sequence[float] | None = None,
    at: str | Sequence[str] = (),
    harness: bool = False,
    binary: bool = False,
    runs: int | None = None,
    bits: int | None = None,
    seed: int = DEFAULT_SEED,
    progress: Progress = quiet,
    **parameters: Any,
) -> FaultReport:
    """Flip each state bit in `runs` runs, or flip them all at random at each `rate` a clock.

    One rate stands for a ladder that ends there. `at` picks registers or wires by pattern. The
    inputs are rows of `data`, or else drawn evenly. With `binary`, the faults strike the narrowest
    fixed-point baseline that is as accurate. Other keywords are the design's parameters, or say
    how to read `data`: `ignore`, `header`, `decimal`.
    """
    if data is not None:
        reading = {k: parameters.pop(k) for k in Reading.__annotations__ if k in parameters}
        data = DataSource(data, **reading)
    found = load_design(design, **parameters)
    runs = (PAIRS if rate is None else RUNS_AT_A_RATE) if runs is None else runs
    require_range("runs", runs, 1, MAX_PAIRS)
    bits = found.length if bits is None else require_whole("bits", bits)
    rows = sample_rows(found, data, runs, seed)
    if binary:
        found, bits = as_accurate(found, trial_for(found, data, None, seed), bits), 1
    campaign = Campaign(
        found,
        rows,
        bits=bits,
        seed=seed,
        at=[at] if isinstance(at, str) else at,
        harness=harness,
        progress=progress,
    )
    rates = np.sort(np.ravel([] if rate is None else rate))
    if len(rates) == 1:
        rates = rates * np.array([0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1])
    # The highest rate goes first, so that one which is too high is refused at once.
    harms = {each: campaign.at_rate(each) for each in rates[::-1].tolist()}
    return FaultReport(
        found.full_title,
        bits,
        bool(getattr(found, "labels", None)),
        {name: len(columns) for name, columns in campaign.targets.items()},
        {} if harms else campaign.one_at_a_time(),
        dict(reversed(harms.items())),
    )
