"""Measure both papers' figures and tables on the RTL, and write one HTML report."""

import argparse
from typing import TYPE_CHECKING

from bitneuron.cli import options
from bitneuron.cli.bars import progress_bar, say

if TYPE_CHECKING:
    from bitneuron.papers.report.content import Section


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help="the report's folder (default: build)")
    options.add_seed(parser)


def _show(section: "Section") -> None:
    failures = (f"verdict: fail: {failure}" for failure in section.failures)
    say("\n\n".join([f"== {section.title}", *map(str, section.tables), *failures]) + "\n")


def run(args: argparse.Namespace) -> int:
    from bitneuron.papers.reproduce import reproduce

    with progress_bar() as progress:
        report = reproduce(
            **options.given(args, "out", "seed"), progress=progress, on_section=_show
        )
    print(f"Wrote {report.path}")
    return 1 if report.failures else 0
