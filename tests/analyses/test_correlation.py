import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitneuron import autocorrelation, load_design, record, scc, sweep
from bitneuron.support.errors import BitneuronError

BITS = 100_000
NOISE = 5 / BITS**0.5


@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=2, max_size=60))
def test_scc_is_symmetric_bounded_and_changes_sign_with_a_stream(pairs):
    x, y = np.array(pairs, int).T
    assert scc(x, y) == pytest.approx(scc(y, x))
    assert scc(x, y, 1) == pytest.approx(scc(y, x, -1))
    assert scc(x, 1 - y) == pytest.approx(-scc(x, y), abs=1e-9)
    assert abs(scc(x, y)) <= 1 + 1e-9


def test_known_values():
    assert scc([1, 1, 0, 0], [1, 0, 0, 0]) == 1
    assert scc([1, 1, 0, 0], [0, 0, 1, 0]) == -1
    assert scc([1, 1, 0, 0], [1, 0, 1, 0]) == 0
    assert scc([1, 0, 0, 1, 0], [0, 1, 0, 0, 1], lag=1) == 1
    x = np.random.default_rng(0).integers(0, 2, 50)
    assert autocorrelation(x, 3) == pytest.approx(np.corrcoef(x[:-3], x[3:])[0, 1])
    with pytest.raises(BitneuronError, match="0s and 1s"):
        scc([0, 2], [0, 1])


def test_recording_shows_the_single_stepping_registers_correlation():
    def first_streams(**parameters):
        rig, names = load_design("neuron", **parameters).rig(), ["neuron.i[0]", "neuron.i[1]"]
        streams = record(rig, names, bits=BITS, value=64, preload=5, uniform=0)
        assert [len(stream) for stream in streams.values()] == [BITS, BITS]
        return streams.values()

    assert scc(*first_streams(leap=1), lag=7) == 1
    assert abs(scc(*first_streams(), lag=7)) < NOISE


def test_a_recorded_output_adds_up_to_the_count():
    rig = load_design("tanh").rig()
    streams = record(rig, ["block.o", "count"], bits=500, value=70)
    assert (np.cumsum(streams["block.o"])[:-1] == streams["count"][1:]).all()
    assert (
        len(record(rig, ["done"], bits=5, value=0, every_clock=True)["done"]) == rig.clocks(5) - 1
    )


def test_mistakes_in_a_recording_are_named():
    rig = "tanh"
    with pytest.raises(BitneuronError, match=r"nearest are block\.o"):
        record(rig, "blok.o", value=0)
    with pytest.raises(BitneuronError, match=r"no bit block\.o\[1\]"):
        record(rig, ["block.o[1]"], value=0)
    with pytest.raises(BitneuronError, match="no others: value"):
        record(rig, ["block.o"])


def test_a_linear_neuron_dilutes_correlation_as_the_mathematics_says():
    """`after` is a random one of the taps, so its correlations are their mean correlations."""
    design, hold = load_design("rerandomiser"), 0.75
    before, after = record(design.rig(), ["before", "after"], bits=BITS, value=48, hold=96).values()
    taps = np.arange(design.inputs) * design.spacing
    expected = np.mean(hold ** np.abs(1 + taps[:, None] - taps))
    assert autocorrelation(before) == pytest.approx(hold, abs=NOISE)
    assert autocorrelation(after) == pytest.approx(expected, abs=2 * NOISE)
    assert max(scc(before, after, lag) for lag in range(70)) < 0.2
    assert after.mean() == pytest.approx(before.mean(), abs=NOISE / 2)


def test_the_rerandomiser_keeps_every_value():
    assert sweep("rerandomiser", bits=BITS, hold=64)["linear"].distance_from_ideal < NOISE / 4
