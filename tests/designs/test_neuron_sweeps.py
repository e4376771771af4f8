"""The 1995 experiment on the RTL, against the mathematics and the paper's Table 1."""

import pytest
from amaranth import Cat, Module, Mux

from bitneuron import sweep
from bitneuron.analyses.sweep import run_sweep
from bitneuron.designs.neuron import Neuron
from bitneuron.hdl.threshold import ThresholdSource
from bitneuron.papers.report.measure import measured
from bitneuron.papers.van_daalen.neuron import TABLE_1
from bitneuron.sim.fast import FastRunner
from bitneuron.support.defaults import DEFAULT_SEED
from tests.hdl.test_streams import plant, shared_tap


def distance(design, curve, bits):
    trace = measured(design, [bits], DEFAULT_SEED)[bits][curve]
    return trace.distance_from_theory, trace.expected_distance


@pytest.mark.parametrize(("curve", "bits"), TABLE_1)
def test_the_default_rig_is_at_the_binomial_limit(curve, bits):
    measured, limit = distance(Neuron(), curve, bits)
    assert measured == pytest.approx(limit, rel=0.1)


@pytest.mark.parametrize(("curve", "bits"), TABLE_1)
def test_the_single_stepping_register_lands_near_table_1(curve, bits):
    measured, limit = distance(Neuron(leap=1), curve, bits)
    assert measured == pytest.approx(TABLE_1[curve, bits], rel=0.25)
    assert measured > 1.5 * limit


@pytest.mark.parametrize("curve", ["t=3", "linear"])
def test_sobol_points_are_four_times_closer_than_random_bits_can_be(curve):
    measured, limit = distance(Neuron(source="sobol"), curve, 100_000)
    assert measured <= limit / 4


@pytest.mark.parametrize("seed", [0, 1, -1, 2**80, DEFAULT_SEED])
@pytest.mark.parametrize("bits", [1, 5000, 1_000_000])
def test_the_verdict_passes(seed, bits):
    assert sweep("neuron", bits=bits, seed=seed).verdict.outcome == "pass"


@pytest.mark.parametrize("inputs", [1, 2, 3, 4, 7, 8, 16])
def test_the_verdict_passes_at_other_fan_ins(inputs):
    assert sweep("neuron", bits=50_000, inputs=inputs).verdict.outcome == "pass"


@pytest.mark.parametrize("parameters", [{"leap": 1}, {"source": "sobol"}])
def test_there_is_no_verdict_where_the_theory_does_not_apply(parameters):
    result = sweep("neuron", **parameters)
    assert result.verdict.outcome == "none"
    assert "independent" in result.verdict.reason
    assert result["t=3"].distance_from_theory > 0


def test_a_point_does_not_depend_on_the_others():
    whole, few = sweep("neuron"), sweep("neuron", values=[100, 3, 100])
    assert few["linear"].counts.tolist() == whole["linear"].counts[[100, 3]].tolist()


class OffByOne(ThresholdSource):
    def elaborate(self, platform):
        m = super().elaborate(platform)
        with m.If(~self.uniform & (self.fixed == 5)):
            m.d.sync += self.preload.eq(6)
        return m


class ModuloFive(ThresholdSource):
    def elaborate(self, platform):
        m = Module()
        m.d.sync += self.preload.eq(Mux(self.uniform, 3 + self.random[:3] % 5, self.fixed))
        return m


def stuck_stage(numbers):
    """It feeds a modulator's least significant stage."""
    return [Cat(numbers[0][:6], 0), *numbers[1:]]


@pytest.mark.parametrize("fault", [OffByOne, ModuloFive, shared_tap, stuck_stage])
def test_the_verdict_fails_on_a_planted_fault(fault, monkeypatch):
    rig = Neuron().rig()
    if isinstance(fault, type):
        rig.thresholds = fault()
    else:
        plant(monkeypatch, fault)
    result = run_sweep(Neuron(), FastRunner(rig), bits=100_000, seed=DEFAULT_SEED)
    assert result.verdict.outcome == "fail"
