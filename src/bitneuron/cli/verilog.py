"""Write a design as self-contained Verilog: its rig, or a core to build into other hardware."""

import argparse

from bitneuron.cli import options
from bitneuron.support.errors import BitneuronError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_design(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the file to write")
    parser.add_argument(
        "--core",
        action="store_true",
        help="write a core with AXI4-Stream ports and with --bits and --seed built in, "
        "and its test bench NAME_tb.v beside NAME.v",
    )
    options.add_bits(parser)
    options.add(parser, "--seed")


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.verilog import bench_path, export_core, export_verilog

    built_in = options.keywords(args, "output", "core")
    if not args.core:
        if built_in:
            raise BitneuronError(f"--{min(built_in)} needs --core: a rig has a port for it")
        options.require_outputs(args)
        top = export_verilog(options.design(args), args.output)
        print(f"Wrote {args.output}, with the top module {top}")
        return 0
    options.require_outputs(args, bench := str(bench_path(args.output)))
    top = options.call(export_core, args, options.design(args), args.output, but=["output", "core"])
    print(f"Wrote {args.output}, with the top module {top}, and its test bench {bench}")
    return 0
