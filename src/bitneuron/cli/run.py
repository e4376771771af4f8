"""Apply a design to each row of a table, and give its outputs in its own units."""

import argparse
import sys
from pathlib import Path

from bitneuron.cli import options
from bitneuron.support.defaults import RUN_BITS
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import replacing, write_atomic
from bitneuron.support.text import csv_text


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_design(parser)
    parser.add_argument("data", metavar="DATA", help="CSV, .npy or .npz, with the inputs by name")
    parser.add_argument("-o", "--output", metavar="FILE", help="write CSV, .npy or .npz")
    options.add_bits(parser, f"a network's own, or from {RUN_BITS} up as the results need")
    options.add(parser, *options.READING, "--anyway", "--seed", "--on", "--json")


def run(args: argparse.Namespace) -> int:
    from zipfile import ZipFile

    import numpy as np

    from bitneuron.api.rows import read_rows
    from bitneuron.api.run import by_name, run_array

    suffix = Path(args.output or "").suffix.lower()
    if suffix not in ("", ".csv", ".txt", ".npy", ".npz"):
        raise BitneuronError(f"run writes .csv, .npy or .npz, not {suffix}")
    options.require_outputs(args)
    design = options.design(args)
    inputs = read_rows(design, options.data_source(args), anyway=args.anyway)
    result = options.call(run_array, args, design, inputs, but=["output", *options.DATA_KEYS])
    outputs, rows = by_name(design, result.values), result.values
    if args.bits is None and result.bits != design.length:
        print(f"used streams of {result.bits:,} bits, which these rows need", file=sys.stderr)
    if suffix == ".npz":
        # `np.savez` would take an output named `file` for its own argument.
        with replacing(args.output) as draft, ZipFile(draft, "w") as archive:
            for name, values in outputs.items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as file:
                    np.save(file, values)
    elif suffix == ".npy":
        with replacing(args.output) as draft, draft.open("wb") as table:
            np.save(table, next(iter(outputs.values())) if len(outputs) == 1 else rows)
    elif args.output or not args.json:
        names = [each.name for each in design.gives]
        text = csv_text(names, (row.tolist() for row in rows.reshape(-1, len(names))))
        write_atomic(args.output, text) if args.output else sys.stdout.write(text)
    if args.json:
        listed = {name: values.tolist() for name, values in outputs.items()}
        options.print_json({"bits": result.bits, "outputs": listed})
    return 0
