"""Data and models that the tests of networks share."""

import warnings
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
from sklearn.datasets import load_iris
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline

FIXTURES = Path(__file__).parents[1] / "fixtures"
IRIS_NET = FIXTURES / "rate-network-v1.json"
ROWS, CLASSES = load_iris(return_X_y=True)
NAMES = ["sepal length", "sepal width", "petal length", "petal width"]
SPECIES = np.array(["setosa", "versicolor", "virginica"])[CLASSES]


def fitted(*steps, rows=ROWS, labels=SPECIES, **options):
    mlp = MLPClassifier((6,), solver="lbfgs", alpha=0.1, max_iter=100, random_state=1)
    with warnings.catch_warnings(action="ignore"):
        return make_pipeline(*steps, mlp.set_params(**options)).fit(rows, labels)


def random_layers(sizes, seed=0):
    rng = np.random.default_rng(seed)
    return [(rng.normal(size=(a, b)) / a**0.5, rng.normal(size=b) / 4) for a, b in pairwise(sizes)]


@cache
def iris_lines():
    rows = (",".join([*map(str, row), name]) for row, name in zip(ROWS, SPECIES, strict=True))
    return (",".join([*NAMES, "species"]), *rows)


def write_iris(path, lines=None):
    path.write_text("\n".join(lines or iris_lines()) + "\n")
    return path
