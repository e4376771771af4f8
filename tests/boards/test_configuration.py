"""PLL settings against the tools' own calculators, and the search against a made-up chip."""

import re

import pytest
from apycula import gowin_pll
from hypothesis import given
from hypothesis import strategies as st

from bitneuron import BitneuronError
from bitneuron.boards.board import known_boards
from bitneuron.boards.flow.configuration import SMALL_RIG, BuildConfiguration, ConfigurationSearch
from bitneuron.boards.flow.toolchain import RoutingReport
from bitneuron.support.tools import run_tool

BOARDS = known_boards()


def numbers(verilog):
    pairs = re.findall(r"\.(\w+)\((?:\d+'(b))?(\d+)\)", verilog)
    return {name: int(digits, 2 if binary else 10) for name, binary, digits in pairs}


@pytest.mark.parametrize("clock", [18, 54, 66, 69, 135, 150])
def test_ice40_dividers_are_those_of_icepll(clock, tmp_path):
    assert run_tool(["icepll", "-i", "12", "-o", str(clock), "-mf", "pll.v"], tmp_path) is None
    theirs = numbers((tmp_path / "pll.v").read_text())
    assert BOARDS["icestick"].dividers(clock).items() <= theirs.items()


@pytest.mark.parametrize("clock", [18, 21, 54, 75, 90])
def test_gowin_dividers_are_those_of_gowin_pll(clock, monkeypatch, capsys):
    monkeypatch.setattr("sys.argv", ["gowin_pll", "-i", "27", "-o", str(clock)])
    gowin_pll.main()
    theirs = numbers(capsys.readouterr().out) | {"FCLKIN": "27"}
    assert BOARDS["tangnano9k"].dividers(clock).items() <= theirs.items()


@pytest.mark.parametrize("clock", BOARDS["ulx3s"].clocks_mhz)
def test_ecp5_dividers_give_the_clock_from_a_vco_in_range(clock):
    dividers = BOARDS["ulx3s"].dividers(clock)
    vco = 25 / dividers["CLKI_DIV"] * dividers["CLKFB_DIV"] * dividers["CLKOP_DIV"]
    assert 400 <= vco <= 800
    assert vco / dividers["CLKOS_DIV"] == clock


@given(
    st.sampled_from(list(BOARDS.values())),
    st.integers(1, 64),
    st.integers(50, 3000),
    st.integers(1000, 30_000),
    st.floats(10, 200),
    st.floats(0, 0.03),
    st.none() | st.integers(1, 8),
)
def test_the_search_ends_on_a_configuration_that_works_or_says_why(
    board, clocks_per_bit, size, capacity, fmax, droop, copies
):
    tried = []

    def attempt(config):
        assert config not in tried
        tried.append(config)
        used = board.link_size(held=0, loaded=0, results=0).luts + config.copies * size
        speed = fmax * (1 - droop) ** (config.copies - 1) if used < 0.9 * capacity else None
        return RoutingReport(used, used, {board.family.logic_resource: (used, capacity)}, speed)

    try:
        config, report = ConfigurationSearch(board, clocks_per_bit, copies, None).run(attempt, "it")
    except BitneuronError as error:
        assert re.search(r"it (does not fit|misses timing on) .*\d", str(error))
        tried.clear()
        assert (attempt(BuildConfiguration(copies or 1, 18)).fmax_mhz or 0) < 18
    else:
        assert config == tried[-1]
        assert report.fmax_mhz >= config.clock_mhz
        assert config.copies == (copies or 1) or (copies is None and size <= SMALL_RIG)
        assert len(tried) <= 5


def test_a_large_design_is_routed_twice_to_end_near_its_fmax_and_once_thereafter():
    board, tried = BOARDS["icebreaker"], []

    def attempt(config):
        tried.append(config.clock_mhz)
        return RoutingReport(4000, 4000, {board.family.logic_resource: (4000, 5280)}, 44.0)

    for _ in range(2):
        ConfigurationSearch(board, 1, None, None).run_cached(attempt, "it", ["a large design"])
    assert tried == [90, 42, 42]


def test_a_huge_design_is_routed_once_at_a_modest_clock():
    board, tried = BOARDS["ulx3s"], []

    def attempt(config):
        tried.append(config)
        return RoutingReport(22_000, 18_000, {board.family.logic_resource: (22_000, 83_640)}, 70.0)

    ConfigurationSearch(board, 1, None, None, luts=22_000).run(attempt, "it")
    assert tried == [BuildConfiguration(1, 60)]
