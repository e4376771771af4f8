import pytest

from bitneuron import load_design
from bitneuron.boards.host.timing import pace
from bitneuron.boards.protocol import RegisterMap
from tests.agreement import any_settings
from tests.boards.rigs import Table
from tests.cocotb.chip import assert_chip_agrees


def test_the_default_build_meets_its_rate_and_counts_as_on_fast(tmp_path):
    """On the smallest board. `python -m benchmarks.boards` makes the default builds of all four."""
    made = assert_chip_agrees("neuron", "icestick", tmp_path)
    copies, clock_mhz = made.identity.copies, made.identity.clock_mhz
    assert made.fmax_mhz >= clock_mhz
    assert made.bits_per_second == copies * clock_mhz * 1e6 / 5 >= 54e6
    rig = load_design("neuron").rig()
    period = pace(rig, RegisterMap(rig, copies), clock_mhz, 100_000).period
    assert rig.clocks(100_000) / (clock_mhz * 1e6) > 0.9 * period


@pytest.mark.parametrize(
    ("design", "board", "clock_mhz"),
    [
        ("neuron", "ulx3s-12f", 120),
        ("neuron", "tangnano9k", 54),
    ],
)
def test_each_other_board_holds_its_clock_and_counts_as_on_fast(design, board, clock_mhz, tmp_path):
    settings = any_settings(load_design(design).rig(), [100])
    made = assert_chip_agrees(design, board, tmp_path, settings, copies=1, clock_mhz=clock_mhz)
    assert made.fmax_mhz >= clock_mhz
    if board.startswith("ulx3s"):
        routed = (made.folder / "top.lpf").read_text()
        for k, pin in enumerate(("L2", "F1")):
            assert f'"esp32_gpio0_0__io[{k}]" SITE "{pin}"' in routed
            assert f'"esp32_gpio0_0__io[{k}]" IO_TYPE=LVCMOS33 PULLMODE=UP' in routed


def test_a_narrow_memory_keeps_its_contents_in_ice40_block_ram(tmp_path):
    assert_chip_agrees(Table(), "icestick", tmp_path, clock_mhz=18, copies=1)
