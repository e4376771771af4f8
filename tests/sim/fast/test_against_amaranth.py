from itertools import product

import numpy as np
import pytest
from amaranth import Cat, signed, unsigned
from amaranth.lib.wiring import In, Out
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from bitneuron.sim.fast import Kernel, Machine, target
from tests.sim.fast.engines import ENGINES, running_on
from tests.sim.fast.random_designs import (
    BINARY,
    UNARY,
    Circuit,
    assert_same_as_amaranth,
    random_design,
    reference,
)

SEEDS = st.integers(0, 2**32)


@pytest.mark.parametrize(
    ("a", "b"),
    [*product([unsigned(1), unsigned(4), signed(4)], [signed(1), unsigned(3), signed(3)])],
)
@pytest.mark.parametrize("engine", ["interpreter", "scalar"])
def test_every_operator_on_every_pair_of_values(a, b, engine):
    def describe(self, m):
        results = [f(self.a) for f in UNARY.values()] + [f(self.a, self.b) for f in BINARY.values()]
        assert len(Cat(results)) <= len(self.o)
        m.d.comb += self.o.eq(Cat(results))

    component = Circuit({"a": In(a), "b": In(b), "o": Out(200)}, describe)
    ranges = [np.arange(2**s.width) - s.signed * 2 ** (s.width - 1) for s in (a, b)]
    inputs = dict(zip("ab", np.array(list(product(*ranges))).T, strict=True))
    machine = Machine(Kernel(component), len(inputs["a"]))
    for name, values in inputs.items():
        machine.set(name, values)
    with running_on(engine):
        machine.step()
    assert machine.get("o").tolist() == reference(component, inputs)


@pytest.mark.parametrize("engine", ENGINES)
@settings(max_examples=9, phases=[Phase.generate])
@given(SEEDS, st.sampled_from([1, 2, 515]))
def test_random_designs(engine, seed, lanes):
    """With few lanes, groups of registers are often skipped. With many, addresses differ."""
    with running_on(engine):
        assert_same_as_amaranth(random_design(f"{seed} {engine}"), lanes)


@pytest.mark.parametrize("name", target.available())
@settings(max_examples=6, phases=[Phase.generate])
@given(SEEDS, st.sampled_from([1, 3, 600]))
def test_random_designs_on_every_target_in_small_pieces(name, seed, lanes):
    with running_on("simd", small=True, BITNEURON_VECTOR=name):
        assert_same_as_amaranth(random_design(f"{seed} small"), lanes)
