"""What a campaign of faults found, as numbers, a table, JSON or CSV."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from statistics import NormalDist
from typing import Any

import numpy as np

from bitneuron.sim.runners.ports import Flags
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.text import TextTable, csv_text, percent, significant

SHOWN = 20
CONFIDENCE = 0.95
_CAUSES = {"flip": "one flip", "stuck-0": "one bit stuck at 0", "stuck-1": "one bit stuck at 1"}


class Outcome(IntEnum):
    """What became of a run with faults."""

    MASKED = 0
    WRONG = 1
    HANG = 2
    DETECTED = 3


@dataclass(frozen=True)
class Harm:
    """What the faults of one register, or at one rate, did in `runs` runs.

    `hangs` of them had not ended in twice their time, `detected` changed the output that reports
    faults, and `wrong` changed only others. Over the runs that ended, `error` is the
    root-mean-square change of the outputs, `worst` the largest, and `changed` the share whose
    highest output became another, which for a classifier is its answer. Those three are NaN for a
    campaign on plain ports. `samples` is the number of independent trials among the runs.
    """

    runs: int
    hangs: int
    error: float
    worst: float
    changed: float
    wrong: int = 0
    detected: int = 0
    samples: float = 1

    @property
    def outcomes(self) -> dict[str, int]:
        """How many runs were masked, wrong, hung and detected."""
        others = {"wrong": self.wrong, "hang": self.hangs, "detected": self.detected}
        return {"masked": self.runs - sum(others.values()), **others}

    @property
    def failed(self) -> float:
        """The share of the runs that were wrong or hung."""
        return (self.wrong + self.hangs) / self.runs

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% confidence interval of `failed`."""
        share, z = self.failed, NormalDist().inv_cdf((1 + CONFIDENCE) / 2)
        weight = z * z / self.samples
        centre = (share + weight / 2) / (1 + weight)
        radius = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
        return min(max(centre - radius, 0.0), share), max(min(centre + radius, 1.0), share)

    @property
    def rank(self) -> tuple[float, ...]:
        """A key that sorts the worst first. A hang is worse than any error."""
        error = 0 if math.isnan(self.error) else self.error
        return -self.hangs / self.runs, -error, -self.failed


@dataclass(frozen=True)
class Runs:
    """An entry for each run: its `Outcome`, and how its outputs changed, as in `Harm`."""

    outcomes: Integers
    squared_errors: Floats
    worst_errors: Floats
    changed: Floats | Flags

    @classmethod
    def of_outcomes(cls, outcomes: Integers) -> Runs:
        """Runs whose errors have no size."""
        unknown = np.full(len(outcomes), np.nan)
        return cls(outcomes, unknown, unknown, unknown)

    @classmethod
    def joined(cls, parts: Sequence[Runs]) -> Runs:
        """All the runs of `parts`, in order."""
        if len(parts) == 1:
            return parts[0]
        return cls(*map(np.concatenate, zip(*(vars(p).values() for p in parts), strict=True)))

    def __len__(self) -> int:
        return len(self.outcomes)

    def split(self, count: int) -> tuple[Runs, Runs]:
        """The first `count` runs, and the rest."""
        arrays = vars(self).values()
        return Runs(*(x[:count] for x in arrays)), Runs(*(x[count:] for x in arrays))

    def harm(self, samples: float) -> Harm:
        """Their summary."""
        counts = np.bincount(self.outcomes, minlength=len(Outcome)).tolist()
        ended = self.outcomes != Outcome.HANG
        divisor = max(int(ended.sum()), 1)
        return Harm(
            runs=len(self),
            hangs=counts[Outcome.HANG],
            error=math.sqrt(self.squared_errors[ended].sum() / divisor),
            worst=float(self.worst_errors[ended].max(initial=0)),
            changed=float(self.changed[ended].sum() / divisor),
            wrong=counts[Outcome.WRONG],
            detected=counts[Outcome.DETECTED],
            samples=samples,
        )


@dataclass(frozen=True, kw_only=True)
class FaultReport:
    """The harm done in `registers` by name, the worst first, or else at each of `rates`.

    A run had streams of `bits`, or else `clocks` on plain ports. `widths` has the bits of each
    register or wire that could be struck. `merged` has the groups of registers that were struck as
    one, because synthesis merges them. `classifies` says that the highest output is the answer.
    """

    title: str
    bits: int | None
    clocks: int | None
    model: str
    classifies: bool
    widths: Mapping[str, int]
    merged: Sequence[Sequence[str]]
    registers: Mapping[str, Harm]
    rates: Mapping[float, Harm]

    @property
    def outcomes(self) -> dict[str, int]:
        """How many of all the runs were masked, wrong, hung and detected."""
        harms = [*self.registers.values(), *self.rates.values()]
        names = [outcome.name.lower() for outcome in Outcome]
        return {name: sum(harm.outcomes[name] for harm in harms) for name in names}

    @property
    def heading(self) -> str:
        """The design, and the length of a run."""
        length = f"{self.clocks:,} clocks" if self.bits is None else f"{self.bits:,} bits"
        return f"{self.title}, {length}"

    def _rows(self) -> list[dict[str, Any]]:
        keys: list[dict[str, Any]] = [{"name": n, "width": self.widths[n]} for n in self.registers]
        keys += [{"rate": rate} for rate in self.rates]
        return [
            {
                **key,
                "runs": harm.runs,
                "hangs": harm.hangs,
                "error": None if math.isnan(harm.error) else harm.error,
                "worst": None if math.isnan(harm.worst) else harm.worst,
                "changed": harm.changed if self.classifies else None,
                "failed": harm.failed,
                "interval": list(harm.interval),
                "outcomes": harm.outcomes,
            }
            for key, harm in zip(
                keys, [*self.registers.values(), *self.rates.values()], strict=True
            )
        ]

    def as_json(self) -> dict[str, Any]:
        """What `bitneuron faults --json` prints. An injection is a run with faults."""
        rows = self._rows()
        return {
            "design": self.title,
            "bits": self.bits,
            "clocks": self.clocks,
            "model": self.model,
            "injections": sum(row["runs"] for row in rows),
            "outcomes": self.outcomes,
            "merged": [list(group) for group in self.merged],
            "registers": rows if self.registers else [],
            "rates": rows if self.rates else [],
        }

    def as_csv(self) -> str:
        """A row for each register, or for each rate."""
        rows = self._rows()
        for row in rows:
            row["failed_low"], row["failed_high"] = row.pop("interval")
            row |= {name: runs for name, runs in row.pop("outcomes").items() if name != "hang"}
        return csv_text(list(rows[0]), (list(row.values()) for row in rows))

    def __str__(self) -> str:
        rows = [self._cells(row) for row in self._rows()]
        cause = _CAUSES[self.model] if self.registers else f"flips in {self._struck_bits:,} bits"
        caption = f"{self.heading}: the effect of {cause}"
        lines = [str(TextTable(caption, list(rows[0]), [[*r.values()] for r in rows[:SHOWN]]))]
        if len(rows) > SHOWN:
            lines.append(f"and {len(rows) - SHOWN:,} more, which --csv lists")
        counts = ", ".join(f"{runs:,} {name}" for name, runs in self.outcomes.items())
        lines.append(f"outcomes of {sum(self.outcomes.values()):,} runs: {counts}")
        if self.merged:
            groups = "; ".join(" = ".join(group) for group in self.merged[:3])
            more = f"; and {len(self.merged) - 3:,} more" if len(self.merged) > 3 else ""
            lines.append(
                f"struck together, as synthesis merges copies not marked keep: {groups}{more}"
            )
        return "\n".join(lines)

    @property
    def _struck_bits(self) -> int:
        return sum(self.widths.values())

    def _cells(self, row: dict[str, Any]) -> dict[str, str]:
        """A row of the printed table, by its headings."""
        if self.registers:
            cells = {"register": row["name"], "width": str(row["width"])}
        else:
            cells = {"flips a bit a clock": f"{row['rate']:.3g}"}
        if self.bits is not None:
            cells |= {"error": significant(row["error"]), "worst": significant(row["worst"])}
        if self.classifies:
            cells["class changed"] = percent(row["changed"])
        cells["runs"] = f"{row['runs']:,}"
        for outcome in ("hang", "detected"):
            if self.outcomes[outcome]:
                cells[outcome] = f"{row['outcomes'][outcome]:,}"
        interval = " to ".join(map(percent, row["interval"]))
        return cells | {"failed": percent(row["failed"]), "95% interval": interval}
