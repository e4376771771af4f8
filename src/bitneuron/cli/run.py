"""Apply a design to each row of a table, and give its outputs in its own units."""

import argparse
import sys

from bitneuron.cli import options, results
from bitneuron.cli.bars import progress_bar
from bitneuron.support.defaults import RUN_BITS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_design(parser)
    parser.add_argument("data", metavar="DATA", help="CSV, .npy or .npz, with the inputs by name")
    results.add_output(parser)
    options.add_bits(parser, f"a network's own, or from {RUN_BITS} up as the results need")
    options.add(parser, *options.READING, "--anyway", "--seed", "--on", "--json")


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.rows import read_rows
    from bitneuron.api.run import by_name, run_array

    results.require_output(args)
    design = options.design(args)
    with progress_bar("reading the rows"):
        inputs = read_rows(design, options.data_source(args), anyway=args.anyway)
    result = options.call(run_array, args, design, inputs, but=["output", *options.DATA_KEYS])
    if args.bits is None and result.bits != design.length:
        print(f"used streams of {result.bits:,} bits, which these rows need", file=sys.stderr)
    columns = {each.name: result.values[..., k] for k, each in enumerate(design.gives)}
    results.write(args, by_name(design, result.values), columns, bits=result.bits)
    return 0
