"""Options that several commands share."""

import argparse
import json
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

from bitneuron.api.designs import BUILT_IN, load_design
from bitneuron.support.errors import BitneuronError, require_choice, whole_number
from bitneuron.support.files import require_writable

if TYPE_CHECKING:
    from bitneuron.sim.designs.design import Design


def parameter(text: str) -> tuple[str, str]:
    """The two sides of `KEY=VALUE`."""
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    return name.replace("-", "_"), value


def add_parameters(parser: argparse.ArgumentParser, meaning: str) -> None:
    """`--set`, which gathers pairs of text in `args.set`."""
    parser.add_argument(
        "--set", type=parameter, action="append", default=[], metavar="KEY=VALUE", help=meaning
    )


def whole_numbers(args: argparse.Namespace, *names: str, lists: Collection[str] = ()) -> Any:
    """The `--set` options as keywords. Those in `lists` take numbers with commas between."""
    keywords: dict[str, int | list[int]] = {}
    for name, text in args.set:
        require_choice("parameter", name, (*names, *lists))
        numbers = [
            whole_number(name, part) for part in (text.split(",") if name in lists else [text])
        ]
        keywords[name] = numbers if name in lists else numbers[0]
    return keywords


def add_design(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    """`DESIGN`, `--set` and `--upset-every`, which `design` reads."""
    parser.add_argument(
        "design",
        metavar="DESIGN",
        nargs="+" if several else None,
        help=f"{', '.join(BUILT_IN)}; a file from compile, train or shape; file.py:Name; "
        "or file.v:module",
    )
    add_parameters(parser, "a parameter of the design, such as source=sobol or states=32")
    parser.add_argument(
        "--upset-every",
        type=lambda text: ("upset_every", text),
        action="append",
        dest="set",
        metavar="N",
        help="overwrite the activation's state at random every N bits",
    )


def design(args: argparse.Namespace) -> "Design":
    """The design that the arguments name."""
    return load_design(args.design, **dict(args.set))


def require_outputs(args: argparse.Namespace, *outputs: str | None) -> None:
    """Refuse outputs that cannot be written, or that would replace the design's own file."""
    named = [args.design] if isinstance(args.design, str) else args.design
    own = [x for x in (*named, *(getattr(args, "baseline", None) or ())) if x not in BUILT_IN]
    inputs = [*own, *(name.rpartition(":")[0] or None for name in own)]
    require_writable(*outputs, inputs=inputs)
    for output in filter(None, outputs):
        # A block's file may import any other.
        if output.endswith(".py"):
            raise BitneuronError(f"cannot write {output}: that is a name for Python source")


def add_reading(parser: argparse.ArgumentParser) -> None:
    """`--ignore`, `--header` and `--decimal`, which `reading` reads."""
    parser.add_argument(
        "--ignore", action="append", metavar="COLUMN", help="a column to leave out; may be repeated"
    )
    parser.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether the table's first row names its columns, if that is ambiguous",
    )
    parser.add_argument(
        "--decimal", choices=("point", "comma"), help="the decimal mark, if that is ambiguous"
    )


def reading(args: argparse.Namespace) -> dict[str, Any]:
    """How to read a table, as keywords."""
    return given(args, "ignore", "header", "decimal")


def add_anyway(parser: argparse.ArgumentParser) -> None:
    """`--anyway`."""
    parser.add_argument(
        "--anyway", action="store_true", help="go on even if the data seems not to be the model's"
    )


def add_runner(parser: argparse.ArgumentParser) -> None:
    """`--on`."""
    parser.add_argument(
        "--on",
        metavar="RUNNER",
        help="fast (the default), amaranth, virtual, board, or a serial port",
    )


def add_seed(parser: argparse.ArgumentParser) -> None:
    """`--seed`."""
    parser.add_argument("--seed", type=int, metavar="S", help="any whole number (default: 1995)")


def add_json(parser: argparse.ArgumentParser) -> None:
    """`--json`."""
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def given(args: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The named options that were given, as keywords, so that defaults stay with the API."""
    return {name: value for name in names if (value := getattr(args, name)) is not None}


def print_json(result: object) -> None:
    """Print `result` as strict JSON."""
    print(json.dumps(result, allow_nan=False))
