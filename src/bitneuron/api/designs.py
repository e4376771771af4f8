"""Finds a design by its name or its file. Each kind's module is imported only when needed."""

import os
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from bitneuron.support.documents import read_document
from bitneuron.support.errors import BitneuronError, ParameterError, require_choice, whole_number
from bitneuron.support.files import PathLike

if TYPE_CHECKING:
    from amaranth import Elaboratable

    from bitneuron.designs.design import Design
    from bitneuron.designs.stream import StreamDesign

BUILT_IN = {
    "neuron": "bitneuron.designs.neuron:Neuron",
    "rerandomiser": "bitneuron.designs.rerandomiser:Rerandomiser",
    "relu-mux": "bitneuron.designs.relu:ReluMux",
    "relu-apc": "bitneuron.designs.relu:ReluApc",
    "relu-accumulator": "bitneuron.designs.relu:ReluAccumulator",
    "relu-feedback": "bitneuron.designs.relu:ReluFeedback",
    "tanh": "bitneuron.designs.fsm:TanhDesign",
    "tanh-apc": "bitneuron.designs.fsm:TanhApc",
    "exp": "bitneuron.designs.fsm:ExpDesign",
    "abs": "bitneuron.designs.fsm:AbsDesign",
    "and": "bitneuron.designs.arithmetic:And",
    "xnor": "bitneuron.designs.arithmetic:Xnor",
    "mux": "bitneuron.designs.arithmetic:Mux",
    "apc": "bitneuron.designs.arithmetic:Apc",
}

STORED = {
    "bitneuron-network": "bitneuron.networks.stored:from_document",
    "bitneuron-shape": "bitneuron.designs.shaped:from_document",
}
"""For each stored format, the function of its path and its document that makes the design."""


type DesignLike = Design | PathLike | Callable[..., Any] | Elaboratable
"""A design or its name, or what `file.py:Name` could name, or an instance of that."""


def load_design(
    design: DesignLike, /, *, harden: str | Sequence[str] = (), **parameters: Any
) -> Design:
    """Find a design by its name or path, or make one of your object, and set its `parameters`.

    The registers whose names fit a pattern in `harden` are built in triplicate, with voters.
    """
    found = _find(str(design)) if isinstance(design, str | os.PathLike) else _from_object(design)
    known = found.parameters
    for name, value in parameters.items():
        if name not in known:
            choices = f"its parameters are {', '.join(known)}" if known else "it has none"
            raise ParameterError(f"{found.title} has no parameter {name!r}: {choices}")
        if isinstance(value, str):
            like = 0.0 if name == "correlation" and known[name] is None else known[name]
            # A user's own parameter that defaults to 2 may well take 2.5 or 1e-3.
            fractional = re.search(r"\.|\de-", value, re.IGNORECASE)
            if type(like) is int and fractional and name not in found.__dataclass_fields__:
                like = 0.0
            parameters[name] = parsed(name, value, like)
    patterns = (*found.harden, *require_patterns("harden", harden))
    found = found.with_parameters(**parameters) if parameters else found
    return found if patterns == found.harden else replace(found, harden=patterns)


def require_patterns(name: str, given: str | Sequence[str]) -> Sequence[str]:
    """One pattern or several, refused unless they are text."""
    patterns = [given] if isinstance(given, str) else given
    if not isinstance(patterns, Sequence) or not all(isinstance(x, str) for x in patterns):
        raise ParameterError(f"{name} must be a pattern or several, as text, not {given!r}")
    return patterns


def load_stream_design(design: DesignLike, /, **parameters: Any) -> StreamDesign:
    """`load_design`, refused unless the design can be swept."""
    return load_design(design, **parameters).sweepable()


def parsed(name: str, text: str, like: object) -> Any:
    """The value that `text` spells, of the type of `like`, or else a whole number."""
    match like:
        case str():
            return text
        case bool():
            require_choice(f"value of {name}", text.lower(), ("true", "false", "1", "0"))
            return text.lower() in ("true", "1")
        case tuple():
            return tuple(whole_number(f"each of {name}", part) for part in text.split(","))
        case float():
            with suppress(ValueError):
                return float({"independent": 0, "shared": 1}.get(text, text))
            raise ParameterError(f"{name} must be a number, not {text!r}")
    return whole_number(name, text)


def _find(name: str) -> Design:
    if name in BUILT_IN:
        return resolve_name(BUILT_IN[name])()
    if name.endswith(".py") or name.rpartition(":")[0].endswith(".py"):
        return _from_object(_named_in_file(name))
    if found := re.fullmatch(r"(.+\.s?v)(?::([^:]*))?", name, re.DOTALL):
        return resolve_name("bitneuron.designs.own.toml_file:from_verilog")(*found.groups())
    if name.lower().endswith(".toml"):
        return resolve_name("bitneuron.designs.own.toml_file:from_toml")(name)
    if not Path(name).is_file():
        raise BitneuronError(
            f"unknown design {name!r}: choose from {', '.join(BUILT_IN)}, "
            "or give a stored design's path, file.py:Name, file.v:module or file.toml"
        )
    document = read_document(name)
    if document["format"] not in STORED:
        raise BitneuronError(f"{name} has the unknown format {document['format']!r}")
    return resolve_name(STORED[document["format"]])(Path(name), document)


def _from_object(thing: Any) -> Design:
    from bitneuron.designs.design import Design

    if isinstance(thing, Design):
        return thing.refreshed()
    return resolve_name("bitneuron.designs.own:own_design")(thing)


def _named_in_file(spec: str) -> Any:
    """What `file.py:Name` names. The file is run as Python."""
    from amaranth import Elaboratable

    from bitneuron.designs.design import Design
    from bitneuron.support.user_code import defined_at, run_file

    file, _, name = spec.rpartition(":") if not spec.endswith(".py") else (spec, "", "")
    names = run_file(Path(file))
    if callable(thing := names.get(name)) or isinstance(thing, Design | Elaboratable):
        return thing
    found = [key for key, value in names.items() if isinstance(value, Design)] + [
        f"{key} (line {defined_at(value)[1]})"
        for key, value in names.items()
        if isinstance(value, type)
        and issubclass(value, Elaboratable)
        and value.__module__ == names["__name__"]
    ]
    wanted = f"defines no design {name!r}" if name else f"needs a design's name, as {file}:Name"
    raise BitneuronError(f"{file} {wanted}: it has {', '.join(found) or 'none'}")
