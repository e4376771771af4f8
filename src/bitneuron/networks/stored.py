"""The NET file, which docs/formats.md describes."""

from collections.abc import Mapping
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.networks.backends.network import Network
from bitneuron.networks.data.features import Features
from bitneuron.networks.graph.model import MAX_CLASSES
from bitneuron.support.documents import read_document, require_version, write_document
from bitneuron.support.errors import BitneuronError
from bitneuron.support.fields import Fields
from bitneuron.support.files import PathLike
from bitneuron.support.text import shown

FORMAT = "bitneuron-network"
VERSION = 1
ARCHITECTURES = {
    "rate": "bitneuron.networks.backends.rate:RateNetwork",
    "counter": "bitneuron.networks.backends.counter:CounterNetwork",
}
"""The subclass of `Network` for each value of the field `architecture`."""


def save_network(network: Network, path: PathLike) -> None:
    """Write a network as one JSON file."""
    shared = {
        "architecture": network.architecture,
        "bits": network.bits,
        "labels": network.labels,
        "label_column": network.label_column,
        "features": network.features.body(),
    }
    write_document(path, FORMAT, VERSION, shared | network.body())


def load_network(path: PathLike) -> Network:
    """Read a file that `save_network` wrote."""
    document = read_document(path)
    if document["format"] != FORMAT:
        raise BitneuronError(f"{path} is not a network: its format is {shown(document['format'])}")
    return from_document(Path(path), document)


def from_document(path: Path, document: Mapping[str, Any]) -> Network:
    """The network in a document, with every field checked."""
    require_version(path, document, VERSION)
    fields = Fields(str(path), document)
    if (architecture := fields.text("architecture")) not in ARCHITECTURES:
        raise BitneuronError(f"{path} has the unknown architecture {shown(architecture)}")
    if not 2 <= len(labels := fields.names("labels")) <= MAX_CLASSES:
        raise fields.damaged("labels", f"from 2 to {MAX_CLASSES:,} names")
    return resolve_name(ARCHITECTURES[architecture]).from_fields(
        fields,
        features=Features.from_fields(fields.part("features")),
        labels=labels,
        bits=fields.integer("bits", 1, 2**LENGTH_WIDTH - 1),
        label_column=None if fields.get("label_column") is None else fields.text("label_column"),
        stem=path.stem,
    )
