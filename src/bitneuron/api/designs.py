"""Finds a design by its name or its file. Each kind's module is imported only when needed."""

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any

from bitneuron.support.documents import read_document
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike

if TYPE_CHECKING:
    from bitneuron.sim.designs.design import Design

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
    return found.with_parameters(**parameters) if parameters else found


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
