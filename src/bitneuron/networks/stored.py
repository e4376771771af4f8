"""The NET file, which docs/reference/formats.md describes."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import msgspec

from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.networks.backends import BACKENDS
from bitneuron.networks.backends.network import Network, Scale
from bitneuron.networks.data.encoding import Encoding
from bitneuron.networks.data.features import MAX_NEURONS, Features
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Dense
from bitneuron.support.documents import read_document, require_version, write_document
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike
from bitneuron.support.schema import checking, from_fields, require, to_fields
from bitneuron.support.text import shown

NETWORK_FORMAT = "bitneuron-network"
NETWORK_VERSION = 4


class _Shared(msgspec.Struct):
    """The fields of every architecture, each under the name that it has in `Network`."""

    architecture: str
    bits: Annotated[int, msgspec.Meta(ge=1, lt=2**LENGTH_WIDTH)]
    labels: Annotated[tuple[str, ...], msgspec.Meta(max_length=MAX_NEURONS)]
    features: Features
    scale: Scale | None = None
    label_column: str | None = None
    encoding: Encoding | None = None
    row_shape: Annotated[tuple[int, ...], msgspec.Meta(max_length=8)] = ()

    def __post_init__(self) -> None:
        require(len(set(self.labels)) == len(self.labels), "labels", "distinct")
        outputs = len(self.scale.gains) if self.scale else len(self.labels)
        require(outputs > 0 and len(self.labels) in (0, outputs), "labels", "one for each output")
        made = self.encoding.features if self.encoding else self.features
        require(len(made) == len(self.features), "encoding.features", "as many as the features")


def save_network(network: Network, path: PathLike) -> None:
    """Write a network as one JSON file."""
    shared = _Shared(*(getattr(network, name) for name in _Shared.__struct_fields__))
    write_document(
        path, NETWORK_FORMAT, NETWORK_VERSION, to_fields(shared) | to_fields(network.stored())
    )


def load_network(path: PathLike) -> Network:
    """Read a file that `save_network` wrote."""
    document = read_document(path)
    if document["format"] != NETWORK_FORMAT:
        raise BitneuronError(f"{path} is not a network: its format is {shown(document['format'])}")
    return from_document(Path(path), document)


def from_document(path: Path, document: Mapping[str, Any]) -> Network:
    """The network in a document of any version, with every field checked."""
    require_version(path, document, NETWORK_VERSION)
    with checking(path):
        version = document["version"]
        if version == 1:
            document = _from_version_1(document)
        if version <= 2:
            document = _from_version_2(document)
        if version <= 3:
            document = _from_version_3(document)
        shared = msgspec.structs.asdict(from_fields(document, _Shared))
        if (architecture := shared.pop("architecture")) not in BACKENDS:
            raise BitneuronError(f"{path} has the unknown architecture {shown(architecture)}")
        kind = BACKENDS[architecture].network_class()
        network = kind.from_stored(from_fields(document, kind.Stored), **shared, stem=path.stem)
    return network.refitted() if version <= 3 else network


class _RateVersion1(msgspec.Struct):
    model: Annotated[list[Dense], msgspec.Meta(min_length=1)]


def _from_version_1(document: Mapping[str, Any]) -> Mapping[str, Any]:
    """Version 1 holds a rate network's float model as a list of dense layers."""
    if document.get("architecture") != "rate":
        return document
    layers = from_fields(document, _RateVersion1).model
    require(layers[0].weights.ndim == 2, "model[0].weights", "a row for each input")
    return {**document, "model": to_fields(Graph.perceptron(layers))}


def _from_version_2(document: Mapping[str, Any]) -> Mapping[str, Any]:
    """Version 2 has other names for some fields, and does not say which saturation is an error."""
    document = dict(document)
    document["scale"] = _renamed(document.get("scale"), ending="activation")
    if "layers" in document:
        document["layers"] = _renamed(document["layers"], rooms="limits", debts="offsets")
    if isinstance(folded := _renamed(document.pop("stages", None), stages="layers"), dict):
        folded["layers"] = _renamed(folded.get("layers"), gains="shifts")
        for layer in folded["layers"] if isinstance(folded["layers"], list) else ():
            if isinstance(layer, dict):
                layer |= {"flags_underflow": False, "flags_overflow": layer.get("table") is None}
        document["quantised"] = folded
    return document


def _from_version_3(document: Mapping[str, Any]) -> Mapping[str, Any]:
    """A folded network of version 3 has streams, its weights in ROM, and shifts for its scales."""
    match document:
        case {"quantised": {"layers": list(layers)}}:
            for layer in layers:
                match layer:
                    case {"shifts": list(shifts)}:
                        layer |= {"arithmetic": "streams", "quarters": [0] * len(shifts)}
            machine = {"dsps": 0, "weight_memory": "rom", "activation_memory": "ram"}
            return {**document, **machine}
    return document


def _renamed(value: Any, **new_names: str) -> Any:
    """An object, or a list of them, with keys renamed. Anything else is left to the schema."""
    if isinstance(value, list):
        return [_renamed(each, **new_names) for each in value]
    if isinstance(value, dict):
        return {new_names.get(key, key): field for key, field in value.items()}
    return value
