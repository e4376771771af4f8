"""Three circuits and a network, each measured beside its binary twin."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy import signal
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from bitneuron.boards.board import find_board
from bitneuron.circuits.circuit import circuit
from bitneuron.costs.accuracy import FEWEST_ROWS, Trial
from bitneuron.costs.rows import Row
from bitneuron.costs.search import CostSearch, Pending
from bitneuron.costs.twins import twin_of
from bitneuron.networks.compiler import prepare, rate_network
from bitneuron.networks.readers.model import read_model
from bitneuron.sim.designs.design import Design
from bitneuron.sim.experiments.faults import Campaign, Harm
from bitneuron.sim.experiments.run import typical_rows
from bitneuron.sim.fast.machine import cores
from bitneuron.sim.runners.runner import point_seed
from bitneuron.support.defaults import DEFAULT_BOARD
from bitneuron.support.progress import Progress
from bitneuron.support.tools import SYNTHESISING

RATES = (1e-4, 3e-4, 1e-3, 3e-3)
"""The chances of an upset, for each flip-flop and clock."""
INPUT_WIDTH = 8
MARGIN = 0.005
LADDER = tuple(2**k for k in range(4, 11))
_EXPOSURE, _FEWEST_RUNS, _MOST_RUNS = 1 << 27, 1 << 12, 1 << 16
"""A rate's runs add up to about this many flip-flops times clocks, within these limits."""


def roberts(a: Any, b: Any, c: Any, d: Any) -> Any:
    return (abs(a - d) + abs(b - c)) / 2


def gamma(x: Any) -> Any:
    return x**0.45


def lowpass(x: Any) -> Any:
    return x @ signal.firwin(16, 0.15)


CIRCUITS = (
    (circuit(roberts), 64),
    (circuit(gamma), 256),
    (circuit(lowpass, x=[(-1, 1)] * 16), 256),
)
"""The examples' circuits, with their stream lengths."""


@dataclass(frozen=True)
class Contest:
    """The rows of a design and its twin, and the harm at each of `RATES`.

    That is with upsets in the streams' `core`, in their `whole` rig, and in the `twin`.
    A network has a `float_error`, and its errors are the shares of test images that are wrong.
    """

    streams: Row
    binary: Row
    core: list[Harm]
    whole: list[Harm]
    twin: list[Harm]
    float_error: float | None = None


@dataclass(frozen=True)
class _Entrant:
    """A design at a length. Its twin may err as much, or `MARGIN` more than a `float_error`."""

    design: Design
    bits: int
    trial: Trial
    float_error: float | None = None


def _digits(hidden: int, seed: int) -> _Entrant:
    """The network at the shortest length that is within `MARGIN` of float on the test images."""
    rows, classes = load_digits(return_X_y=True)
    state = point_seed(seed, "digits")
    train, test, known, truth = train_test_split(
        rows, classes, test_size=0.3, random_state=state, stratify=classes
    )
    mlp = MLPClassifier((hidden,), max_iter=300, learning_rate_init=0.003, random_state=state)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        pipeline = make_pipeline(MaxAbsScaler(), mlp).fit(train, known)
    network = rate_network(prepare(*read_model(pipeline, train)))
    trial = Trial(test, np.eye(len(network.labels))[truth], seed, classifies=True)
    exact = 1 - float(pipeline.score(test, truth))
    good = (bits for bits in LADDER if (trial.score(network, bits).error or 0) <= exact + MARGIN)
    network = replace(network, stem=f"digits 64-{hidden}-10")
    return _Entrant(network, next(good, LADDER[-1]), trial, exact)


def _circuit(design: Design, bits: int, seed: int) -> _Entrant:
    rows = typical_rows(design := design.with_parameters(width=INPUT_WIDTH), FEWEST_ROWS, seed)
    return _Entrant(design, bits, Trial(rows, design.reference(rows), seed))


def _harms(design: Design, row: Row, trial: Trial, *, harness: bool = False) -> list[Harm]:
    runs = min(max(_EXPOSURE // (row.ffs * (row.latency + 1)), _FEWEST_RUNS), _MOST_RUNS)
    rows = np.resize(trial.rows, (runs, trial.rows.shape[1]))
    campaign = Campaign(design, rows, bits=row.bits or 1, seed=trial.seed, harness=harness)
    return [campaign.at_rate(rate) for rate in RATES]


def _contest(entrant: _Entrant, streams: Row, binary: Row) -> Contest:
    design, trial, twin = entrant.design, entrant.trial, twin_of(entrant.design)
    assert twin
    core, whole = (_harms(design, streams, trial, harness=x) for x in (False, True))
    harms = _harms(twin.with_parameters(**binary.parameters), binary, trial)
    return Contest(streams, binary, core, whole, harms, entrant.float_error)


def contests(hidden: int, seed: int, progress: Progress) -> list[Contest]:
    """A network for scikit-learn's digits with `hidden` neurons, and then the circuits."""
    entrants = [_digits(hidden, seed), *(_circuit(*each, seed) for each in CIRCUITS)]
    with ThreadPoolExecutor(cores()) as executor:
        search = CostSearch(find_board(DEFAULT_BOARD), executor, route=False)
        pairs: list[tuple[Pending, Pending]] = []
        try:
            for each in entrants:
                progress("sizing twins", len(pairs) / len(entrants))
                ours = search.design(each.design, each.trial, each.bits, ())
                error = (
                    ours.known["error"] if each.float_error is None else each.float_error + MARGIN
                )
                twin = search.twin(each.design, each.trial, error)
                assert twin
                pairs.append((ours, twin))
            progress(SYNTHESISING, 0)
            rows = [(ours.row(), twin.row()) for ours, twin in pairs]
        finally:
            search.cancel()
    progress("striking", 0)
    return [_contest(each, *pair) for each, pair in zip(entrants, rows, strict=True)]
