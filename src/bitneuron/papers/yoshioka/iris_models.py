"""The 2021 paper's Iris models: 4-4-2-3, each trained on 120 flowers and tested on 30."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from bitneuron.networks.backends.rate.compiler import compile_rate
from bitneuron.networks.backends.rate.network import RateNetwork
from bitneuron.networks.compiler import CompileJob, prepare
from bitneuron.networks.readers.model import read_model
from bitneuron.sim.runners.runner import point_seed
from bitneuron.support.aliases import Floats, Integers

IRIS_HIDDEN = (4, 2)
WEIGHT_DECAY = 0.5
"""Keeps the weights alike in size, or most of the paper's range of -1 to 1 would be wasted."""
RESTARTS = 20
TRAINED = 0.96


@dataclass(frozen=True, eq=False)
class Split:
    """A trained model, compiled, with the flowers that it has not seen and their classes.

    `job` is for compiling it in other ways. Its ranges are just those of the training flowers, with
    no headroom, since the paper's networks need all the signal that they can get.
    """

    network: RateNetwork
    job: CompileJob
    rows: Floats
    classes: Integers


def iris_splits(seed: int, repeats: int = 2, **training: Any) -> list[Split]:
    """Five folds, `repeats` times over, so that every flower is tested that often.

    `training` overrides parameters of scikit-learn's `MLPClassifier`.
    """
    rows, classes = load_iris(return_X_y=True)
    folds = RepeatedStratifiedKFold(n_repeats=repeats, random_state=point_seed(seed, "iris"))
    training = {"alpha": WEIGHT_DECAY, "learning_rate_init": 0.02, "max_iter": 300} | training
    splits = []
    for k, (train, test) in enumerate(folds.split(rows, classes)):
        job = _trained(rows[train], classes[train], point_seed(seed, k), training)
        spanned = replace(job.features, low=rows[train].min(0), high=rows[train].max(0))
        splits.append(
            Split(compile_rate(job), replace(job, features=spanned), rows[test], classes[test])
        )
    return splits


def _trained(rows: Floats, classes: Integers, seed: int, training: dict[str, Any]) -> CompileJob:
    """The first restart that fits its training flowers, or else the best.

    In so narrow a network, training often ends with a whole layer of ReLUs at 0.
    """
    state, tried = np.random.RandomState(seed), []
    for _ in range(RESTARTS):
        mlp = MLPClassifier(IRIS_HIDDEN, random_state=state, **training)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            pipeline = make_pipeline(StandardScaler(), mlp).fit(rows, classes)
        tried.append((pipeline.score(rows, classes), pipeline))
        if tried[-1][0] >= TRAINED:
            break
    best = max(tried, key=lambda each: each[0])[1]
    return prepare(*read_model(best, rows), anyway=True)
