"""Injecting faults into a design."""

from collections.abc import Sequence
from concurrent.futures import Executor
from dataclasses import replace
from typing import Any

import numpy as np

from bitneuron.analyses.faults.campaign import (
    MAX_RUNS,
    Campaign,
    Options,
    PortCampaign,
    RigCampaign,
)
from bitneuron.analyses.faults.report import FaultReport
from bitneuron.api.designs import DesignLike, load_design, require_patterns
from bitneuron.api.rows import sample_rows, trial_for
from bitneuron.designs.plain import PlainPorts
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.errors import ParameterError, require_range, require_whole
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.tables import Data, DataSource, Reading

RUNS_FOR_A_BIT, RUNS_AT_A_RATE = 100, 1024
_LADDER = (0.001, 0.003, 0.01, 0.03, 0.1, 0.3, 1)


def faults(
    design: DesignLike,
    /,
    *,
    data: Data | None = None,
    stimulus: Data | None = None,
    clocks: int | None = None,
    model: str = "flip",
    detect: str | None = None,
    rate: float | Sequence[float] | None = None,
    at: str | Sequence[str] = (),
    harness: bool = False,
    binary: bool = False,
    runs: int | None = None,
    bits: int | None = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
    progress: Progress = quiet,
    **parameters: Any,
) -> FaultReport:
    """Inject faults into a design in the simulator, and report the harm that they do.

    Each state bit gets one fault in each of `runs` runs: a `"flip"`, or with that `model`,
    `"stuck-0"` or `"stuck-1"`. With `rate`, every bit flips on every clock with that chance
    instead, and one rate stands for a ladder that ends there. `at` picks registers or wires by
    pattern, and `detect` names the output by which the design reports a fault.

    The design runs in its rig, on streams of `bits` for rows of `data`, or for rows drawn evenly.
    `harness` strikes the rig's generators and counters too, and `binary` strikes the narrowest
    fixed-point baseline that is as accurate. With a `stimulus`, which has a row for each clock, or
    with `clocks`, it runs on its plain ports, and is wrong if any output differs on any clock.

    The work is shared out on `executor`, if there is one. Other keywords are the design's
    parameters, `harden`, or say how to read a table: `ignore`, `header`, `decimal`.
    """
    is_plain = stimulus is not None or clocks is not None
    for name, given in {"data": data, "bits": bits, "harness": harness, "binary": binary}.items():
        if is_plain and given is not None and given is not False:
            raise ParameterError(f"{name} is for a design's rig, not for a stimulus or clocks")
    table = stimulus if is_plain else data
    if table is not None:
        reading = {k: parameters.pop(k) for k in Reading.__annotations__ if k in parameters}
        table = DataSource(table, **reading)
    rates = _rates(rate)
    if runs is None:
        runs = RUNS_AT_A_RATE if rates else RUNS_FOR_A_BIT
    require_range("runs", runs, 1, MAX_RUNS)
    options = Options(
        seed=seed,
        at=require_patterns("at", at),
        model=model,
        detect=detect,
        executor=executor,
        progress=progress,
    )

    found = load_design(design, **parameters)
    campaign: Campaign
    if is_plain:
        ports = PlainPorts(found)
        campaign = PortCampaign(ports, ports.stimulus(table, clocks), options)
        if model != "flip":
            runs = 1  # With one stimulus, every run of a stuck bit would be the same.
    else:
        bits = found.length if bits is None else require_whole("bits", bits)
        rows = sample_rows(found, table, runs, seed)
        if binary:
            from bitneuron.analyses.cost.widths import as_accurate

            streams = replace(found, harden=())
            baseline = as_accurate(streams, trial_for(streams, table, None, seed), bits)
            found, bits = load_design(baseline, harden=found.harden), 1
        campaign = RigCampaign(found, rows, options, bits=bits, harness=harness)

    # The highest rate goes first, so that one which is too high is refused at once.
    harms = {each: campaign.at_rate(each, runs) for each in reversed(rates)}
    return FaultReport(
        title=found.full_title,
        bits=bits,
        clocks=campaign.bench.clocks if is_plain else None,
        model=model,
        classifies=bool(found.labels) and not is_plain,
        widths={name: len(columns) for name, columns in campaign.targets.items()},
        merged=campaign.merged,
        registers={} if rates else campaign.one_at_a_time(runs),
        rates=dict(reversed(harms.items())),
    )


def _rates(rate: float | Sequence[float] | None) -> list[float]:
    """The rates to try, lowest first."""
    given = np.ravel([] if rate is None else rate)
    if given.dtype.kind not in "iuf":
        raise ParameterError(f"rate must be a number or several, not {rate!r}")
    rates = np.sort(given).astype(float)
    return (rates * _LADDER if len(rates) == 1 else rates).tolist()
