"""Three circuits and a network, each measured beside its fixed-point baseline."""

import warnings
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from scipy import signal
from sklearn.datasets import load_digits
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler

from bitneuron.analyses.cost.accuracy import FEWEST_ROWS, Trial
from bitneuron.analyses.cost.job import ICE40_BOARD
from bitneuron.analyses.cost.rows import Row
from bitneuron.analyses.cost.search import CostSearch
from bitneuron.analyses.faults.campaign import Options, RigCampaign
from bitneuron.analyses.faults.report import Harm
from bitneuron.analyses.run import typical_rows
from bitneuron.boards.board import find_board
from bitneuron.circuits.circuit import circuit
from bitneuron.designs.design import Design
from bitneuron.networks.backends.rate.compiler import compile_rate
from bitneuron.networks.compiler import prepare
from bitneuron.networks.readers.model import read_model
from bitneuron.sim.runners.runner import point_seed
from bitneuron.support.cache import cached, source_digest, versions
from bitneuron.support.tools import yosys_version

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


CIRCUITS = {
    x.title: x for x in (circuit(roberts), circuit(gamma), circuit(lowpass, x=[(-1, 1)] * 16))
}
LENGTHS = {"roberts": 64, "gamma": 256, "lowpass": 256}
"""The examples' circuits, and their stream lengths."""


@dataclass(frozen=True)
class Side:
    """The row of a design or of its baseline, and the harm at each of `RATES`.

    That is with upsets in its `core`, and for streams also in their `whole` rig. A network has a
    `float_error`, and its errors are the shares of test images that are wrong.
    """

    row: Row
    core: list[Harm]
    whole: list[Harm]
    float_error: float | None = None


def _digits(hidden: int, seed: int) -> tuple[Design, Trial, float]:
    """A network for scikit-learn's digits, its test images, and the float model's error on them."""
    rows, classes = load_digits(return_X_y=True)
    state = point_seed(seed, "digits")
    train, test, known, truth = train_test_split(
        rows, classes, test_size=0.3, random_state=state, stratify=classes
    )
    mlp = MLPClassifier((hidden,), max_iter=300, learning_rate_init=0.003, random_state=state)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        pipeline = make_pipeline(MaxAbsScaler(), mlp).fit(train, known)
    network = compile_rate(prepare(*read_model(pipeline, train)))
    trial = Trial(test, np.eye(len(network.labels))[truth], seed, classifies=True)
    exact = 1 - float(pipeline.score(test, truth))
    return replace(network, stem=f"digits 64-{hidden}-10"), trial, exact


def _harms(design: Design, row: Row, trial: Trial, *, harness: bool = False) -> list[Harm]:
    runs = min(max(_EXPOSURE // (row.ffs * (row.latency + 1)), _FEWEST_RUNS), _MOST_RUNS)
    rows = np.resize(trial.rows, (runs, trial.rows.shape[1]))
    campaign = RigCampaign(
        design, rows, Options(seed=trial.seed), bits=row.bits or 1, harness=harness
    )
    return [campaign.at_rate(rate, runs) for rate in RATES]


def _measure(name: str, binary: bool, hidden: int, seed: int) -> Side:
    if name in CIRCUITS:
        design: Design = CIRCUITS[name].with_parameters(width=INPUT_WIDTH)
        rows = typical_rows(design, FEWEST_ROWS, seed)
        trial, exact = Trial(rows, design.reference(rows), seed), None
        allowed = trial.score(design, LENGTHS[name]).error or 0
    else:
        design, trial, exact = _digits(hidden, seed)
        allowed = exact + MARGIN
    with ThreadPoolExecutor(1) as executor:
        search = CostSearch(find_board(ICE40_BOARD), executor, route=False)
        if binary:
            pending, baseline = search.fixed_point(design, trial, allowed), design.binary_baseline()
            assert pending and baseline
            row = pending.row()
            return Side(
                row, _harms(baseline.with_parameters(**row.parameters), row, trial), [], exact
            )
        good = (bits for bits in LADDER if (trial.score(design, bits).error or 0) <= allowed)
        row = search.design(design, trial, LENGTHS.get(name) or next(good, LADDER[-1]), ()).row()
    return Side(row, _harms(design, row, trial), _harms(design, row, trial, harness=True), exact)


def side(name: str, binary: bool, hidden: int, seed: int) -> bytes:
    """A `Side` as JSON, for one of `CIRCUITS` or else for a network of `hidden` neurons.

    A circuit's baseline is the narrowest that errs no more than its streams. The network's streams
    and baseline are the smallest within `MARGIN` of float. The result is cached.
    """
    libraries = versions("amaranth", "numpy", "scipy", "scikit-learn") + yosys_version()
    key = source_digest(Path(__file__).parents[2]), libraries, repr((name, binary, hidden, seed))
    return cached("contest", key, lambda: msgspec.json.encode(_measure(name, binary, hidden, seed)))
