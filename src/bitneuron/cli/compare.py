"""Sweep a board, and check its counts against theory and, bit for bit, against simulation."""

import argparse

from bitneuron.cli import options, sweep


def add_arguments(parser: argparse.ArgumentParser) -> None:
    sweep.add_points(parser)
    parser.add_argument("--on", metavar="RUNNER", help="board (the default), virtual or a port")


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.comparison import compare

    result = sweep.measure(compare, args)
    summary = sweep.report(result.measured, args)
    if args.json:
        options.print_json(result.as_json())
    else:
        print(summary, result, sep="\n")
    return int(result.failed)
