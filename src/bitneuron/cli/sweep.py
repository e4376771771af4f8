"""Measure a design's transfer curves, and compare them with theory."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

from bitneuron.cli import options
from bitneuron.cli.bars import progress_bar
from bitneuron.support.defaults import SWEEP_BITS

if TYPE_CHECKING:
    from bitneuron.analyses.sweep import Sweep


def add_points(parser: argparse.ArgumentParser) -> None:
    """The options that `sweep` and `compare` share."""
    options.add_design(parser)
    options.add_bits(parser, SWEEP_BITS)
    parser.add_argument(
        "--values",
        type=options.comma_list(int, "numbers like 0,64,127"),
        metavar="V,V",
        help="input codes, where V is the probability V / 2^width (default: the whole range)",
    )
    options.add(parser, "--seed")
    parser.add_argument(
        "--seeds", type=int, metavar="N", help="pool N seeds, with confidence intervals"
    )
    parser.add_argument(
        "--lengths", action="store_true", help="also give the error at each shorter power of two"
    )
    parser.add_argument("--csv", metavar="FILE", help="write every point")
    parser.add_argument(
        "--plot",
        metavar="FILE",
        help="draw the curves, or the surface over two inputs: .png, .svg or .pdf",
    )
    options.add(parser, "--json")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_points(parser)
    options.add(parser, "--on")
    parser.add_argument("--vcd", metavar="FILE", help="write waveforms, from the amaranth runner")


def measure(job: Callable[..., options.Returned], args: argparse.Namespace) -> options.Returned:
    """Call `sweep` or `compare`. If the runner breaks off, give out the points so far."""
    from bitneuron.analyses.sweep import SweepFailed

    options.require_outputs(args)
    try:
        return options.call(job, args, options.design(args))
    except SweepFailed as error:
        if error.partial.traces:
            _show(error.partial, args)
        raise


def report(result: Sweep, args: argparse.Namespace) -> str:
    """Write the CSV file and the plot, if they were asked for, and return the summary."""
    from bitneuron.sim.export import summary, write_csv

    with progress_bar("working out the theory") as progress:
        text = summary(result)
        progress("writing", 0)
        if args.csv:
            write_csv(result, args.csv)
        if args.plot:
            from bitneuron.sim.plot import write_plot

            write_plot(result, args.plot)
    return text


def _show(result: Sweep, args: argparse.Namespace) -> None:
    from bitneuron.sim.export import as_json

    summary = report(result, args)
    if args.json:
        options.print_json(as_json(result))
    else:
        print(summary)


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.sweeps import sweep

    if args.vcd and not args.on:
        args.on = "amaranth"
    result = measure(sweep, args)
    _show(result, args)
    return 1 if result.verdict.outcome == "fail" else 0
