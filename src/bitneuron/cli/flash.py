"""Build a design, and load it into the attached board."""

import argparse

from bitneuron.cli.build import add_arguments, make

__all__ = ["add_arguments", "run"]


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.boards import flash

    made = make(flash, args)
    if not args.json:
        print(f"Loaded it with {made.board.programmer[0]}: check it with bitneuron compare")
    return 0
