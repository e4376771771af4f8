import numpy as np
import pytest

from bitneuron import call, circuit, load_design, open_runner
from bitneuron.hdl.dividers import GainesDivider
from tests.agreement import any_settings, assert_simulators_agree

EXAMPLES = {"roberts": "edges.py", "gamma": "gamma.py", "lowpass": "lowpass.py"}
LENGTHS = (70, 0, 1, 33)


@circuit(y=(-1, 1))
def everything(x, y):
    quotient = np.maximum(x * y, y * y) / (1 + abs(y))
    return {"own": quotient * np.sqrt(x + 0.1), "called": x * call(GainesDivider, x, 1 - x / 2)}


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_counts_the_same_on_every_simulator_and_the_virtual_board(name, root, tmp_path):
    rig = load_design(f"{root}/examples/{EXAMPLES[name]}:{name}").rig()
    assert_simulators_agree(rig, tmp_path, LENGTHS)
    settings = any_settings(rig, LENGTHS)
    with open_runner(rig, "virtual") as board:
        np.testing.assert_equal(board.run(settings), open_runner(rig).run(settings))


def test_copies_and_called_blocks_count_the_same_on_every_simulator(tmp_path):
    assert_simulators_agree(everything.rig(), tmp_path, LENGTHS)


def test_a_twin_gives_the_same_on_every_simulator(tmp_path):
    design = circuit(lambda x, y: (np.sqrt(x * y) / (1 + abs(x - y)), np.tanh(x) - 0.3 * y))
    assert_simulators_agree(design.twin(10).rig(), tmp_path, LENGTHS)
