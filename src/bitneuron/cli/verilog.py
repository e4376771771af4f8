"""Write a design's rig as one self-contained Verilog file."""

import argparse

from bitneuron.cli import options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_design(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the file to write")


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.verilog import export_verilog

    options.require_outputs(args, args.output)
    top = export_verilog(options.design(args), args.output)
    print(f"Wrote {args.output}, with the top module {top}")
    return 0
