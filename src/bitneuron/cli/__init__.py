"""The command line: the only part of bitneuron that prints.

Only commands, and what they share, may enter.

Each command is a module with `add_arguments(parser)` and `run(args)`, which returns the exit
status. They import the rest of bitneuron inside `run`, so that `--help` is instant.
"""

import argparse
import atexit
import gc
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from bitneuron.support.errors import BitneuronError

COMMANDS = (
    "reproduce",
    "sweep",
    "run",
    "replay",
    "cost",
    "faults",
    "live",
    "verilog",
    "build",
    "flash",
    "compare",
    "compile",
    "train",
    "classify",
    "shape",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise BitneuronError(f"{message} (see {self.prog} --help)")


def build_parser(names: Sequence[str] = COMMANDS) -> argparse.ArgumentParser:
    """The parser of the commands with these `names`."""
    parser = _Parser(
        prog="bitneuron",
        description="Stochastic-computing neural hardware: simulate it, check it, build it.",
        epilog="Exit status: 0 for success, 1 if a check failed, 2 for an error in the input.",
    )
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name in names:
        module = import_module(f"{__name__}.{name}")
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return parser


def _tune_process() -> None:
    # The matrices here are small, and idle BLAS threads would spin on the simulator's cores.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    # Imports and netlists make few dead cycles. Looking for them often, and once more on the way
    # out, would take a fifth of a short command.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, from the process's own arguments unless given, and return its status."""
    if argv is None:
        _tune_process()
        argv = sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        named = [name for name in argv[:1] if name in COMMANDS]
        args = build_parser(named or COMMANDS).parse_args(argv)
        status: int = args.run(args)
        sys.stdout.flush()
        return status
    except BitneuronError as error:
        # A half-made design is about to be dropped, and Amaranth would warn of each of its parts.
        warnings.filterwarnings("ignore", ".* created but never used")
        print("bitneuron:", " ".join(str(error).splitlines()), file=sys.stderr)
        for note in getattr(error, "__notes__", ()):
            print(f"\n{note}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        print("bitneuron: interrupted", file=sys.stderr)
        return 130
    except BrokenPipeError:
        # The reader, such as `head`, has gone: keep Python from flushing again on the way out.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except OSError as error:
        print("bitneuron:", error, file=sys.stderr)
        return 2
