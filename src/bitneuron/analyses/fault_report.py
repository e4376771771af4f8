"""What a campaign of faults found, as a table, JSON or CSV."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any

from bitneuron.analyses.faults import Harm
from bitneuron.support.text import TextTable, csv_text, percent, significant

SHOWN = 20


@dataclass(frozen=True)
class FaultReport:
    """The harm done in `registers` by name, the worst first, or else at each of `rates`.

    `widths` has the bits of each register or wire that could be struck. `classifies` says that the
    highest output is the design's answer.
    """

    title: str
    bits: int
    classifies: bool
    widths: Mapping[str, int]
    registers: Mapping[str, Harm]
    rates: Mapping[float, Harm]

    def _rows(self) -> list[dict[str, Any]]:
        keys: list[dict[str, Any]] = [{"name": n, "width": self.widths[n]} for n in self.registers]
        keys += [{"rate": rate} for rate in self.rates]
        harms = zip(keys, [*self.registers.values(), *self.rates.values()], strict=True)
        unknown = {} if self.classifies else {"changed": None}
        return [{**key, **asdict(harm), **unknown} for key, harm in harms]

    def as_json(self) -> dict[str, Any]:
        """What `bitneuron faults --json` prints. An injection is a run with faults."""
        rows = self._rows()
        return {
            "design": self.title,
            "bits": self.bits,
            "injections": sum(row["runs"] for row in rows),
            "registers": rows if self.registers else [],
            "rates": rows if self.rates else [],
        }

    def as_csv(self) -> str:
        """A row for each register, or for each rate."""
        rows = self._rows()
        return csv_text(list(rows[0]), (list(row.values()) for row in rows))

    def __str__(self) -> str:
        rows = [
            [
                *((row["name"], str(row["width"])) if self.registers else [f"{row['rate']:.3g}"]),
                *map(significant, (row["error"], row["worst"])),
                *[percent(row["changed"])] * self.classifies,
                f"{row['hangs']:,} of {row['runs']:,}",
            ]
            for row in self._rows()
        ]
        first = ["register", "width"] if self.registers else ["flips a bit a clock"]
        headers = [*first, "error", "worst", *["class changed"] * self.classifies, "hangs"]
        cause = "one flip" if self.registers else f"flips in {sum(self.widths.values()):,} bits"
        caption = f"{self.title}, {self.bits:,} bits: the change of the outputs from {cause}"
        more = f"\nand {len(rows) - SHOWN:,} more, which --csv lists" * (len(rows) > SHOWN)
        return f"{TextTable(caption, headers, rows[:SHOWN])}{more}"
