import pytest
from amaranth import Module
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

import bitneuron


class Product(wiring.Component):
    a: In(1)
    b: In(1)
    o: Out(1)

    def elaborate(self, platform):
        m = Module()
        m.d.comb += self.o.eq(self.a & self.b)
        return m


class Declared(Product):
    def ideal(self, a, b):
        return a * b


class Correlated(Declared):
    correlation = "shared"


def test_run_holds_a_block_to_its_ideal():
    assert bitneuron.run(Declared, a=0.2, b=0.3) == pytest.approx(0.06, rel=0.05)
    with pytest.raises(bitneuron.BitneuronError, match=r"a = 0\.2, b = 0\.3, and should be 0\.06"):
        bitneuron.run(Correlated, a=0.2, b=0.3)


def test_a_declared_tolerance_is_an_absolute_error():
    class Lenient(Correlated):
        tolerance = 0.25

    assert bitneuron.run(Lenient, a=0.2, b=0.3) == pytest.approx(0.2, abs=0.1)


@pytest.mark.parametrize("block", [Product, Declared])
def test_a_verdict_says_when_there_was_no_ideal(block):
    verdict = bitneuron.sweep(block, bits=64).verdict
    assert verdict.outcome == "pass"
    assert ("only against itself" in verdict.reason) == (block is Product)
