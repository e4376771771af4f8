"""Turn a trained ReLU classifier into a network, with every scale calibrated on data."""

import argparse
import sys
from typing import TYPE_CHECKING

from bitneuron.cli import options
from bitneuron.cli.bars import progress_bar

if TYPE_CHECKING:
    from bitneuron.networks.calibration import Calibration


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.onnx", help="dense layers with ReLU between them")
    parser.add_argument(
        "--data",
        required=True,
        metavar="TRAIN.csv",
        help="training rows, with the features in the model's order",
    )
    parser.add_argument("--label", metavar="COLUMN", help="the column of true classes")
    parser.add_argument("-o", "--output", required=True, metavar="NET", help="the file to write")
    options.add_seed(parser)
    options.add_json(parser)


def show(calibration: "Calibration", args: argparse.Namespace) -> int:
    """Print how the network in `args.output` was measured, and return the exit status."""
    from bitneuron.support.text import listed

    if args.json:
        options.print_json(calibration.as_json())
    else:
        if names := calibration.network.features.names:
            print(f"Features, in order: {listed(names)}\n")
        print(calibration.table())
        if calibration.saturated:
            print(f"\nOutliers in the data, which will saturate: {calibration.saturated:,}")
        print(f"\nWrote {args.output}, with streams of {calibration.network.bits:,} bits")
    for warning in filter(None, (calibration.doubt, calibration.warning)):
        print(f"bitneuron: WARNING: {warning}", file=sys.stderr)
    return 1 if calibration.warning else 0


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.networks import compile_network

    keywords = options.given(args, "label", "output", "seed")
    with progress_bar() as progress:
        calibration = compile_network(args.model, args.data, **keywords, progress=progress)
    return show(calibration, args)
