import numpy as np
import pytest

import bitneuron


def share(x):
    return np.exp(x[0]) / np.exp(x).sum()


def test_run_refuses_a_result_that_its_default_length_leaves_far_from_the_formula():
    x = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    narrow, wide = (bitneuron.circuit(x=[(-reach, reach)] * 3)(share) for reach in (1, 5))
    assert np.std(bitneuron.run(narrow, x=x) - [*map(share, x)]) < 0.02
    refusal = r"at 256 bits, output of share is [\d.]+ from the formula, .* --bits"
    with pytest.raises(bitneuron.BitneuronError, match=refusal):
        bitneuron.run(wide, x=5 * x)
    assert bitneuron.run(wide, x=5 * x, bits=256).shape == (200,)


def weighted_mean(x, w, low=-np.inf, high=np.inf):
    return np.clip((x * w).sum() / w.sum(), low, high)


def test_an_error_is_held_against_what_the_formula_reaches_and_not_its_streams_range(tmp_path):
    x, w = np.random.default_rng(0).uniform(0.1, 1, (2, 50, 6))
    mean = bitneuron.circuit(x=[(0.1, 1)] * 6, w=[(0.01, 1)] * 6)(weighted_mean)
    refusal = r"which reaches 0\.1 to 1: its stream spans .* np\.clip"
    with pytest.raises(bitneuron.BitneuronError, match=refusal):
        bitneuron.run(mean, x=x, w=w)
    with pytest.raises(bitneuron.BitneuronError, match=refusal):
        bitneuron.export_core(mean, tmp_path / "mean.v")
    assert not list(tmp_path.iterdir())
    clipped = bitneuron.run(mean, x=x, w=w, low=0.1, high=1)
    assert clipped == pytest.approx(np.average(x, axis=1, weights=w), abs=0.02)


def test_inputs_that_are_too_coarse_are_named_since_no_length_mends_them():
    @bitneuron.circuit(x=(0, 1e4))
    def foot(x):
        return np.minimum(x, 1)

    with pytest.raises(bitneuron.BitneuronError, match="inputs of 12 bits are too coarse"):
        bitneuron.run(foot, x=0.5)
