"""Compiling and using networks, with runners by name."""

import os
from collections.abc import Sequence
from dataclasses import replace
from itertools import chain
from typing import Any, Unpack

from bitneuron.api.runners import open_runner
from bitneuron.networks import doubts
from bitneuron.networks.backends.network import Network
from bitneuron.networks.calibration import Calibration, at_lengths, choose
from bitneuron.networks.classify import Classification, batches_for, run_network
from bitneuron.networks.compiler import prepare, rate_network
from bitneuron.networks.data.ranges import Ranges
from bitneuron.networks.data.samples import Data, Label
from bitneuron.networks.readers.model import read_model
from bitneuron.networks.stored import load_network, save_network
from bitneuron.sim.experiments.sweep import DEFAULT_SEED
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike, require_writable
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.tables import Reading, Source


def compile_network(
    model: Any,
    data: Data,
    label: Label = None,
    *,
    output: PathLike | None = None,
    classes: Sequence[object] | None = None,
    ranges: Ranges | None = None,
    anyway: bool = False,
    seed: int = DEFAULT_SEED,
    progress: Progress = quiet,
    **reading: Unpack[Reading],
) -> Calibration:
    """Turn a trained model into a network, and store it in `output` if that is given.

    `model` is an ONNX file or `ModelProto`, a scikit-learn `MLPClassifier` or `Pipeline`, or a list
    of (weights, biases) with a row of weights per input. `data`, a CSV file, a data frame or an
    array, sets every scale. `label` is the name of its column of classes, or those classes.
    `classes` names the outputs, and `ranges` maps features to their (low, high). Data that seems
    not to be the model's is refused, unless `anyway`. `reading` is `ignore`, `header` or `decimal`.

    Unless the model, the labels or `classes` show that it is a classifier, it keeps its values.
    The result's `network` has the shortest stream length that keeps the model's answers. If none
    does, its `warning` says so.
    """
    require_writable(output, inputs=[model, data])
    if isinstance(model, str | os.PathLike):
        from bitneuron.networks.readers.onnx_file import side_files

        require_writable(output, inputs=side_files(model))
    found, samples = read_model(model, Source(data, **reading), label)
    job = prepare(found, samples, classes=classes, ranges=ranges, anyway=anyway)
    candidates = at_lengths(rate_network(job))
    calibration = choose(candidates, job.gates, samples, open_runner, seed=seed, progress=progress)
    if output is not None:
        save_network(calibration.network, output)
    return replace(calibration, doubt=job.doubt)


def classify(
    network: Network | PathLike,
    data: Data,
    label: Label = None,
    *,
    bits: int | None = None,
    seed: int = DEFAULT_SEED,
    on: str = "fast",
    anyway: bool = False,
    progress: Progress = quiet,
    **reading: Unpack[Reading],
) -> Classification:
    """Run each row of `data` through a network's RTL on the runner `on`.

    `bits` is the stream length, the network's own unless given. With `label`, the name of the
    column of true classes or those classes, the result has accuracies. Data that is far out of
    range, or has other labels, is refused, unless `anyway`.
    """
    found = network if isinstance(network, Network) else load_network(network)
    if not found.labels:
        raise BitneuronError(
            f"{found.title} gives values, not classes: use run. "
            "If its model is a classifier, compile that with --label or --classes"
        )
    batches = batches_for(found, Source(data, **reading), label)
    batches = chain([next(batches)], batches)  # A bad table is refused before a port is opened.
    with open_runner(found.rig(), on, title=found.full_title) as runner:
        result = run_network(found, runner, batches, bits=bits, seed=seed, progress=progress)
    doubts.settled(result.doubt, anyway=anyway)
    return result
