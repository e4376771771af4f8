from functools import partial

import numpy as np
import pytest
from amaranth import Cat, Signal
from amaranth.back import rtlil
from amaranth.lib.wiring import In, Out
from scipy.stats import qmc

from bitneuron import load_design, sweep
from bitneuron.hdl.halton import Halton
from bitneuron.hdl.lfsr import Lfsr
from bitneuron.hdl.rigs.neuron import NeuronRig
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.source import one_design
from bitneuron.hdl.sources import KINDS, Sources
from bitneuron.hdl.streams import LfsrStreams, SobolStreams
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.fast.runner import FastRunner, start_run
from bitneuron.support.errors import ParameterError
from tests.sim.fast.random_designs import Circuit


def plant(monkeypatch, fault):
    """Pass the numbers that the LFSRs give through `fault`."""
    sound = KINDS["lfsr"]
    monkeypatch.setitem(KINDS, "lfsr", lambda *arguments: fault(sound(*arguments)))


def shared_tap(numbers):
    return [numbers[0], Cat(numbers[0][0], numbers[1][1:]), *numbers[2:]]


def distinct_taps(component, sources, prefix):
    """How many different sequences the modulators and the spare number are fed."""
    paths = [
        f"{prefix}.encoder{k}.random" for k, x in enumerate(sources.draws) if x.value is not None
    ]
    probes = {f"tap{k}": probe for k, probe in enumerate([*paths, sources.draws[-1].o])}
    machine = Machine(Kernel(component, probes=probes, recorded=list(probes)))
    if "start" in machine.kernel.inputs:
        start_run(machine, component, {"bits": 1000})
    seen = machine.step(1000)
    bits = (
        seen[name][:, 0] >> k & 1
        for name, x in zip(probes, sources.draws, strict=True)
        for k in range(x.width)
    )
    return len({bit.tobytes() for bit in bits})


def test_the_papers_35_taps_and_the_thresholds_4_are_the_39_stages_of_one_register():
    rig = NeuronRig()
    assert (
        distinct_taps(rig, rig.sources, "sources") == sum(x.width for x in rig.sources.draws) == 39
    )


@pytest.mark.parametrize("count", [1, 6, 40])
def test_no_two_taps_of_a_bank_share_a_stage(count):
    bank = LfsrStreams(count=count, spare_width=5)
    assert distinct_taps(bank, bank.sources, "sources") == 7 * count + 5


def test_a_shared_tap_is_seen(monkeypatch):
    plant(monkeypatch, shared_tap)
    rig = NeuronRig()
    assert distinct_taps(rig, rig.sources, "sources") == 38


@pytest.mark.parametrize("bank", [LfsrStreams, SobolStreams])
def test_two_banks_that_nobody_drives_run_and_are_independent(bank):
    def describe(self, m):
        m.submodules += (banks := [bank(count=1), bank(count=1)])
        m.d.comb += [each.values[0].eq(64) for each in banks]
        m.d.comb += self.o.eq(banks[0].o & banks[1].o)

    ones = Machine(Kernel(Circuit({"o": Out(1)}, describe), recorded=["o"])).step(10_000)["o"].sum()
    assert abs(ones - 2500) < 4 * (10_000 * 3 / 16) ** 0.5


class Pairs(Rig):
    def __init__(self, kind, width=7):
        super().__init__({"p": In(width), "q": In(7), "both": Out(20).array(4)})
        ask = partial(self.sources.stream, kind=kind)
        self.first = ask(self.p, group="a")
        self.others = [
            ask(self.q, group="a"),
            ask(self.q, group="a", mirrored=True),
            ask(self.q, group="b"),
            ask(self.q),
        ]

    def datapath(self, m):
        for k, other in enumerate(self.others):
            self.add_integrator(m, f"integrator{k}", self.first & other, self.both[k])


@pytest.mark.parametrize("width", [4, 7, 12])
@pytest.mark.parametrize("kind", ["lfsr", "sobol"])
def test_streams_are_shared_within_a_group_and_independent_outside_it(kind, width):
    bits, p, q = 2**16, 0.75, 0.375
    row = {"seed": 5, "bits": bits, "p": int(2**width * p), "q": int(128 * q)}
    (both,) = FastRunner(Pairs(kind, width)).run(row)["both"] / bits
    assert both == pytest.approx([q, p + q - 1, p * q, p * q], abs=2 / bits**0.5)


def test_a_group_cannot_mix_sources():
    with pytest.raises(ParameterError, match="one kind of source, not sobol and lfsr"):
        Pairs("sobol").sources.stream(0.5, group="a")


@pytest.mark.parametrize(("chance", "code"), [(0, 0), (np.float32(0.25), 2**14), (1, 2**16 - 1)])
def test_any_number_is_a_constant_chance(chance, code):
    sources = Pairs("lfsr").sources
    sources.stream(chance)
    assert sources.draws[-1].value.value == code


def test_a_stream_that_is_asked_for_too_late_is_refused():
    rig = NeuronRig()
    rig.clocks(1)
    with pytest.raises(ParameterError, match="in __init__"):
        rig.sources.number(3)


def test_streams_from_several_registers_are_uncorrelated_over_seeds_on_the_first_step():
    """With one seed for all, an offset between registers could be the same in every run."""
    bank, lanes = LfsrStreams(count=24), 20_000
    machine = Machine(Kernel(bank), lanes)
    machine.set("seed", np.random.default_rng(0).integers(0, 2**32, lanes))
    machine.set("values", [64] * 24)
    machine.set("load", 1)
    machine.step()
    machine.set("load", 0)
    machine.set("en", 1)
    machine.step(bank.latency)
    correlation = np.corrcoef(machine.get("o") >> np.arange(24)[:, None] & 1) - np.eye(24)
    assert np.abs(correlation).max() < 5 / np.sqrt(lanes)


def counts(kind, width, bits):
    """The ones of an AND gate at every pair of values."""
    rig, (p, q) = load_design("and", source=kind, width=width).rig(), np.indices((2**width,) * 2)
    row = {"seed": 7, "bits": bits, "value": p.ravel(), "other": q.ravel()}
    return FastRunner(rig).run(row)["count"], p.ravel(), q.ravel()


def test_two_ramps_multiply_exactly_in_their_joint_period():
    both, p, q = counts("ramp", 4, 256)
    np.testing.assert_equal(both, p * q)


@pytest.mark.parametrize("kind", ["short-lfsr", "rotated-lfsr"])
def test_short_registers_are_exact_alone_in_a_period_and_near_independent_together(kind):
    rig = load_design("mux", inputs=1, source=kind).rig()
    row = {"seed": 7, "bits": 127, "value": np.arange(128), "other": 0}
    np.testing.assert_equal(FastRunner(rig).run(row)["count"], np.arange(128))
    both, p, q = counts(kind, 7, 127)
    # Independent bits would have a mean variance of 127 (1/4 - 1/9).
    assert np.mean((both - p * q / 127) ** 2) < 127 * 5 / 36


@pytest.mark.parametrize(("dimension", "base"), [(0, 2), (1, 3), (3, 7)])
def test_halton_points_are_scipys(dimension, base):
    machine = Machine(Kernel(Halton(base=base, width=8), recorded=["point"]))
    points = machine.step(3000)["point"].astype(int)
    exact = qmc.Halton(4, scramble=False).random(3000)[:, dimension] * 256
    # Digits worth less than the last bit are left out, and the rest is cut off.
    assert np.abs(points[:, 0] + 1 - exact).max() <= 1.2


@pytest.mark.parametrize("kind", ["sigma-delta", "van-der-corput"])
def test_a_lone_low_discrepancy_stream_is_exact_over_its_period(kind):
    sources = Sources()
    stream = sources.stream(value := Signal(5), kind=kind)
    rig = Rig({"value": In(5), "count": Out(8)}, sources=sources)

    def datapath(m):
        m.d.comb += value.eq(rig.value)
        rig.add_integrator(m, "ones", stream, rig.count)

    rig.datapath = datapath
    counted = FastRunner(rig).run({"seed": 1, "bits": 64, "value": np.arange(32)})["count"]
    np.testing.assert_equal(counted, 2 * np.arange(32))
    sources.closed = False
    with pytest.raises(ParameterError, match=r"no shared streams|serves one group"):
        sources.stream(0.5, kind=kind, group="another")


def test_halton_streams_multiply_better_than_random_ones():
    both, p, q = counts("halton", 6, 4096)
    assert np.mean((both - p * q) ** 2) < 4096 * 5 / 36 / 4


@pytest.mark.parametrize(("name", "most"), [("neuron", 32), ("mux", 32), ("apc", 33)])
def test_sobol_points_serve_just_the_stated_inputs(name, most):
    assert sweep(name, source="sobol", inputs=most, bits=4, values=[9]).traces
    with pytest.raises(ParameterError, match="at most 33 streams and numbers"):
        load_design(name, source="sobol", inputs=most + 1).rig()


def test_sources_differ_in_any_design_and_are_repeatable_within_one_design():
    def text():
        return rtlil.convert(Lfsr(), emit_src=False)

    assert text() != text()
    with one_design():
        first = text()
    with one_design():
        assert text() == first != text()
