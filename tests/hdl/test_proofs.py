"""Proofs by induction, with Yosys's own SAT solver."""

import tempfile
from pathlib import Path

import pytest
from amaranth import Assert, Assume, Module, Mux, Signal
from amaranth.back import rtlil

from bitneuron import load_design
from bitneuron.hdl import saturating
from bitneuron.hdl.relu import AccumulatorRelu
from bitneuron.hdl.saturating import SaturatingCounter, StateRegister
from bitneuron.support.tools import run_tool

PROOF = (
    "read_rtlil top.il; prep -flatten -top top; async2sync; chformal -lower; "
    "tee -o result sat -tempinduct -prove-asserts -set-assumes -maxsteps 4 -verify"
)
# States that are no power of two leave bit patterns that are out of range.
DESIGNS = [
    ("tanh", {}),
    ("tanh", {"states": 10}),
    ("exp", {}),
    ("exp", {"states": 18}),
    ("abs", {}),
    ("abs", {"states": 6}),
    ("tanh-apc", {}),
    ("tanh-apc", {"inputs": 9, "states": 18, "counter": "approximate"}),
    ("relu-mux", {}),
    ("relu-mux", {"states": 20}),
    ("relu-apc", {}),
    ("relu-apc", {"states": 10, "tanh_states": 6}),
    ("relu-accumulator", {}),
    ("relu-accumulator", {"states": 6}),
    ("relu-feedback", {}),
    ("relu-feedback", {"states": 18, "credit": 3}),
    ("relu-feedback", {"sum": "clip"}),
    ("relu-feedback", {"sum": "clip", "source": "sobol", "states": 40}),
]


def prove(m, free):
    with tempfile.TemporaryDirectory() as name:
        Path(name, "top.il").write_text(rtlil.convert(m, name="top", ports=free, emit_src=False))
        failure = run_tool(["yosys", "-q", "-p", PROOF], Path(name))
        assert failure is None, failure
        assert "Induction step proven: SUCCESS" in Path(name, "result").read_text()


class Struck(StateRegister):
    """A register that the solver may overwrite with anything, on any clock."""

    def __init__(self, width, init):
        super().__init__(width, init)
        self.strike, self.noise, self.just_struck = Signal(), Signal(width), Signal()

    def elaborate(self, platform):
        m = Module()
        m.d.sync += self.q.eq(Mux(self.strike, self.noise, self.d))
        m.d.sync += self.just_struck.eq(self.strike)
        return m


def counters_in(block):
    if isinstance(block, SaturatingCounter):
        return [block]
    parts = [getattr(block, name, None) for name in ("counter", "relu", "loop", "balance")]
    return [counter for part in parts if part is not None for counter in counters_in(part)]


def prove_counters(block):
    """Each counter is in range unless it was struck on the last clock, and never wraps round."""
    m, free, counters = Module(), [block.i], counters_in(block)
    assert counters
    m.submodules.block = block
    for counter in counters:
        register, top = counter.register, counter.states - 1
        wanted = register.q + counter.step
        if counter.feedback:
            wanted += Mux(counter.back, counter.feedback[1], counter.feedback[0])
        m.d.comb += [
            Assert(register.just_struck | (register.q <= top)),
            Assert(register.d == Mux(wanted < 0, 0, Mux(wanted > top, top, wanted))),
        ]
        free += [register.strike, register.noise]
    prove(m, free)


@pytest.mark.parametrize(("name", "parameters"), DESIGNS)
def test_counters_stay_in_range_and_are_back_one_step_after_any_upset(name, parameters):
    prove_counters(load_design(name, **parameters).block(Struck))


def test_the_proof_fails_for_a_ceiling_that_an_upset_can_jump(monkeypatch):
    monkeypatch.setattr(saturating, "at_least", lambda value, bound: value == bound)
    with pytest.raises(AssertionError, match="proof did fail"):
        prove_counters(load_design("tanh", states=10).block(Struck))


def prove_no_overflow(block, reach, bits):
    m, room = Module(), Signal(range(reach * bits + 1))
    m.submodules.block = block
    m.d.sync += room.eq(room + reach)
    total, following = block.accumulator.q.as_signed(), block.accumulator.d.as_signed()
    m.d.comb += Assert(abs(total) <= room)
    m.d.comb += Assume(room <= reach * (bits - 1))
    m.d.comb += Assert(abs(following - total) <= reach)
    prove(m, [block.i])


@pytest.mark.parametrize(("inputs", "reach"), [(4, 2), (3, 3)])
def test_the_accumulator_never_overflows_in_the_length_that_it_is_sized_for(inputs, reach):
    prove_no_overflow(AccumulatorRelu(inputs=inputs, max_bits=1024), reach, 1024)


def test_the_proof_fails_for_an_accumulator_that_is_one_bit_short():
    with pytest.raises(AssertionError, match="proof did fail"):
        prove_no_overflow(AccumulatorRelu(max_bits=1023), 2, 1024)
