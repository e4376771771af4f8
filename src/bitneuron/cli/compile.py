"""Turn a trained model into a network, with every scale calibrated on data."""

import argparse
import csv
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from bitneuron.cli import options
from bitneuron.networks.backends import COMPILED_ARCHITECTURES
from bitneuron.support.text import listed, shown

if TYPE_CHECKING:
    from bitneuron.networks.calibration import Calibration


def _range(text: str) -> tuple[str, tuple[float, float]]:
    name, _, ends = text.rpartition("=")
    try:
        low, high = map(float, ends.split(":"))
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected NAME=LOW:HIGH, not {text!r}") from None
    return name or "*", (low, high)


def add_calibrating(parser: argparse.ArgumentParser) -> None:
    """The options that `compile` and `train` share."""
    parser.add_argument("-o", "--output", required=True, metavar="NET", help="the file to write")
    parser.add_argument(
        "--classes",
        type=lambda text: next(csv.reader(text.splitlines()), []),
        metavar="A,B",
        help="the names of the classes, in the order of the outputs",
    )
    parser.add_argument(
        "--range",
        type=_range,
        action="append",
        default=[],
        metavar="NAME=LOW:HIGH",
        help="a feature's range, or without NAME= every feature's; may be repeated",
    )
    options.add(parser, *options.READING, "--anyway", "--seed", "--json")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL.onnx", help="the trained model")
    parser.add_argument(
        "--data",
        required=True,
        metavar="TRAIN.csv",
        help="training rows, with the features in the model's order",
    )
    parser.add_argument("--label", metavar="COLUMN", help="the column of true classes")
    parser.add_argument("--board", help="the board that the network is sized for, and must fit")
    parser.add_argument(
        "--architecture",
        choices=COMPILED_ARCHITECTURES,
        help="rate has logic for each weight, and folded keeps the weights in RAM "
        "(default: rate if the model has only dense layers and fits, or else folded)",
    )
    parser.add_argument(
        "--arithmetic",
        choices=("streams", "binary"),
        help="a folded network's multipliers; in binary, --bits is the width of an activation "
        "(default: streams)",
    )
    parser.add_argument(
        "--like",
        metavar="NET",
        help="for a retrained model: keep this network's gateware, so that it needs no new build",
    )
    parser.add_argument(
        "--neuron",
        metavar="DESIGN",
        help="build it from random streams and this activation: relu-feedback, relu-mux, relu-apc, "
        "relu-accumulator, tanh, tanh-apc, or your own block",
    )
    options.add_parameters(
        parser, "a folded machine's, such as lanes=8, or with --neuron such as encoding=bipolar"
    )
    options.add_bits(parser, "the shortest that meets the acceptance criteria")
    add_calibrating(parser)


def saturation(saturating: dict[str, int]) -> str:
    """How many values saturate, and in which features."""
    worst = [f"{shown(name)} {count:,}" for name, count in list(saturating.items())[:8]]
    return f"{sum(saturating.values()):,} ({', '.join(worst)}{', ...' * (len(saturating) > 8)})"


def warn(*warnings: str | None) -> None:
    """Print each of `warnings` that is not None."""
    for warning in filter(None, warnings):
        print(f"bitneuron: WARNING: {warning}", file=sys.stderr)


def _size(calibration: Calibration) -> list[str]:
    network, fitting = calibration.network, calibration.fitting
    names = ", ".join(fit.board.name for fit in fitting)
    lines = [f"{network.description}: {(fitting or calibration.fits)[0]}"]
    lines.append(f"It fits {names or 'no board'}")
    if calibration.alternative:
        other, fit = calibration.alternative
        outcome = f"it would not fit {fit.board.name}" if fit.shortage else fit
        option = f"--arithmetic {other.arithmetic}"
        lines.append(f"With {option}, at {other.bits:,} bits in every layer: {outcome}")
    return lines


def make(job: Callable[..., Calibration], args: argparse.Namespace, **more: Any) -> int:
    """Call `compile_network` or `train`, print what it measured, and return the exit status."""
    calibration = options.call(job, args, but=["range"], ranges=dict(args.range), **more)
    if args.json:
        options.print_json(calibration.as_json())
    else:
        if names := calibration.network.features.names:
            print(f"Features, in order: {listed(names)}")
        if calibration.checked:
            print(f"Classes, in order: {listed(calibration.network.labels)}")
            print("", calibration.table(), "", calibration.checked.table(), sep="\n")
        else:
            print(f"Outputs: {len(calibration.network.gives):,}, kept as values for bitneuron run")
            print("If they are scores of classes, show that with --label or --classes")
            print("", calibration.table(), sep="\n")
        if (simulated := calibration.simulated) < (points := calibration.test_points):
            print(f"\nThe RTL ran {simulated:,} of the {points:,} test points, as the model did")
        if calibration.saturating:
            print(f"\nValues out of range, which are clipped: {saturation(calibration.saturating)}")
        if calibration.fits:
            print("", *_size(calibration), sep="\n")
        print(f"\nWrote {args.output}, with {calibration.network.precision}")
    warn(calibration.doubt, calibration.warning)
    return 1 if calibration.warning else 0


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.networks import compile_network

    return make(compile_network, args, parameters=dict(args.set))
