"""A report's figures and tables as files of their own."""

import csv
import io
import re
from collections.abc import Iterator

from bitneuron.papers.report.content import Picture, Section
from bitneuron.support.text import TextTable

_NUMBERED = re.compile(r"(Figure|Table) (\w+)\.")


def to_csv(table: TextTable) -> str:
    """The table, with plain numbers: no thousands separators, and nothing for a dash."""
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(table.headers)
    for row in table.rows:
        numbers = ("" if cell == "-" else cell.replace(",", "") for cell in row[table.labels :])
        writer.writerow([*row[: table.labels], *numbers])
    return text.getvalue()


def files(stage: str, section: Section) -> Iterator[tuple[str, str | bytes]]:
    """Each file's name and contents. Names are the paper's, or else `stage` and a count."""
    pictures = [part for part in section.parts if isinstance(part, Picture)]
    for k, picture in enumerate(pictures, 1):
        stem = _stem(picture.caption, f"{stage} figure {k}")
        yield f"{stem}.svg", picture.svg
        yield f"{stem}.csv", to_csv(picture.numbers)
    for k, table in enumerate(section.tables, 1):
        yield f"{_stem(table.caption, f'{stage} table {k}')}.csv", to_csv(table)


def _stem(caption: str, otherwise: str) -> str:
    numbered = _NUMBERED.match(caption)
    words = numbered.groups() if numbered else otherwise.removeprefix("the ").split()
    return "-".join(words).lower()
