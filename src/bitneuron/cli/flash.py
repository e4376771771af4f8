"""Build a design, and load it into the attached board."""

import argparse

from bitneuron.cli import build, options


def add_arguments(parser: argparse.ArgumentParser) -> None:
    build.add_arguments(parser)
    parser.add_argument("--port", help="the board's serial port, if several devices might be it")


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.boards import flash

    options.show(made := options.call(flash, args, options.design(args)), args)
    if not args.json:
        print(f"Loaded it with {made.board.programmer[0]}: check it with bitneuron compare")
    return 0
