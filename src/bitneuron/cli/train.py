"""Train a network of 1995 counter neurons on labelled rows."""

import argparse

from bitneuron.cli import options
from bitneuron.cli.compile import add_calibrating, make


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("data", metavar="DATA.csv", help="rows of features, each with its class")
    parser.add_argument("--label", required=True, metavar="COLUMN", help="the column of classes")
    options.add_parameters(parser, "hidden=N[,N], slots=N or steps=N")
    add_calibrating(parser)


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.training import train

    return make(train, args, **options.parameters(args, slots=0, steps=0, hidden=()))
