"""Sections as one HTML page that needs no other file."""

from base64 import b64encode
from collections.abc import Sequence
from importlib.metadata import version
from importlib.resources import files

from jinja2 import Environment

from bitneuron.papers.report.content import Section
from bitneuron.support.text import TextTable


def to_html(summary: TextTable, sections: Sequence[Section], seed: int) -> str:
    """The page. All text is escaped."""
    environment = Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters["base64"] = lambda data: b64encode(data).decode()
    template = environment.from_string(files(__package__).joinpath("page.html").read_text("utf-8"))
    return template.render(
        summary=summary, sections=sections, seed=seed, version=version("bitneuron")
    )
