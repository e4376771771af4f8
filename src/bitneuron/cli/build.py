"""Make a bitstream of a design for a board."""

import argparse

from bitneuron.cli import options
from bitneuron.support.defaults import DEFAULT_BOARD


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_design(parser)
    parser.add_argument(
        "--board",
        help="icebreaker, icestick, tangnano9k, tangnano9k-adapter, ulx3s (the 85F), "
        f"or ulx3s-12f, -25f, -45f, -85f (default: {DEFAULT_BOARD})",
    )
    parser.add_argument(
        "--copies", type=int, metavar="N", help="copies of the rig (default: found by trial)"
    )
    parser.add_argument(
        "--clock", type=int, dest="clock_mhz", metavar="MHZ", help="the clock (default: by trial)"
    )
    options.add(parser, "--out", "--json")


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.boards import build

    options.show(options.call(build, args, options.design(args)), args)
    return 0
