import pytest

from bitneuron import load_design
from bitneuron.boards.host.timing import pace
from bitneuron.boards.protocol import RegisterMap
from tests.boards.rigs import Table
from tests.cocotb.chip import assert_chip_agrees


@pytest.mark.parametrize(
    ("board", "rate"),
    [("icebreaker", 108e6), ("icestick", 54e6), ("ulx3s-12f", 108e6), ("tangnano9k", 54e6)],
)
def test_the_neuron_meets_its_rate_and_counts_as_on_fast(board, rate, tmp_path):
    made = assert_chip_agrees("neuron", board, tmp_path)
    assert made.fmax_mhz >= made.identity.clock_mhz
    assert made.bits_per_second == made.identity.copies * made.identity.clock_mhz * 1e6 / 5 >= rate
    if board.startswith("ulx3s"):
        routed = (made.folder / "top.lpf").read_text()
        for k, pin in enumerate(("L2", "F1")):
            assert f'"esp32_gpio0_0__io[{k}]" SITE "{pin}"' in routed
            assert f'"esp32_gpio0_0__io[{k}]" IO_TYPE=LVCMOS33 PULLMODE=UP' in routed
    rig, clock_mhz = load_design("neuron").rig(), made.identity.clock_mhz
    period = pace(rig, RegisterMap(rig, made.identity.copies), clock_mhz, 100_000).period
    assert rig.clocks(100_000) / (clock_mhz * 1e6) > 0.9 * period


def test_a_relu_counts_as_on_fast(tmp_path):
    assert_chip_agrees("relu-feedback", "icebreaker", tmp_path)


def test_a_narrow_memory_keeps_its_contents_in_ice40_block_ram(tmp_path):
    assert_chip_agrees(Table(), "icestick", tmp_path, clock_mhz=18, copies=1)
