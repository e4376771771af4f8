"""Finds a design by its name or its file. Each kind's module is imported only when needed."""

from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from bitneuron.support.documents import read_document
from bitneuron.support.errors import BitneuronError, ParameterError, require_choice, whole_number
from bitneuron.support.files import PathLike

if TYPE_CHECKING:
    from bitneuron.sim.designs.design import Design
    from bitneuron.sim.designs.stream import StreamDesign

BUILT_IN = {
    "neuron": "bitneuron.sim.designs.neuron:Neuron",
    "rerandomiser": "bitneuron.sim.designs.rerandomiser:Rerandomiser",
    "relu-mux": "bitneuron.sim.designs.relu:ReluMux",
    "relu-apc": "bitneuron.sim.designs.relu:ReluApc",
    "relu-accumulator": "bitneuron.sim.designs.relu:ReluAccumulator",
    "relu-feedback": "bitneuron.sim.designs.relu:ReluFeedback",
    "tanh": "bitneuron.sim.designs.fsm:Tanh",
    "tanh-apc": "bitneuron.sim.designs.fsm:TanhApc",
    "exp": "bitneuron.sim.designs.fsm:Exp",
    "abs": "bitneuron.sim.designs.fsm:Abs",
    "and": "bitneuron.sim.designs.arithmetic:And",
    "xnor": "bitneuron.sim.designs.arithmetic:Xnor",
    "mux": "bitneuron.sim.designs.arithmetic:Mux",
    "apc": "bitneuron.sim.designs.arithmetic:Apc",
}

STORED = {
    "bitneuron-network": "bitneuron.networks.stored:from_document",
    "bitneuron-shape": "bitneuron.sim.designs.shaped:from_document",
}
"""For each stored format, the function of its path and its document that makes the design."""


def load_design(design: "Design | PathLike", /, **parameters: Any) -> "Design":
    """A built-in design by name, a stored one by path, or `file.py:Name`, with `parameters`."""
    from bitneuron.sim.designs.design import Design

    found = design if isinstance(design, Design) else _find(str(design))
    known = found.parameters
    for name, value in parameters.items():
        if name not in known:
            choices = f"its parameters are {', '.join(known)}" if known else "it has none"
            raise ParameterError(f"{found.title} has no parameter {name!r}: {choices}")
        if isinstance(value, str):
            parameters[name] = _parsed(name, value, known[name])
    return found.with_parameters(**parameters) if parameters else found


def load_stream_design(design: "Design | PathLike", /, **parameters: Any) -> "StreamDesign":
    """`load_design`, refused unless the design can be swept."""
    from bitneuron.sim.designs.stream import StreamDesign

    if not isinstance(found := load_design(design, **parameters), StreamDesign):
        raise BitneuronError(f"{found.title} has no curve to sweep: use run or classify")
    return found


def _parsed(name: str, text: str, like: object) -> object:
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
                return float(text)
            raise ParameterError(f"{name} must be a number, not {text!r}")
    return whole_number(name, text)


def _find(name: str) -> "Design":
    if name in BUILT_IN:
        return resolve_name(BUILT_IN[name])()
    if name.endswith(".py") or name.rpartition(":")[0].endswith(".py"):
        return resolve_name("bitneuron.sim.designs.own:from_file")(name)
    if not Path(name).is_file():
        raise BitneuronError(
            f"unknown design {name!r}: choose from {', '.join(BUILT_IN)}, "
            "or give a stored design's path or file.py:Name"
        )
    document = read_document(name)
    if document["format"] not in STORED:
        raise BitneuronError(f"{name} has the unknown format {document['format']!r}")
    return resolve_name(STORED[document["format"]])(Path(name), document)
