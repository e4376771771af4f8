"""Measure both papers' figures and tables on the RTL, and write one HTML report."""

import argparse

from bitneuron.cli import options
from bitneuron.cli.bars import progress_bar
from bitneuron.support.defaults import DEFAULT_FOLDER


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--out", metavar="DIR", help=f"where to write (default: {DEFAULT_FOLDER})")
    options.add_seed(parser)


def run(args: argparse.Namespace) -> int:
    from bitneuron.papers.reproduce import reproduce

    with progress_bar() as progress:
        report = reproduce(**options.given(args, "out", "seed"), progress=progress)
    print(report.summary, end="\n\n")
    for section in report.sections:
        failures = (f"verdict: fail: {failure}" for failure in section.failures)
        print(f"== {section.title}", *section.tables, *failures, sep="\n\n", end="\n\n")
    print(f"Wrote {report.path}, and its figures and numbers in {report.path.with_suffix('')}")
    return 1 if report.failures else 0
