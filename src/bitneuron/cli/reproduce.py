"""Measure both papers' figures and tables on the RTL, and write one HTML report."""

import argparse

from bitneuron.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add(parser, "--out", "--seed")


def run(args: argparse.Namespace) -> int:
    from bitneuron.papers.reproduce import reproduce

    report = options.call(reproduce, args)
    print(report.summary.caption)
    for outcome, claim, criterion, measured in report.summary.rows:
        print(f"\n{outcome:5}{claim}\n     criterion: {criterion}\n     measured: {measured}")
    print()
    for section in report.sections:
        failures = (f"verdict: fail: {failure}" for failure in section.failures)
        print(f"== {section.title}", *section.tables, *failures, sep="\n\n", end="\n\n")
    print(f"Wrote {report.path}, and its figures and numbers in {report.path.with_suffix('')}")
    return 1 if report.failures else 0
