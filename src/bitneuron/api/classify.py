"""Classifying rows with a network, on a runner that is given by name."""

from concurrent.futures import Executor
from dataclasses import replace
from itertools import chain
from typing import Any, Unpack

from bitneuron.api.designs import load_design
from bitneuron.api.runners import open_runner
from bitneuron.networks.acceptance import checks
from bitneuron.networks.backends.network import Network
from bitneuron.networks.classify import ROWS_AT_ONCE, Classification, batches_for, run_network
from bitneuron.networks.data.samples import Data, Label
from bitneuron.networks.executor_runner import JOBS_AT_ONCE, ROWS_PER_JOB, ExecutorRunner
from bitneuron.networks.study import StudyRunner
from bitneuron.sim.runners.runner import Runner
from bitneuron.support.defaults import DEFAULT_RUNNER, DEFAULT_SEED
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.tables import DataSource, Reading


def classify(
    network: Network | PathLike,
    data: Data,
    label: Label = None,
    *,
    bits: int | None = None,
    seed: int = DEFAULT_SEED,
    seeds: int = 1,
    upset_every: int | None = None,
    on: str = DEFAULT_RUNNER,
    anyway: bool = False,
    executor: Executor | None = None,
    progress: Progress = quiet,
    **reading: Unpack[Reading],
) -> Classification:
    """Run each row of `data` through a network's RTL on the runner `on`.

    `bits` is the stream length, the network's own unless given. With `label`, the name of the
    column of true classes or those classes, the result has accuracies. Data that is far out of
    range or has other labels is refused, unless `anyway`. So are classes that a saturated hidden
    layer has made wrong. With `upset_every`, every neuron's state is overwritten at random once in
    so many bits. The rows are shared out on `executor`, if there is one, with the same results.

    For a network of stochastic neurons, the result's `study` has the accuracy at each shorter power
    of two, with intervals over `seeds` seeds, and the error that each layer adds.
    """
    if executor and on != "fast":
        raise BitneuronError(f"an executor shares out the fast simulator's work, not that of {on}")
    upsets: dict[str, Any] = {} if upset_every is None else {"upset_every": upset_every}
    found = load_design(network, **upsets).classifier()
    batches = batches_for(found, DataSource(data, **reading), label)
    first = next(batches)  # A bad table is refused before a port is opened.
    if seeds != 1 and not found.is_random:
        raise BitneuronError(f"{found.title} has no random streams to try with several seeds")
    bits = found.bits if bits is None else bits
    if executor:
        runner: Runner = ExecutorRunner(found, executor)
        rows_at_once = JOBS_AT_ONCE * ROWS_PER_JOB
    else:
        runner = open_runner(found.rig(), on, title=found.full_title)
        rows_at_once = ROWS_AT_ONCE
    with runner:
        studied = None
        if found.is_random:
            studied = StudyRunner(runner, bits=bits, seed=seed, seeds=seeds)
        result = run_network(
            found,
            studied or runner,
            chain([first], batches),
            bits=bits,
            seed=seed,
            rows_at_once=rows_at_once,
            progress=progress,
        )
    if studied:
        errors = found.layer_errors(first.rows, bits, seed, progress, runner)
        result = replace(result, study=studied.study(result.expected, result.truth, errors))
    checks.raise_unless_forced(result.doubt, anyway=anyway)
    return result
