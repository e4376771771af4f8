"""Tabulate error, area, speed and switching for each design, beside binary."""

import argparse

from bitneuron.cli import options
from bitneuron.support.defaults import DEFAULT_BOARD
from bitneuron.support.errors import ParameterError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_design(parser, several=True)
    parser.add_argument(
        "--vary",
        type=options.parameter,
        action="append",
        default=[],
        metavar="KEY=A,B",
        help="a row for each of these values of a parameter, or of bits; may be repeated",
    )
    options.add_bits(parser)
    parser.add_argument(
        "--binary",
        action="store_true",
        help="add the narrowest fixed-point baseline that is as accurate",
    )
    parser.add_argument(
        "--baseline",
        action="append",
        metavar="MODULE",
        help="add a design with words for ports and a latency, which does the first one's job",
    )
    parser.add_argument("--board", help=f"the board to synthesise for (default: {DEFAULT_BOARD})")
    parser.add_argument(
        "--no-route", dest="route", action="store_false", help="skip nextpnr, and give no Fmax"
    )
    parser.add_argument("--label", metavar="COLUMN", help="the true classes, for an accuracy")
    parser.add_argument("--csv", metavar="FILE", help="write every figure, unrounded")
    parser.add_argument("--markdown", metavar="FILE", help="write the table as Markdown")
    parser.add_argument("--latex", metavar="FILE", help="write the table as LaTeX")
    parser.add_argument("--plot", metavar="FILE", help="draw the Pareto front: .png, .svg or .pdf")
    options.add(parser, "--data", *options.READING, "--seed", "--json")


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.cost import cost

    options.require_outputs(args)
    vary = {name: [value] for name, value in args.set}
    for name, values in args.vary:
        if name in vary:
            raise ParameterError(f"{name} is given twice: put all its values in one --vary")
        vary[name] = values.split(",")
    costs = options.call(cost, args, args.design, vary=vary, harden=args.harden)
    if args.plot:
        from bitneuron.analyses.cost.plot import write_costs_plot

        write_costs_plot(costs, args.plot)
    options.show(costs, args)
    return 0
