"""Flip a design's state bits in simulation, and rank its registers by the harm done."""

import argparse

from bitneuron.cli import options
from bitneuron.cli.bars import progress_bar
from bitneuron.support.files import require_writable, write_atomic


def _rates(text: str) -> list[float]:
    try:
        return [float(rate) for rate in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected rates like 1e-4,1e-3, not {text!r}") from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_design(parser)
    parser.add_argument(
        "--rate",
        type=_rates,
        metavar="R[,R]",
        help="flip every bit at random, R times a clock; one R also tries rates below it",
    )
    parser.add_argument(
        "--at", action="append", metavar="PATTERN", help="registers or wires, such as 'block.*'"
    )
    parser.add_argument("--harness", action="store_true", help="strike generators and counters too")
    parser.add_argument(
        "--binary", action="store_true", help="strike the narrowest binary twin that is as accurate"
    )
    parser.add_argument("--data", metavar="DATA", help="rows of inputs (default: drawn evenly)")
    parser.add_argument("--runs", type=int, metavar="N", help="runs for each bit, or for each rate")
    parser.add_argument("--bits", type=int, metavar="N", help="the stream length")
    parser.add_argument("--csv", metavar="FILE", help="write every row")
    parser.add_argument("--plot", metavar="FILE", help="draw them: .png, .svg or .pdf")
    options.add_reading(parser)
    options.add_seed(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.faults import faults
    from bitneuron.support.tables import Source

    options.require_outputs(args, args.csv, args.plot)
    require_writable(args.csv, args.plot, inputs=[args.data])
    if args.plot:
        from bitneuron.sim.plot import plot_format, write_faults_plot

        plot_format(args.plot)
    keywords = options.given(args, "rate", "at", "harness", "binary", "runs", "bits", "seed")
    data = Source(args.data, **options.reading(args)) if args.data else None
    with progress_bar() as progress:
        report = faults(options.design(args), data=data, **keywords, progress=progress)
    if args.csv:
        write_atomic(args.csv, report.as_csv())
    if args.plot:
        write_faults_plot(report, args.plot)
    if args.json:
        options.print_json(report.as_json())
    else:
        print(report)
    return 0
