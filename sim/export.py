"""A sweep as JSON, CSV or a summary to read."""

import math
from typing import Any

from bitneuron.analyses.sweep import Sweep
from bitneuron.analyses.trace import CONFIDENCE, Trace
from bitneuron.support.aliases import Floats
from bitneuron.support.files import PathLike, write_atomic
from bitneuron.support.text import TextTable, csv_text, significant


def _finite(numbers: Floats) -> list[float | None]:
    return [number if math.isfinite(number) else None for number in numbers.tolist()]


def _rows(columns: dict[str, list[Any]]) -> list[dict[str, Any]]:
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _points(trace: Trace) -> list[dict[str, Any]]:
    nothing, law = [None] * len(trace.counts), trace.law
    ideal = None if trace.ideal is None else trace.output.expected(trace.ideal, trace.bits)
    return _rows(
        {
            "value": trace.values.tolist(),
            "settings": _rows({name: each.tolist() for name, each in trace.settings.items()}),
            "count": trace.counts.tolist(),
            "expected": law.mean.tolist() if law else nothing,
            "spread": law.spread.tolist() if law else nothing,
            "z": _finite(law.z(trace.counts)) if law else nothing,
            "ideal": nothing if ideal is None else _finite(ideal),
        }
    )


def _pooled(trace: Trace) -> list[dict[str, Any]]:
    (rates, margins), output = trace.pooled, trace.output
    mean = output.expected(rates, trace.bits)
    margin = output.expected(margins, trace.bits) + output.offset
    columns = {"value": trace.values[: len(mean)], "mean": mean, "margin": margin}
    return _rows({name: column.tolist() for name, column in columns.items()})


def as_json(sweep: Sweep) -> dict[str, Any]:
    """The sweep in plain types, as `bitneuron sweep --json` prints it."""
    return {
        "design": sweep.design.title,
        "parameters": sweep.design.parameters,
        "bits": sweep.bits,
        "seed": sweep.seed,
        "seeds": sweep.traces[0].seeds,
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
                "inputs": [each.name for each in trace.inputs],
                "interval": trace.interval,
                "pooled": _pooled(trace) if trace.seeds > 1 else None,
                "lengths": [
                    {"bits": part.bits, "distance": part.distance, "interval": part.interval}
                    for part in sweep.by_length(trace.name)
                ],
                "points": _points(trace),
            }
            for trace in sweep.traces
        ],
    }


def write_csv(sweep: Sweep, path: PathLike) -> None:
    """One row per point: the curve, the settings, the count and what theory says of it."""
    rows = []
    for trace in sweep.traces:
        for point in _points(trace):
            row, settings = {"curve": trace.name}, point.pop("settings")
            if len(trace.inputs) > 1 or "value" in settings:
                del point["value"]  # The settings have the codes.
            for name, value in settings.items():
                if isinstance(value, list):
                    row |= {f"{name}[{k}]": each for k, each in enumerate(value)}
                else:
                    row[f"setting_{name}" if name in row | point else name] = value
            rows.append(row | point)
    write_atomic(path, csv_text(list(rows[0]), (list(row.values()) for row in rows)))


def _range(trace: Trace) -> str:
    return " to ".join(map(significant, trace.interval or [None]))


def summary(sweep: Sweep) -> str:
    """Each curve's distances from theory and from its ideal, and the verdict."""
    design, traces = sweep.design, sweep.traces
    columns = {
        "curve": [trace.name for trace in traces],
        "points": [f"{len(trace.counts) // trace.seeds:,}" for trace in traces],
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
    seeds, pooled = traces[0].seeds, f"{CONFIDENCE:.0%} interval"
    if seeds > 1:
        columns[pooled] = [_range(trace) for trace in traces]
    which = f"seeds {sweep.seed} to {sweep.seed + seeds - 1}" if seeds > 1 else f"seed {sweep.seed}"
    caption = (
        f"{design.title}, {sweep.bits:,} bits, {which}: "
        f"root-mean-square distance, in {design.units} units"
    )
    table = TextTable(caption, list(columns), list(zip(*columns.values(), strict=True)))
    rows = [
        [part.name, f"{part.bits:,}", significant(part.distance), *[_range(part)] * (seeds > 1)]
        for trace in traces
        for part in sweep.by_length(trace.name)
    ]
    headers = ["curve", "bits", "distance", *[pooled] * (seeds > 1)]
    lengths = f"{TextTable('The same runs, stopped early', headers, rows)}\n\n" if rows else ""
    return f"{lengths}{table}\nverdict: {sweep.verdict.outcome}: {sweep.verdict.reason}"
