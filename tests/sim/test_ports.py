import numpy as np
from amaranth import Shape
from amaranth.lib.data import ArrayLayout
from hypothesis import given
from hypothesis import strategies as st

from bitneuron.sim.runners.ports import Port


@given(st.integers(1, 70), st.booleans(), st.integers(1, 4), st.data())
def test_words_are_laid_out_as_amaranth_lays_them(width, signed, length, data):
    low = -(1 << width - 1) if signed else 0
    element = st.integers(low, low + (1 << width) - 1)
    values = data.draw(st.lists(element, min_size=length, max_size=length))
    layout = ArrayLayout(Shape(width, signed), length)
    port = Port.of("port", layout)
    word = port.to_word(port.checked(values))
    assert word == layout.const(values).as_bits()
    assert np.asarray(port.from_word(word)).tolist() == values
