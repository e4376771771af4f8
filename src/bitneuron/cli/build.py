"""Make a bitstream of a design for a board."""

import argparse
from collections.abc import Callable
from typing import TYPE_CHECKING

from bitneuron.cli import options
from bitneuron.cli.bars import progress_bar
from bitneuron.support.defaults import DEFAULT_BOARD, DEFAULT_FOLDER

if TYPE_CHECKING:
    from bitneuron.boards.flow.build import Build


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
    parser.add_argument("--out", metavar="DIR", help=f"where to write (default: {DEFAULT_FOLDER})")
    options.add_json(parser)


def make(job: Callable[..., "Build"], args: argparse.Namespace) -> "Build":
    """Call `build` or `flash` as the arguments ask, and print the result."""
    keywords = options.given(args, "board", "copies", "clock_mhz", "out")
    with progress_bar() as progress:
        made = job(options.design(args), **keywords, progress=progress)
    options.show(made, args)
    return made


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.boards import build

    make(build, args)
    return 0
