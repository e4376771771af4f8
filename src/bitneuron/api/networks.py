"""Compiling and using networks, with runners by name."""

import os
from dataclasses import replace
from typing import Any

from bitneuron.api.runners import open_runner
from bitneuron.networks.backends.network import Network
from bitneuron.networks.calibration import Calibration, choose_length
from bitneuron.networks.classify import Classification, run_network, samples_for
from bitneuron.networks.compiler import doubt, rate_network, read_model
from bitneuron.networks.data.samples import Data, Label
from bitneuron.networks.stored import load_network, save_network
from bitneuron.sim.experiments.sweep import DEFAULT_SEED
from bitneuron.support.files import PathLike, require_writable
from bitneuron.support.progress import Progress, quiet


def compile_network(
    model: Any,
    data: Data,
    label: Label = None,
    *,
    output: PathLike | None = None,
    seed: int = DEFAULT_SEED,
    progress: Progress = quiet,
) -> Calibration:
    """Turn a trained ReLU classifier into a network, and store it in `output` if that is given.

    `model` is an ONNX file or `ModelProto`, a scikit-learn `MLPClassifier` or `Pipeline`, or a list
    of (weights, biases) with a row of weights per input. `data`, a CSV file, a data frame or an
    array, sets every scale. `label` is the name of its column of classes, or those classes.
    The result's `network` has the shortest stream length that keeps the model's answers. If none
    does, its `warning` says so.
    """
    require_writable(output, inputs=[model, data])
    if isinstance(model, str | os.PathLike):
        from bitneuron.networks.readers.onnx_model import side_files

        require_writable(output, inputs=side_files(model))
    found, samples = read_model(model, data, label)
    network = rate_network(found, samples)
    calibration = choose_length(network, samples, open_runner, seed=seed, progress=progress)
    if output is not None:
        save_network(calibration.network, output)
    return replace(calibration, doubt=doubt(network, samples))


def classify(
    network: Network | PathLike,
    data: Data,
    label: Label = None,
    *,
    bits: int | None = None,
    seed: int = DEFAULT_SEED,
    on: str = "fast",
    progress: Progress = quiet,
) -> Classification:
    """Run each row of `data` through a network's RTL on the runner `on`.

    `bits` is the stream length, the network's own unless given. With `label`, the name of the
    column of true classes or those classes, the result has accuracies.
    """
    found = network if isinstance(network, Network) else load_network(network)
    samples = samples_for(found, data, label)
    with open_runner(found.rig(), on, title=found.full_title) as runner:
        return run_network(found, runner, samples, bits=bits, seed=seed, progress=progress)
