"""Chooses the reader for a model. Each is imported only when needed."""

import os
from dataclasses import replace
from typing import Any

from bitneuron.networks.data.samples import Data, Label, Samples, read_samples
from bitneuron.networks.graph.functions import SIGMOID
from bitneuron.networks.graph.model import Model
from bitneuron.networks.graph.quantisers import without_rounding
from bitneuron.networks.readers.arrays import read_arrays


def read_model(source: Any, data: Data, label: Label = None) -> tuple[Model, Samples]:
    """An ONNX file or `ModelProto`, a scikit-learn model, or a list of (weights, biases).

    With it come the rows of `data` that it takes, on which the reading has been checked.
    """
    model, samples = _read(source, data, label)
    graph = without_rounding(model.graph, samples.rows)
    model = replace(model, graph=graph, encoding=samples.encoding or model.encoding)
    if model.classifier is None and model.graph.split_last_activation()[1] == SIGMOID:
        # One sigmoid is the chance of a class, unless it was fitted to values between 0 and 1.
        one_class = model.graph.outputs == 1 and not any(map(_is_fraction, samples.labels or ()))
        model = replace(model, classifier=one_class)
    return model.on_logits() if model.classifier else model, samples


def _read(source: Any, data: Data, label: Label) -> tuple[Model, Samples]:
    if isinstance(source, str | os.PathLike) or hasattr(source, "graph"):
        from bitneuron.networks.readers.onnx_model import read_onnx

        return read_onnx(source, data, label)
    if hasattr(source, "get_params"):
        from bitneuron.networks.readers.sklearn_model import read_sklearn

        return read_sklearn(source, data, label)
    model = read_arrays(source)
    return model, read_samples(data, label, encoding=model.encoding)


def _is_fraction(label: str) -> bool:
    try:
        return 0 < float(label.replace(",", ".")) < 1
    except ValueError:
        return False
