"""Classify the rows of a table with a network's RTL."""

import argparse
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING

from bitneuron.cli import options
from bitneuron.cli.compile import saturation, warn
from bitneuron.support.files import require_writable
from bitneuron.support.text import printable

if TYPE_CHECKING:
    from bitneuron.networks.classify import Classification

_AT_ONCE = 4096


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", metavar="NET", help="a file from compile or train")
    parser.add_argument("data", metavar="DATA.csv", help="a row for each sample")
    parser.add_argument("--label", metavar="COLUMN", help="the true classes, to measure accuracy")
    options.add_bits(parser, "the network's own")
    parser.add_argument(
        "--seeds", type=int, metavar="K", help="run stochastic neurons at K seeds, for intervals"
    )
    parser.add_argument(
        "--upset-every",
        type=int,
        metavar="N",
        help="overwrite every neuron's state at random every N bits",
    )
    parser.add_argument(
        "--plot", metavar="FILE", help="draw stochastic neurons' accuracy against the stream length"
    )
    options.add(parser, *options.READING, "--anyway", "--seed", "--on", "--json")


def _summary(result: Classification) -> list[str]:
    line = f"{len(result.counts):,} rows at {result.bits:,} bits: "
    if result.accuracy is not None:
        line += f"accuracy {result.accuracy:.1%} (float {result.float_accuracy:.1%}), "
    lines = [f"{line}agreement with the float model {result.agreement:.1%}", str(result.table())]
    if result.study:
        lines += [f"\n{table}" for table in result.study.tables()]
    if result.saturating:
        lines.append(f"values out of range, which were clipped: {saturation(result.saturating)}")
    if result.misled:
        lines.append(f"rows whose class the clipping changed: {result.misled:,}")
    if result.saturated_rows:
        lines.append(f"rows in which a hidden layer saturated: {result.saturated_rows:,}")
    if result.unknown_labels:
        lines.append(f"rows with a label that the network lacks: {result.unknown_labels:,}")
    return lines


def _print_json(result: Classification) -> None:
    """`result.as_json()`, a few rows at a time."""
    print(json.dumps(result.summary())[:-1], end="")
    for key, rows in (("predictions", result.classes), ("counts", result.counts)):
        print(f', "{key}": [', end="")
        for start in range(0, len(rows), _AT_ONCE):
            part = rows[start : start + _AT_ONCE].tolist()
            part = [result.labels[k] for k in part] if key == "predictions" else part
            print(", " * bool(start) + json.dumps(part)[1:-1], end="")
        print("]", end="")
    print("}")


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.classify import classify

    if args.plot:
        from bitneuron.analyses.accuracy_plot import plot_accuracy
        from bitneuron.sim.plot import plot_format

        plot_format(args.plot)
        require_writable(args.plot, inputs=[args.network, args.data])
    result = options.call(classify, args)
    if args.plot:
        plot_accuracy({Path(args.network).stem: result}, args.plot)
    if args.json:
        _print_json(result)
    else:
        # Standard output has a line for each row and nothing else, so that it can be piped.
        labels = list(map(printable, result.labels))
        for start in range(0, len(result.classes), _AT_ONCE):
            print("\n".join(labels[k] for k in result.classes[start : start + _AT_ONCE].tolist()))
        sys.stdout.flush()
        print(*_summary(result), sep="\n", file=sys.stderr)
    warn(result.doubt)
    return 0
