"""Options that several commands share."""

import argparse
import json
from collections.abc import Callable, Collection
from typing import TYPE_CHECKING, Any, TypeVar

from bitneuron.api.designs import BUILT_IN, load_design, parsed
from bitneuron.cli.bars import progress_bar
from bitneuron.support.defaults import DEFAULT_FOLDER, DEFAULT_RUNNER, DEFAULT_SEED, RUN_BITS
from bitneuron.support.errors import BitneuronError, require_choice
from bitneuron.support.files import require_writable, write_atomic

if TYPE_CHECKING:
    from bitneuron.designs.design import Design
    from bitneuron.support.tables import DataSource

Returned = TypeVar("Returned")
READING = "--ignore", "--header", "--decimal"
DATA_KEYS = "data", "ignore", "header", "decimal"
"""The arguments that `data_source` reads."""
_TABLES = "csv", "markdown", "latex"
_OUTPUTS = *_TABLES, "plot", "vcd", "output"
_SHARED: dict[str, dict[str, Any]] = {
    "--ignore": {
        "action": "append",
        "metavar": "COLUMN",
        "help": "a column to leave out; may be repeated",
    },
    "--header": {
        "action": argparse.BooleanOptionalAction,
        "help": "whether the table's first row names its columns, if that is ambiguous",
    },
    "--decimal": {"choices": ("point", "comma"), "help": "the decimal mark, if that is ambiguous"},
    "--data": {"help": "rows of inputs (default: random ones)"},
    "--anyway": {
        "action": "store_true",
        "help": "go on even if the data seems not to be the model's",
    },
    "--on": {
        "metavar": "RUNNER",
        "help": f"fast, amaranth, virtual, board, or a serial port (default: {DEFAULT_RUNNER})",
    },
    "--seed": {"type": int, "metavar": "S", "help": f"any whole number (default: {DEFAULT_SEED})"},
    "--out": {"metavar": "DIR", "help": f"where to write (default: {DEFAULT_FOLDER})"},
    "--json": {"action": "store_true", "help": "print the result as JSON"},
}


def parameter(text: str) -> tuple[str, str]:
    """The two sides of `KEY=VALUE`."""
    name, equals, value = text.partition("=")
    if not equals:
        raise argparse.ArgumentTypeError(f"expected KEY=VALUE, not {text!r}")
    return name.replace("-", "_"), value


def comma_list(kind: Callable[[str], float], example: str) -> Callable[[str], list[float]]:
    """The `type` of an option that takes numbers with commas between them."""

    def parse(text: str) -> list[float]:
        try:
            return [kind(part) for part in text.split(",")]
        except ValueError:
            raise argparse.ArgumentTypeError(f"expected {example}, not {text!r}") from None

    return parse


def add_parameters(parser: argparse.ArgumentParser, meaning: str) -> None:
    """`--set`, which gathers pairs of text in `args.set`."""
    parser.add_argument(
        "--set", type=parameter, action="append", default=[], metavar="KEY=VALUE", help=meaning
    )


def parameters(args: argparse.Namespace, **examples: object) -> dict[str, Any]:
    """The `--set` options as keywords, each of the type of its namesake in `examples`."""
    for name, _ in args.set:
        require_choice("parameter", name, examples)
    return {name: parsed(name, text, examples[name]) for name, text in args.set}


def add_design(parser: argparse.ArgumentParser, *, several: bool = False) -> None:
    """`DESIGN`, `--set`, `--upset-every` and `--harden`, which `design` reads."""
    parser.add_argument(
        "design",
        metavar="DESIGN",
        nargs="+" if several else None,
        help=f"{', '.join(BUILT_IN)}; a file from compile, train or shape; file.py:Name; "
        "file.v:module; or file.toml",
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
    parser.add_argument(
        "--harden",
        action="append",
        default=[],
        metavar="PATTERN",
        help="build these registers in triplicate, with voters, such as 'block.*'",
    )


def design(args: argparse.Namespace) -> Design:
    """The design that the arguments name, refused if an output would replace its source."""
    with progress_bar("loading the design"):
        found = load_design(args.design, **dict(args.set))
    require_writable(*map(vars(args).get, _OUTPUTS), inputs=found.files)
    return load_design(found, harden=args.harden)


def data_source(args: argparse.Namespace) -> DataSource:
    """The table that the arguments name, with their options for reading it."""
    from bitneuron.support.tables import DataSource

    reading = {key: x for key in DATA_KEYS[1:] if (x := getattr(args, key)) is not None}
    return DataSource(args.data, **reading)


def require_outputs(args: argparse.Namespace, *more: str) -> None:
    """Refuse outputs that cannot be written, or that would replace the design or the data."""
    outputs = [*map(vars(args).get, _OUTPUTS), *more]
    named = [args.design] if isinstance(args.design, str) else args.design
    own = [x for x in (*named, *(getattr(args, "baseline", None) or ())) if x not in BUILT_IN]
    files = (name.rpartition(":")[0] or None for name in own)
    require_writable(*outputs, inputs=[*own, *files, *map(vars(args).get, ("data", "stimulus"))])
    for output in filter(None, outputs):
        # Any Python file might be one that the user's design imports.
        if output.endswith(".py"):
            raise BitneuronError(f"cannot write {output}: that is a name for Python source")
    if getattr(args, "plot", None):
        from bitneuron.sim.plot import plot_format

        plot_format(args.plot)


def add_bits(
    parser: argparse.ArgumentParser, default: object = f"a network's own, or else {RUN_BITS}"
) -> None:
    """`--bits`."""
    meaning = f"the stream length (default: {default})"
    parser.add_argument("--bits", type=int, metavar="N", help=meaning)


def add(parser: argparse.ArgumentParser, *flags: str) -> None:
    """Options that mean the same in every command."""
    for flag in flags:
        parser.add_argument(flag, **_SHARED[flag])


def keywords(args: argparse.Namespace, *but: str) -> dict[str, Any]:
    """The options that were given, under their names in the API, which keeps the defaults.

    Those that the command acts on itself are left out: the usual ones, and any in `but`.
    """
    own = {"run", "design", "set", "harden", "json", "plot", *_TABLES, *but}
    return {name: x for name, x in vars(args).items() if name not in own and x is not None}


def call[Returned](
    job: Callable[..., Returned],
    args: argparse.Namespace,
    *arguments: Any,
    but: Collection[str] = (),
    **more: Any,
) -> Returned:
    """Call a function of the API with the `keywords` of `args` and `more`, under a progress bar."""
    with progress_bar() as progress:
        return job(*arguments, **keywords(args, *but) | more, progress=progress)


def print_json(result: object) -> None:
    """Print `result` as strict JSON, which has null for NaN and infinity."""
    try:
        print(json.dumps(result, allow_nan=False))
    except ValueError:
        print(json.dumps(json.loads(json.dumps(result), parse_constant=lambda _: None)))


def show(result: Any, args: argparse.Namespace) -> None:
    """Print `result`. `--json`, `--csv` and the like take its methods `as_json` and `as_csv`."""
    for kind in filter(vars(args).get, _TABLES):
        write_atomic(getattr(args, kind), getattr(result, f"as_{kind}")())
    if args.json:
        print_json(result.as_json())
    else:
        print(result)
