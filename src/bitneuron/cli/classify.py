"""Classify the rows of a CSV file with a network's RTL."""

import argparse
import sys
from typing import TYPE_CHECKING

from bitneuron.cli import options
from bitneuron.cli.bars import progress_bar

if TYPE_CHECKING:
    from bitneuron.networks.classify import Classification


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("network", metavar="NET", help="a file from compile or train")
    parser.add_argument("data", metavar="DATA.csv", help="a row for each sample")
    parser.add_argument("--label", metavar="COLUMN", help="the true classes, to measure accuracy")
    parser.add_argument("--bits", type=int, metavar="N", help="the stream length (default: NET's)")
    options.add_seed(parser)
    options.add_runner(parser)
    options.add_json(parser)


def _notes(result: "Classification") -> list[str]:
    notes = []
    if result.saturated:
        notes.append(f"values beyond the calibrated range, which saturated: {result.saturated:,}")
    if result.unknown_labels:
        notes.append(f"rows with a label that the network lacks: {result.unknown_labels:,}")
    return notes


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.networks import classify

    keywords = options.given(args, "label", "bits", "seed", "on")
    with progress_bar() as progress:
        result = classify(args.network, args.data, **keywords, progress=progress)
    if args.json:
        options.print_json(result.as_json())
        return 0
    # Standard output has a line for each row and nothing else, so that it can be piped.
    print("\n".join(text if text.isprintable() else repr(text) for text in result.predictions))
    sys.stdout.flush()
    summary = f"{len(result.counts):,} rows at {result.bits:,} bits: "
    if result.accuracy is not None:
        summary += f"accuracy {result.accuracy:.1%} (float {result.float_accuracy:.1%}), "
    summary += f"agreement with the float model {result.agreement:.1%}"
    print(summary, *_notes(result), sep="\n", file=sys.stderr)
    return 0
