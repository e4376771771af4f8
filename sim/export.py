"""A sweep as JSON, CSV or a summary to read."""

import csv
import io
import math
from typing import Any

from bitneuron.sim.experiments.sweep import Sweep, Trace
from bitneuron.support.files import PathLike, write_atomic
from bitneuron.support.text import TextTable, significant


def _points(trace: Trace) -> list[dict[str, Any]]:
    nothing = [None] * len(trace.counts)
    law, ideal = trace.law, trace.curve.ideal
    settings = zip(*(column.tolist() for column in trace.settings.values()), strict=True)
    columns = {
        "value": trace.values.tolist(),
        "settings": [dict(zip(trace.settings, row, strict=True)) for row in settings],
        "count": trace.counts.tolist(),
        "expected": law.mean.tolist() if law else nothing,
        "spread": law.spread.tolist() if law else nothing,
        "z": [z if math.isfinite(z) else None for z in law.z(trace.counts).tolist()]
        if law
        else nothing,
        "ideal": (trace.bits * ideal.function(trace.probabilities)).tolist() if ideal else nothing,
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def as_json(sweep: Sweep) -> dict[str, Any]:
    """The sweep in plain types, as `bitneuron sweep --json` prints it."""
    return {
        "design": sweep.design.title,
        "parameters": sweep.design.parameters,
        "bits": sweep.bits,
        "seed": sweep.seed,
        "verdict": sweep.verdict.outcome,
        "reason": sweep.verdict.reason,
        "units": sweep.design.units,
        "curves": [
            {
                "name": trace.name,
                "distance_from_theory": trace.distance_from_theory,
                "expected_distance": trace.expected_distance,
                "ideal_function": trace.curve.ideal.name if trace.curve.ideal else None,
                "distance_from_ideal": trace.distance_from_ideal,
                "bias": trace.bias,
                "points": _points(trace),
            }
            for trace in sweep.traces
        ],
    }


def write_csv(sweep: Sweep, path: PathLike) -> None:
    """One row per point: the curve, the settings, the count and what theory says of it."""
    rows = [
        {"curve": trace.name, **point.pop("settings"), **point}
        for trace in sweep.traces
        for point in _points(trace)
    ]
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), lineterminator="\n")
    writer.writeheader()
    writer.writerows(rows)
    write_atomic(path, text.getvalue())


def summary(sweep: Sweep) -> str:
    """Each curve's distances from theory and from its ideal, and the verdict."""
    design, traces = sweep.design, sweep.traces
    columns = {
        "curve": [trace.name for trace in traces],
        "points": [f"{len(trace.counts):,}" for trace in traces],
    }
    if any(trace.law for trace in traces):
        columns["from theory"] = [significant(trace.distance_from_theory) for trace in traces]
        columns["on ideal bits"] = [significant(trace.expected_distance) for trace in traces]
    for name in dict.fromkeys(trace.curve.ideal.name for trace in traces if trace.curve.ideal):
        columns[f"from {name}"] = [
            significant(
                t.distance_from_ideal if t.curve.ideal and t.curve.ideal.name == name else None
            )
            for t in traces
        ]
    if any(trace.bias is not None for trace in traces):
        columns["of which bias"] = [significant(trace.bias) for trace in traces]
    caption = (
        f"{design.title}, {sweep.bits:,} bits, seed {sweep.seed}: "
        f"root-mean-square distance, in {design.units} units"
    )
    table = TextTable(caption, list(columns), list(zip(*columns.values(), strict=True)))
    return f"{table}\nverdict: {sweep.verdict.outcome}: {sweep.verdict.reason}"
