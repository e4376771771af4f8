"""What a report is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

from bitneuron.support.text import TextTable


@dataclass(frozen=True)
class Picture:
    """An SVG image with its caption, and the `numbers` that it draws, unrounded, as CSV."""

    caption: str
    svg: bytes
    numbers: str


@dataclass(frozen=True)
class Finding:
    """A paper's `claim`, the `criterion` that tests it, what was `measured`, and the outcome."""

    claim: str
    criterion: str
    measured: str
    reproduced: bool


def summary(findings: Sequence[Finding]) -> TextTable:
    """The table that opens the report."""
    rows = [["yes" if x.reproduced else "NO", x.claim, x.criterion, x.measured] for x in findings]
    count = sum(finding.reproduced for finding in findings)
    caption = f"{count} of the papers' {len(findings)} claims that were tested reproduced"
    return TextTable(caption, ["reproduced", "claim", "criterion", "measured"], rows, labels=4)


@dataclass(frozen=True)
class Section:
    """Paragraphs, pictures and tables, in order. `failures` are verdicts that came out `fail`."""

    title: str
    parts: Sequence[str | Picture | TextTable]
    failures: Sequence[str] = ()
    findings: Sequence[Finding] = ()

    @property
    def tables(self) -> list[TextTable]:
        """The tables alone."""
        return [part for part in self.parts if isinstance(part, TextTable)]
