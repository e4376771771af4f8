import numpy as np
import pytest

import bitneuron


def share(x):
    return np.exp(x[0]) / np.exp(x).sum()


def test_run_refuses_a_result_that_its_default_length_leaves_far_from_the_formula():
    x = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    narrow, wide = (bitneuron.circuit(x=[(-reach, reach)] * 3)(share) for reach in (1, 5))
    assert np.std(bitneuron.run(narrow, x=x) - [*map(share, x)]) < 0.02
    with pytest.raises(bitneuron.BitneuronError, match=r"at 256 bits, output of share is \d+% of"):
        bitneuron.run(wide, x=5 * x)
    assert bitneuron.run(wide, x=5 * x, bits=256).shape == (200,)
