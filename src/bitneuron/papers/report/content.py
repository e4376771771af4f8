"""What a report is made of."""

from collections.abc import Sequence
from dataclasses import dataclass

from bitneuron.support.text import TextTable


@dataclass(frozen=True)
class Picture:
    """An SVG image with its caption."""

    caption: str
    svg: bytes


@dataclass(frozen=True)
class Section:
    """Paragraphs, pictures and tables, in order. `failures` are verdicts that came out `fail`."""

    title: str
    parts: Sequence[str | Picture | TextTable]
    failures: Sequence[str] = ()

    @property
    def tables(self) -> list[TextTable]:
        """The tables alone."""
        return [part for part in self.parts if isinstance(part, TextTable)]
