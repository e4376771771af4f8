"""Write a design as self-contained Verilog: its rig, or a core to build into other hardware."""

import argparse

from bitneuron.cli import options
from bitneuron.cli.bars import progress_bar
from bitneuron.support.errors import BitneuronError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_design(parser)
    parser.add_argument("-o", "--output", required=True, metavar="FILE", help="the file to write")
    parser.add_argument(
        "--core",
        action="store_true",
        help="write a core with AXI4-Stream ports and with --bits and --seed built in, "
        "and beside NAME.v its test bench NAME_tb.v, NAME.h, NAME.json and any NAME.image",
    )
    options.add_bits(parser)
    options.add(parser, "--seed")


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.verilog import core, export_verilog
    from bitneuron.cores.export import CoreFiles, write_core

    built_in = options.keywords(args, "output", "core")
    if not args.core:
        if built_in:
            raise BitneuronError(f"--{min(built_in)} needs --core: a rig has a port for it")
        options.require_outputs(args)
        design = options.design(args)
        with progress_bar("writing Verilog"):
            top = export_verilog(design, args.output)
        print(f"Wrote {args.output}, with the top module {top}")
        if design.rig().image:
            print(f"Its memory image is {CoreFiles.at(args.output).image}")
        return 0
    files = CoreFiles.at(args.output)
    options.require_outputs(args, *map(str, (files.bench, files.c_header, files.json, files.image)))
    design = options.design(args)
    with progress_bar() as progress:
        made = write_core(core(design, **built_in), args.output, progress)
    beside = ", ".join(map(str, made.paths))
    print(f"Wrote {args.output}, with the top module {made.module}, and beside it {beside}")
    if made.bench.warning:
        print(made.bench.warning)
    return 0
