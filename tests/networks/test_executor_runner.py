import pickle

import numpy as np
import pytest

from bitneuron import BitneuronError, classify, load_design
from bitneuron.networks import executor_runner
from bitneuron.sim.runners.runner import RunFailed
from tests.networks.iris import FIXTURES, IRIS_NET


def test_a_dask_cluster_gives_the_same_classification(dask, monkeypatch):
    monkeypatch.setattr(executor_runner, "ROWS_PER_JOB", 16)
    for name, options in {
        "rate-network-v1": {"upset_every": 9, "bits": 32},
        "folded-network-v2": {},
        "stochastic-network-v3": {"bits": 32, "seeds": 2},
    }.items():
        network = load_design(FIXTURES / f"{name}.json")
        low, high = network.features.low, network.features.high
        rows = np.random.default_rng(0).uniform(low, high, (40, len(low)))
        here = classify(network, rows, anyway=True, **options)
        there = classify(network, rows, anyway=True, executor=dask, **options)
        assert there.as_json() == here.as_json()
        assert len(np.unique(there.counts, axis=0)) > 3


def test_a_board_takes_no_executor():
    with pytest.raises(BitneuronError, match="not that of virtual"):
        classify(IRIS_NET, [[0] * 4], on="virtual", executor=object())


def test_a_workers_error_comes_back_whole():
    error = pickle.loads(pickle.dumps(RunFailed("stuck", np.array([True]), {})))
    assert (type(error), str(error), error.finished.tolist()) == (RunFailed, "stuck", [True])
