import numpy as np
import pytest

from bitneuron import build, load_design
from bitneuron.boards.board import find_board
from bitneuron.boards.flow.out_of_context import OutOfContext
from bitneuron.boards.host.fingerprint import image_file
from bitneuron.networks.acceptance.ranges import calibrate_ranges
from bitneuron.networks.backends.folded.compiler import Folder
from bitneuron.networks.graph.functions import RELU
from bitneuron.networks.graph.graph import Graph
from bitneuron.networks.graph.layers import Activation, Dense
from tests.agreement import assert_simulators_agree
from tests.cocotb.chip import assert_chip_agrees, assert_runs_agree
from tests.networks.folded import IMAGES, small_network
from tests.networks.iris import IRIS_NET, ROWS


@pytest.mark.parametrize("upset_every", [0, 17])
def test_every_simulator_counts_the_same_on_a_compiled_network(upset_every, tmp_path):
    assert_simulators_agree(load_design(IRIS_NET, upset_every=upset_every).rig(), tmp_path)


def test_the_unpacked_iris_bitstream_classifies_as_fast_does(tmp_path):
    network = load_design(IRIS_NET)
    settings = {"features": network.features.codes(ROWS[::50]), "bits": 256, "seed": 0}
    made = assert_chip_agrees(network, "icebreaker", tmp_path, settings, copies=1, clock_mhz=18)
    assert made.fmax_mhz >= 36


def test_every_simulator_counts_the_same_on_a_folded_network(tmp_path):
    assert_simulators_agree(small_network().rig(), tmp_path, lengths=(32, 0))


def in_hard_blocks(seed):
    """Two small layers in SPRAM and a DSP. Icarus is slow to load a larger image."""
    normal = np.random.default_rng(seed).normal
    hidden = Dense(normal(size=(8, 2)), normal(size=2)), Activation(RELU, inputs=(1,))
    model = Graph((8,), (*hidden, Dense(normal(size=(2, 2)), normal(size=2), inputs=(2,))))
    features = calibrate_ranges(IMAGES, None, width=8)
    folder = Folder(model, features, IMAGES, IMAGES * 1.5, labels=("x", "y"))
    memories = {"weight_memory": "spram", "activation_memory": "spram"}
    return folder.network([5, 5], "binary", 5).with_parameters(taps=2, lanes=2, dsps=1, **memories)


def test_an_unpacked_folded_bitstream_takes_its_weights_and_then_retrained_ones(tmp_path):
    """The first load has a flipped bit, and the first of the retrained weights is cut short."""
    first, retrained = in_hard_blocks(seed=1), in_hard_blocks(seed=2)
    made = build(first, "icebreaker", out=tmp_path, clock_mhz=18)
    assert made.image.read_bytes() == image_file(first.rig()).data
    settings = {"features": first.features.codes(IMAGES[2:4]), "bits": first.bits, "seed": 0}
    runs = [(first, settings, "flipped"), (retrained, settings, "cut short")]
    assert assert_runs_agree(made, runs, tmp_path / "chip") == [2, 2]
    assert made.spram_blocks > 1
    assert made.dsp_blocks == 1


def test_a_folded_machine_is_of_the_estimated_size():
    network, board = small_network(), find_board("icebreaker")
    estimate = network.estimate(board.family)
    found = OutOfContext.of(network.rig(), board).utilisation(route=False)
    expected = estimate.luts, estimate.cells, estimate.ram_bits
    built = found.total.luts, found.logic_cells, found.total.ram_bits
    assert expected == pytest.approx(built, rel=0.15)
