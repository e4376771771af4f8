import numpy as np
import pytest
from amaranth import Shape
from amaranth.lib.data import ArrayLayout
from hypothesis import given
from hypothesis import strategies as st

from bitneuron.sim.runners.ports import Port
from bitneuron.support.errors import ParameterError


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


@pytest.mark.parametrize("width", [8, 100])
@pytest.mark.parametrize("wrong", [2.5, None, "7"])
def test_only_whole_numbers_pass_whatever_the_arrays_type(width, wrong):
    port = Port.of("x", width)
    assert port.checked(np.array([3, np.int8(4)], object)).tolist() == [3, 4]
    with pytest.raises(ParameterError, match="x must be whole numbers"):
        port.checked(np.array([3, wrong], object))
