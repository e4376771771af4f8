"""Compiling a trained model, for a board that is given by name."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from bitneuron.api.designs import DesignLike, load_design, parsed
from bitneuron.boards.board import Board, find_board
from bitneuron.hdl.folded.machine import MIN_PRECISION
from bitneuron.networks.acceptance.ranges import Ranges
from bitneuron.networks.backends.network import Network
from bitneuron.networks.board_fit import BoardFit, require_memory
from bitneuron.networks.calibration import LENGTHS, Calibration, calibrate
from bitneuron.networks.compiler import build_network, prepare
from bitneuron.networks.data.samples import Data, Label
from bitneuron.networks.readers.model import read_model
from bitneuron.networks.stored import load_network, save_network
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.errors import BitneuronError, require_choice, require_whole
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
    arithmetic: str | None = None,
    like: Network | PathLike | None = None,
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

    A folded network's `arithmetic` is "streams", or "binary", where `bits` is a word length.
    `parameters` fix those of its machine, such as `lanes`. With `like`, an earlier network whose
    weights are loaded, a retrained model gets the same gateware, and so needs no new build.

    With `neuron`, the network is built from random streams and that activation: a built-in one by
    name, or your own block. `parameters` are the block's, and `encoding`, `source`, `adder`,
    `precision` and `bias_inputs`.
    """
    if neuron is None and architecture == "stochastic":
        raise BitneuronError("that needs a stochastic neuron: name one with --neuron")
    if neuron is not None and architecture not in (None, "stochastic"):
        raise BitneuronError(f"the {architecture} architecture takes no --neuron")
    choice = None if neuron is None else _neuron_choice(neuron, parameters or {})
    folding = _folding(arithmetic, like, {} if choice else parameters or {}, bits)
    if folding and (choice or architecture not in (None, "folded")):
        raise BitneuronError(
            "--arithmetic binary, --like and a machine's parameters are for a folded network, "
            f"and not for a {'stochastic' if choice else architecture} one"
        )
    chosen = None if board is None else find_board(board)
    bits = None if bits is None else require_whole("bits", bits)
    require_writable(
        output, inputs=[model, data, like, *(choice.own.files if choice and choice.own else ())]
    )
    if isinstance(model, str | os.PathLike):
        from bitneuron.networks.readers.onnx_file import side_files

        require_writable(output, inputs=side_files(model))
    found, samples = read_model(model, DataSource(data, **reading), label)
    if chosen and not choice:
        require_memory(found.graph, chosen, min(bits or MIN_PRECISION, MIN_PRECISION))
    job = prepare(
        found,
        samples,
        classes=classes,
        ranges=ranges,
        anyway=anyway,
        board=chosen,
        bits=bits,
        progress=progress,
        **folding,
    )
    if choice:
        from bitneuron.networks.backends.stochastic.compiler import compile_stochastic

        network: Network = compile_stochastic(job, choice)
    else:
        network = build_network(job, "folded" if folding else architecture)
    lengths = LENGTHS if bits is None else [bits]
    calibration = calibrate(network, job.criteria, samples, lengths, seed=seed, progress=progress)
    fits = BoardFit.of(calibration.network, chosen)
    if chosen and fits[0].shortage:
        raise BitneuronError(
            f"the network does not fit {chosen.name}: with "
            f"{calibration.network.precision} it would take {fits[0].shortage}"
        )
    if output is not None:
        save_network(calibration.network, output)
    calibration = replace(calibration, doubt=job.warning, fits=fits)
    shown_board = (calibration.fitting or fits)[0].board
    if other := network.in_other_arithmetic(shown_board):
        return replace(calibration, alternative=(other, BoardFit.of(other, shown_board)[0]))
    return calibration


def _folding(
    arithmetic: str | None,
    like: Network | PathLike | None,
    parameters: Mapping[str, Any],
    bits: int | None,
) -> dict[str, Any]:
    """The fields of a `CompileJob` for these options, if only a folded network can meet them."""
    if arithmetic in (None, "streams") and like is None and not parameters:
        return {}
    from bitneuron.networks.backends.folded.arithmetic import ARITHMETICS
    from bitneuron.networks.backends.folded.network import PARAMETERS, FoldedNetwork

    if unknown := parameters.keys() - PARAMETERS.keys():
        raise BitneuronError(
            f"without --neuron, the parameters are {', '.join(PARAMETERS)}, not {min(unknown)!r}"
        )
    values = {
        name: parsed(name, value, PARAMETERS[name]) if isinstance(value, str) else value
        for name, value in parameters.items()
    }
    require_choice("arithmetic", arithmetic or "streams", ARITHMETICS)
    if like is None:
        return {"arithmetic": arithmetic or "streams", "parameters": values}

    earlier = like if isinstance(like, Network) else load_network(like)
    if not isinstance(earlier, FoldedNetwork):
        raise BitneuronError(f"--like needs a folded network, and {earlier.title} is not one")
    earlier = earlier.with_parameters(**values)
    if earlier.weight_memory == "rom":
        raise BitneuronError(
            f"the weights of {earlier.title} are part of its bitstream: to load them instead, "
            "add --set weight_memory=ram, both here and where it is built"
        )
    if arithmetic not in (None, earlier.arithmetic) or bits not in (None, earlier.bits):
        raise BitneuronError(f"--like keeps the arithmetic of {earlier.title}: {earlier.precision}")
    return {"arithmetic": earlier.arithmetic, "like": earlier}


def _neuron_choice(neuron: DesignLike, parameters: Mapping[str, Any]) -> NeuronChoice:
    from bitneuron.networks.backends.stochastic import options
    from bitneuron.networks.backends.stochastic.neurons import BUILT_IN

    if isinstance(neuron, str) and neuron in BUILT_IN:
        return options.built_in_neuron(neuron, parameters)
    ours = {key: value for key, value in parameters.items() if key in options.OPTIONS}
    design = load_design(neuron, **{k: v for k, v in parameters.items() if k not in ours})
    return options.own_neuron(design, ours)
