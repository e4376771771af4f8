"""Compiling a trained model, for a board that is given by name."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from bitneuron.api.designs import DesignLike, load_design
from bitneuron.boards.board import Board, find_board
from bitneuron.networks.acceptance.ranges import Ranges
from bitneuron.networks.backends.network import Network
from bitneuron.networks.board_fit import BoardFit
from bitneuron.networks.calibration import LENGTHS, Calibration, calibrate
from bitneuron.networks.compiler import build_network, prepare
from bitneuron.networks.data.samples import Data, Label
from bitneuron.networks.readers.model import read_model
from bitneuron.networks.stored import save_network
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.errors import BitneuronError, require_whole
from bitneuron.support.files import PathLike, require_writable
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.tables import DataSource, Reading

if TYPE_CHECKING:
    from bitneuron.networks.backends.stochastic.options import NeuronChoice


# A model may overflow or be undefined on some rows, and each step refuses that in its own words.
@np.errstate(all="ignore")
def compile_network(
    model: Any,
    data: Data,
    label: Label = None,
    *,
    output: PathLike | None = None,
    board: Board | str | None = None,
    architecture: str | None = None,
    neuron: DesignLike | None = None,
    parameters: Mapping[str, Any] | None = None,
    bits: int | None = None,
    classes: Sequence[object] | None = None,
    ranges: Ranges | None = None,
    anyway: bool = False,
    seed: int = DEFAULT_SEED,
    progress: Progress = quiet,
    **reading: Unpack[Reading],
) -> Calibration:
    """Turn a trained model into a network, and store it in `output` if that is given.

    `model` is an ONNX file or `ModelProto`, a scikit-learn estimator or `Pipeline`, or a list
    of (weights, biases) with a row of weights per input. `data`, a CSV file, a data frame or an
    array, sets every scale. `label` is the name of its column of classes, or those classes.
    `classes` names the outputs, and `ranges` maps features to their (low, high). Data that seems
    not to be the model's is refused, unless `anyway`. `reading` is `ignore`, `header` or `decimal`.

    Unless the model, the labels or `classes` show that it is a classifier, it gives values.
    The result's `network` has the shortest streams that meet the acceptance criteria. If none
    does, or if `bits` is given and does not, its `warning` says so.

    `architecture` is "rate", which is unrolled, or "folded". Unless it is given, a model of dense
    layers is unrolled if that is small enough to route and fits `board`, or any board if none is
    named. A folded network is sized for `board`. A network that cannot fit `board` is refused.

    With `neuron`, the network is built from random streams and that activation: a built-in one by
    name, or your own block. `parameters` are the block's, and `encoding`, `source`, `adder`,
    `precision` and `bias_inputs`.
    """
    if neuron is None and (parameters or architecture == "stochastic"):
        raise BitneuronError("that needs a stochastic neuron: name one with --neuron")
    if neuron is not None and architecture not in (None, "stochastic"):
        raise BitneuronError(f"the {architecture} architecture takes no --neuron")
    choice = None if neuron is None else _neuron_choice(neuron, parameters or {})
    chosen = None if board is None else find_board(board)
    bits = None if bits is None else require_whole("bits", bits)
    require_writable(
        output, inputs=[model, data, *(choice.own.files if choice and choice.own else ())]
    )
    if isinstance(model, str | os.PathLike):
        from bitneuron.networks.readers.onnx_file import side_files

        require_writable(output, inputs=side_files(model))
    found, samples = read_model(model, DataSource(data, **reading), label)
    job = prepare(
        found,
        samples,
        classes=classes,
        ranges=ranges,
        anyway=anyway,
        board=chosen,
        bits=bits,
        progress=progress,
    )
    if choice:
        from bitneuron.networks.backends.stochastic.compiler import compile_stochastic

        network: Network = compile_stochastic(job, choice)
    else:
        network = build_network(job, architecture)
    lengths = LENGTHS if bits is None else [bits]
    calibration = calibrate(network, job.criteria, samples, lengths, seed=seed, progress=progress)
    fits = BoardFit.of(calibration.network, chosen)
    if chosen and fits[0].shortage:
        raise BitneuronError(
            f"the network does not fit {chosen.name}: with streams of "
            f"{calibration.network.bits:,} bits it would take {fits[0].shortage}"
        )
    if output is not None:
        save_network(calibration.network, output)
    return replace(calibration, doubt=job.warning, fits=fits)


def _neuron_choice(neuron: DesignLike, parameters: Mapping[str, Any]) -> NeuronChoice:
    from bitneuron.networks.backends.stochastic import options
    from bitneuron.networks.backends.stochastic.neurons import BUILT_IN

    if isinstance(neuron, str) and neuron in BUILT_IN:
        return options.built_in_neuron(neuron, parameters)
    ours = {key: value for key, value in parameters.items() if key in options.OPTIONS}
    design = load_design(neuron, **{k: v for k, v in parameters.items() if k not in ours})
    return options.own_neuron(design, ours)
