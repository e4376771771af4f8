"""Fit a counter neuron's threshold distribution to a rising curve."""

import argparse

from bitneuron.cli import options
from bitneuron.cli.bars import progress_bar
from bitneuron.support.defaults import SHAPED_INPUTS
from bitneuron.support.files import require_writable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("target", metavar="TARGET", help="rows of input and output probability")
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the design to write")
    options.add_parameters(parser, f"inputs=N, the fan-in (default: {SHAPED_INPUTS})")
    options.add(parser, *options.READING, "--json")


def run(args: argparse.Namespace) -> int:
    from bitneuron.analyses.shaping import shape

    require_writable(args.output, inputs=[args.target])
    with progress_bar("fitting the curve"):
        design = shape(**options.keywords(args, "output"), **options.parameters(args, inputs=0))
    design.save(args.output)
    if args.json:
        errors = {"error": design.error, "worst_error": design.worst_error}
        options.print_json({"chances": design.chances.tolist(), **errors})
    else:
        print(design.table())
        print(
            f"Error that remains, in probability: {design.error:.5f} root mean square, "
            f"{design.worst_error:.5f} at worst\nWrote {args.output}"
        )
    return 0
