import json
from dataclasses import dataclass

import pytest
from amaranth import Mux

from bitneuron import load_design, sweep
from bitneuron.hdl.fsm import Tanh
from bitneuron.hdl.relu import ApcRelu, MuxRelu
from bitneuron.hdl.saturating import at_least
from bitneuron.papers.report.measure import error, measured
from bitneuron.papers.yoshioka.relu import fine_values
from bitneuron.sim.area import area
from bitneuron.support.defaults import DEFAULT_SEED
from tests.designs.ideal_sweeps import false_alarms

MACHINES = [
    "relu-mux",
    "relu-apc",
    "relu-accumulator",
    "relu-feedback",
    "tanh",
    "tanh-apc",
    "exp",
    "abs",
]
ARITHMETIC = ["and", "xnor", "mux", "apc"]
VARIANTS = [
    ("relu-feedback", {"sum": "clip"}),
    ("relu-feedback", {"inputs": 9, "counter": "approximate", "width": 10}),
    ("mux", {"weights": "3,1,1"}),
    ("mux", {"inputs": 1}),
    ("apc", {"inputs": 9, "counter": "approximate"}),
]


def errors(name, lengths=(256, 1024), values=None, **parameters):
    sweeps = measured(load_design(name, **parameters), lengths, DEFAULT_SEED, values=values)
    return [error(sweep) for sweep in sweeps.values()]


@pytest.mark.parametrize(
    ("name", "parameters", "limits"),
    [
        ("relu-mux", {}, (0.040, 0.020)),
        ("relu-feedback", {}, (0.021, 0.0105)),
        ("relu-feedback", {"sum": "clip"}, (0.050, 0.026)),
        ("relu-feedback", {"source": "sobol"}, (0.0027, 0.0007)),
        ("relu-feedback", {"source": "sobol", "sum": "clip"}, (0.0027, 0.0007)),
    ],
)
def test_distance_from_the_ideal(name, parameters, limits):
    short, long = errors(name, **parameters)
    assert short <= limits[0]
    assert long <= limits[1]


def test_the_relu_for_apc_is_stuck_where_the_paper_found_it():
    assert errors("relu-apc") == pytest.approx([0.19, 0.19], abs=0.02)


@pytest.mark.parametrize("total", ["mean", "clip"])
def test_sobol_is_within_a_count_off_the_grid_and_at_any_length(total):
    lengths = 300, 1000, 5000
    measured = errors(
        "relu-feedback", lengths, fine_values(128, 0), source="sobol", sum=total, width=16
    )
    assert max(e * bits / 2 for e, bits in zip(measured, lengths, strict=True)) < 1


def test_feedback_forgets_upsets_and_the_accumulator_does_not():
    assert errors("relu-feedback", [1024], upset_every=100)[0] <= 0.02
    calm, upset = (errors("relu-accumulator", [1024], upset_every=n)[0] for n in (None, 100))
    assert upset > 1.4 * calm


def test_feedback_is_no_larger_than_the_accumulator():
    feedback = area(load_design("relu-feedback").block())
    accumulator = area(load_design("relu-accumulator", length_width=11).block())
    assert 0 < feedback.luts <= accumulator.luts
    assert feedback.ffs == 4 + 2


@pytest.mark.parametrize("bits", [256, 1024, 100_000])
@pytest.mark.parametrize(
    ("name", "parameters"), [(n, {}) for n in MACHINES + ARITHMETIC] + VARIANTS
)
def test_the_verdict_passes(name, parameters, bits):
    assert sweep(name, bits=bits, **parameters).verdict.outcome == "pass"


@pytest.mark.parametrize("name", ARITHMETIC)
def test_sobol_points_beat_random_bits_in_arithmetic(name):
    result = sweep(name, source="sobol", bits=4096)
    assert result.verdict.outcome == "none"
    assert all(t.distance_from_theory < t.expected_distance / 3 for t in result.traces)


class NoBounce(MuxRelu):
    def up(self, state):
        return self.i


@dataclass(eq=False)
class Shifted:
    """Moves the threshold of the block that it is mixed into."""

    by: int

    def __post_init__(self):
        super().__init__()


class ShiftedRelu(Shifted, MuxRelu):
    def output(self, state):
        return Mux(at_least(state, self.states // 2 + 2 + self.by), self.i, state[0])


class ShiftedTanh(Shifted, Tanh):
    def output(self, state):
        return at_least(state, self.states // 2 + self.by)


class ShiftedFirstStage(Shifted, ApcRelu):
    def activation(self, m, net):
        m.submodules += [self.counter, self.relu]
        m.d.comb += self.counter.step.eq(net)
        m.d.comb += self.relu.i.eq(self.counter.state >= self.counter.states // 2 + self.by)
        return self.relu.o


def second_stage(relu):
    block = ApcRelu()
    block.relu = relu
    return block


def verdict_with(monkeypatch, name, block):
    monkeypatch.setattr(type(load_design(name)), "block", lambda self, register=None: block)
    return sweep(name, bits=100_000).verdict.outcome


@pytest.mark.parametrize("by", [-1, 0, 1])
@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("relu-mux", ShiftedRelu),
        ("relu-apc", ShiftedFirstStage),
        ("relu-apc", lambda by: second_stage(ShiftedRelu(by))),
        ("tanh", ShiftedTanh),
    ],
)
def test_a_threshold_one_state_off_fails(monkeypatch, name, make, by):
    assert verdict_with(monkeypatch, name, make(by)) == ("fail" if by else "pass")


def test_no_bounce_at_state_0_fails(monkeypatch):
    assert verdict_with(monkeypatch, "relu-mux", NoBounce()) == "fail"
    assert verdict_with(monkeypatch, "relu-apc", second_stage(NoBounce())) == "fail"


def test_an_accumulator_that_overflows_or_has_the_wrong_tanh_fails(monkeypatch):
    short = load_design("relu-accumulator", length_width=11).block()
    steep = load_design("relu-accumulator", states=6).block()
    assert verdict_with(monkeypatch, "relu-accumulator", short) == "fail"
    assert verdict_with(monkeypatch, "relu-accumulator", steep) == "fail"


@pytest.mark.parametrize("name", MACHINES)
def test_false_alarms_on_ideal_bits_are_rare(name):
    """At the bound of 1 in 1,000, more than 2 in 200 would come once in 900 tries."""
    assert false_alarms(load_design(name), bits=256, sweeps=200) <= 2


@pytest.mark.parametrize(
    ("name", "setting", "cause"),
    [
        ("relu-mux", "states=15", "states must be even"),
        ("relu-mux", "states=4", "states must be from 6"),
        ("tanh", "states=0", "states must be from 2"),
        ("abs", "states=7", "states must be even"),
        ("relu-apc", "tanh_states=3", "tanh_states must be even"),
        ("relu-accumulator", "states=5", "states must be even"),
        ("relu-accumulator", "length_width=10", "bits must be from 1 to 1,023"),
        ("relu-feedback", "states=2", "states must be from 8"),
        ("relu-feedback", "states=33", "states must be even"),
        ("relu-feedback", "sum=total", "unknown sum"),
        ("relu-feedback", "credit=-1", "credit must be"),
        ("relu-feedback", "source=dice", "unknown source"),
        ("exp", "gain=16", "gain (G, with 16 states) must be from 1 to 15"),
        ("exp", "gain=0", "gain"),
        *[(name, "inputs=0", "inputs must be from 1") for name in [*MACHINES[1:4], "mux", "apc"]],
        ("apc", "counter=rough", "unknown counter"),
        ("mux", "weights=1,x", "each of weights must be a whole number"),
        ("mux", "weights=0,0", "weights"),
        ("tanh", "upset_every=0", "upset_every must be from 1"),
        ("and", "upset_every=100", "no parameter 'upset_every'"),
        *[(n, "source=sobol", "independent") for n in MACHINES if n != "relu-feedback"],
    ],
)
def test_impossible_parameters_are_refused_by_name(refused, name, setting, cause):
    assert cause in refused("sweep", name, "--set", setting)


@pytest.mark.parametrize(
    ("name", "states"), [("tanh", 300), ("relu-mux", 65536), ("relu-accumulator", 128)]
)
def test_a_machine_too_large_for_theory_is_still_measured(name, states):
    result = sweep(name, states=states, bits=100)
    assert result.verdict.outcome == "none"
    assert "too many states" in result.verdict.reason
    assert result["output"].distance_from_ideal > 0


def test_json_names_the_chosen_parameters_and_keeps_the_two_distances_apart(cli):
    status, output, _ = cli(
        "sweep", "relu-feedback", "--set", "sum=clip", "--values", "70", "--json"
    )
    result = json.loads(output)
    assert (status, result["units"], result["parameters"]["states"]) == (0, "bipolar", 64)
    (curve,) = result["curves"]
    assert curve["ideal_function"] == "clip(4x, 0, 1)"
    assert curve["distance_from_theory"] != curve["distance_from_ideal"]
