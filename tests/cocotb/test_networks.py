import pytest

from bitneuron import load_design
from bitneuron.boards.flow.configuration import whole_chip
from tests.agreement import assert_simulators_agree
from tests.cocotb.chip import assert_chip_agrees
from tests.networks.folded import IMAGES, small_network
from tests.networks.iris import IRIS_NET, ROWS


@pytest.mark.parametrize("upset_every", [0, 17])
def test_every_simulator_counts_the_same_on_a_compiled_network(upset_every, tmp_path):
    assert_simulators_agree(load_design(IRIS_NET, upset_every=upset_every).rig(), tmp_path)


def test_the_unpacked_iris_bitstream_classifies_as_fast_does(tmp_path):
    network = load_design(IRIS_NET)
    settings = {"features": network.features.codes(ROWS[::50]), "bits": 256, "seed": 0}
    made = assert_chip_agrees(network, "icebreaker", tmp_path, settings, copies=1, clock_mhz=36)
    assert made.fmax_mhz >= 36


def test_every_simulator_counts_the_same_on_a_folded_network(tmp_path):
    assert_simulators_agree(small_network().rig(), tmp_path, lengths=(32, 0))


def test_an_unpacked_folded_bitstream_counts_as_fast_does_and_is_of_the_estimated_size(tmp_path):
    network = small_network()
    settings = {"features": network.features.codes(IMAGES[:2]), "bits": network.bits, "seed": 0}
    made = assert_chip_agrees(network, "icebreaker", tmp_path, settings, copies=1, clock_mhz=18)
    estimate = whole_chip(made.board, network, network.rig())
    for figure in ("luts", "cells", "ram_bits"):
        assert getattr(estimate, figure) == pytest.approx(getattr(made, figure), rel=0.15)
