"""Drive a design's ports with a row for each clock, and give its outputs the same way."""

import argparse

from bitneuron.cli import options, results


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_design(parser)
    parser.add_argument(
        "data", metavar="DATA", nargs="?", help="CSV, .npy or .npz, with a column for each input"
    )
    parser.add_argument(
        "--clocks", type=int, metavar="N", help="stop after N; without DATA, the inputs are idle"
    )
    results.add_output(parser)
    parser.add_argument("--on", metavar="RUNNER", help="fast (the default) or amaranth")
    parser.add_argument("--vcd", metavar="FILE", help="write waveforms, from the amaranth runner")
    options.add(parser, *options.READING, "--json")


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.replay import replay

    results.require_output(args)
    outputs = options.call(replay, args, options.design(args), args.data, but=["data", "output"])
    columns = {}
    for name, values in outputs.items():
        if values.ndim == 1:
            columns[name] = values
        else:
            columns |= {f"{name}[{k}]": column for k, column in enumerate(values.T)}
    results.write(args, outputs, columns, clocks=len(next(iter(outputs.values()))))
    return 0
