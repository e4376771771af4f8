"""Builds designs for every board, and prints the table in docs/models/boards.md."""

import argparse
import sys
import tempfile

from bitneuron import BitneuronError
from bitneuron.api.boards import build

DESIGNS = ("neuron",)
BOARDS = ("icebreaker", "icestick", "tangnano9k", "ulx3s")
HEADERS = ("design", "board", "copies", "MHz", "Fmax", "LUTs", "full", "Mbit/s")


def row(name: str, board: str, folder: str) -> list[str]:
    made = build(name, board, out=folder)
    return [
        name,
        board,
        f"{made.identity.copies}",
        f"{made.identity.clock_mhz}",
        f"{made.fmax_mhz:.1f}",
        f"{made.luts:,}",
        f"{made.cells / made.capacity:.0%}",
        f"{made.bits_per_second / 1e6:g}",
    ]


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.boards", description=__doc__)
    parser.add_argument("--designs", nargs="+", default=DESIGNS, metavar="DESIGN")
    parser.add_argument("--boards", nargs="+", default=BOARDS, metavar="BOARD")
    args = parser.parse_args()
    print("|", " | ".join(HEADERS), "|")
    print("|---|---|" + "--:|" * (len(HEADERS) - 2))
    status = 0
    with tempfile.TemporaryDirectory() as folder:
        for name in args.designs:
            for board in args.boards:
                try:
                    print("|", " | ".join(row(name, board, folder)), "|", flush=True)
                except BitneuronError as error:
                    print(error, file=sys.stderr)
                    status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
