"""Inject faults into a design in simulation, and rank its registers by the harm done."""

import argparse

from bitneuron.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_design(parser)
    parser.add_argument(
        "--stimulus", metavar="DATA", help="drive the plain ports, with a row for each clock"
    )
    parser.add_argument(
        "--clocks", type=int, metavar="N", help="run the plain ports this long, free or driven"
    )
    parser.add_argument(
        "--model", choices=("flip", "stuck-0", "stuck-1"), help="the kind of fault (default: flip)"
    )
    parser.add_argument("--detect", metavar="PORT", help="the output that reports a fault")
    parser.add_argument(
        "--rate",
        type=options.comma_list(float, "rates like 1e-4,1e-3"),
        metavar="R[,R]",
        help="the chance that each bit flips on each clock; a single R adds six lower rates",
    )
    parser.add_argument(
        "--at", action="append", metavar="PATTERN", help="strike only these, such as 'block.*'"
    )
    parser.add_argument("--harness", action="store_true", help="strike generators and counters too")
    parser.add_argument(
        "--binary",
        action="store_true",
        help="strike the narrowest fixed-point baseline that is as accurate",
    )
    parser.add_argument("--runs", type=int, metavar="N", help="runs for each bit, or for each rate")
    options.add_bits(parser)
    parser.add_argument("--csv", metavar="FILE", help="write the whole table")
    parser.add_argument("--plot", metavar="FILE", help="draw the errors: .png, .svg or .pdf")
    options.add(parser, "--data", *options.READING, "--seed", "--json")


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.faults import faults

    options.require_outputs(args)
    report = options.call(faults, args, options.design(args))
    if args.plot:
        from bitneuron.sim.plot import write_faults_plot

        write_faults_plot(report, args.plot)
    options.show(report, args)
    return 0
