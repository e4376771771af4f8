"""Train a network of 1995 counter neurons on labelled rows."""

import argparse

from bitneuron.cli import options
from bitneuron.cli.bars import progress_bar
from bitneuron.cli.compile import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA.csv", help="rows of features, each with its class")
    parser.add_argument("--label", required=True, metavar="COLUMN", help="the column of classes")
    parser.add_argument("-o", "--output", required=True, metavar="NET", help="the file to write")
    options.add_parameters(parser, "hidden=N[,N], slots=N or steps=N")
    options.add_seed(parser)
    options.add_json(parser)


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.training import train

    keywords = options.whole_numbers(args, "slots", "steps", lists=["hidden"])
    keywords |= options.given(args, "output", "seed")
    with progress_bar() as progress:
        calibration = train(args.data, args.label, **keywords, progress=progress)
    return show(calibration, args)
