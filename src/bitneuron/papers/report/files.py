"""A report as files: one HTML page that needs no other, and each figure and table by itself."""

import re
from base64 import b64encode
from collections.abc import Iterator, Sequence
from decimal import Decimal
from importlib.metadata import version
from importlib.resources import files as resources

from jinja2 import Environment

from bitneuron.papers.report.content import Picture, Section
from bitneuron.support.text import TextTable, csv_text

_NUMBERED = re.compile(r"(Figure|Table) (\w+)\.")
_NUMBER = re.compile(r"-?\d[\d,]*(\.\d+)?")


def to_html(summary: TextTable, sections: Sequence[Section], seed: int) -> str:
    """The page. All text is escaped."""
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    page = environment.from_string((resources(__package__) / "page.html").read_text("utf-8"))
    return page.render(summary=summary, sections=sections, seed=seed, version=version("bitneuron"))


def to_csv(table: TextTable) -> str:
    """The table, with plain numbers: no thousands separators, and nothing for a dash."""

    def plain(cell: str) -> Decimal | str:
        return Decimal(cell.replace(",", "")) if _NUMBER.fullmatch(cell) else cell * (cell != "-")

    return csv_text(table.headers, ([*map(plain, row)] for row in table.rows))


def files(stage: str, section: Section) -> Iterator[tuple[str, str | bytes]]:
    """Each file's name and contents. Names are the paper's, or else `stage` and a count."""
    pictures = [part for part in section.parts if isinstance(part, Picture)]
    for k, picture in enumerate(pictures, 1):
        stem = _stem(picture.caption, f"{stage} figure {k}")
        yield f"{stem}.svg", picture.svg
        yield f"{stem}.csv", picture.numbers
    for k, table in enumerate(section.tables, 1):
        yield f"{_stem(table.caption, f'{stage} table {k}')}.csv", to_csv(table)


def _stem(caption: str, otherwise: str) -> str:
    numbered = _NUMBERED.match(caption)
    words = numbered.groups() if numbered else otherwise.removeprefix("the ").split()
    return "-".join(words).lower()
