"""Stored designs: JSON objects that name their `format` and its `version`."""

import json
from collections.abc import Mapping
from typing import Any

from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike, read_bytes, write_atomic

MAX_DOCUMENT_BYTES = 64 << 20


def write_document(path: PathLike, kind: str, version: int, body: Mapping[str, Any]) -> None:
    """Store `body`, one key to a line."""
    items = {"format": kind, "version": version, **body}.items()
    lines = (f" {json.dumps(key)}: {json.dumps(value, allow_nan=False)}" for key, value in items)
    write_atomic(path, "{\n" + ",\n".join(lines) + "\n}\n")


def read_document(path: PathLike) -> dict[str, Any]:
    """A stored document of any format."""
    try:
        document = json.loads(read_bytes(path, limit=MAX_DOCUMENT_BYTES))
    except ValueError, RecursionError:
        document = None
    if not isinstance(document, dict) or not isinstance(document.get("format"), str):
        raise BitneuronError(
            f"{path} is damaged, or was not written by compile, train or shape"
            + ": compile it first" * str(path).lower().endswith(".onnx")
        )
    return document


def require_version(path: PathLike, document: Mapping[str, Any], version: int) -> None:
    """Refuse a document from a later release."""
    if document.get("version") not in range(1, version + 1):
        raise BitneuronError(
            f"{path} has format version {document.get('version')!r}, "
            f"and this bitneuron reads up to version {version}: upgrade it"
        )
