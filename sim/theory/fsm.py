"""The state machines of Yoshioka et al. (2021) and the feedback ReLU, as Markov chains.

Each is written as the paper gives it, and not from the RTL: as a function `move` from a state and
an input to the next state and the output bit. Every counter starts in its middle state. An input
is one bit, or the count of ones from a parallel counter (APC) with the given `counter_ways`.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from bitneuron.sim.theory.arithmetic import counter_ways
from bitneuron.sim.theory.chain import Chain
from bitneuron.support.aliases import Floats

_ONE_BIT = counter_ways(1)


def _saturated(state: int, states: int) -> int:
    return min(max(state, 0), states - 1)


def _up_down_counter(states: int, output: Callable[[int], bool]) -> Chain:
    """A saturating counter that goes up on a 1 and down on a 0. Its state sets its `output`."""

    def move(state: int, bit: int) -> tuple[int, int]:
        return _saturated(state + 2 * bit - 1, states), output(state)

    return Chain.from_rule(move, states // 2, _ONE_BIT)


def tanh(states: int) -> Chain:
    """Figure 1: the output is 1 in the upper half of the states."""
    return _up_down_counter(states, lambda state: 2 * state >= states)


def exp(states: int, gain: int) -> Chain:
    """Figure 2: the output is 1 in all but the top `gain` states."""
    return _up_down_counter(states, lambda state: state < states - gain)


def absolute(states: int) -> Chain:
    """Figure 3: the output is 1 in the even states of the lower half and the odd of the upper."""

    def output(state: int) -> bool:
        is_upper, is_odd = 2 * state >= states, state % 2 == 1
        return is_upper == is_odd

    return _up_down_counter(states, output)


def _relu_move(states: int, state: int, bit: int) -> tuple[int, int]:
    """Equations 6 and 7. The upper states pass the input on, and the lower ones alternate."""
    # The bottom state is always left, so that the output alternates there too.
    following = 1 if state == 0 else _saturated(state + 2 * bit - 1, states)
    is_lower = state <= states // 2 + 1
    return following, state % 2 if is_lower else bit


def apc_tanh_move(states: int, inputs: int, state: int, count: int) -> tuple[int, int]:
    """Equations 8 and 9. The counter moves by the bipolar sum of its inputs."""
    return _saturated(state + 2 * count - inputs, states), int(2 * state >= states)


def mux_relu(states: int) -> Chain:
    """Figure 5."""
    return Chain.from_rule(partial(_relu_move, states), states // 2, _ONE_BIT)


def apc_tanh(states: int, ways: Floats) -> Chain:
    """The first stage of Figure 6."""
    inputs = len(ways) - 1
    return Chain.from_rule(partial(apc_tanh_move, states, inputs), states // 2, ways)


def apc_relu(states: int, tanh_states: int, ways: Floats) -> Chain:
    """Figure 6: a tanh, whose output is the input of the ReLU for MUX."""
    inputs = len(ways) - 1

    def move(state: tuple[int, int], count: int) -> tuple[tuple[int, int], int]:
        tanh_state, relu_state = state
        tanh_state, tanh_bit = apc_tanh_move(tanh_states, inputs, tanh_state, count)
        relu_state, output = _relu_move(states, relu_state, tanh_bit)
        return (tanh_state, relu_state), output

    return Chain.from_rule(move, (tanh_states // 2, states // 2), ways)


class _LoopState(NamedTuple):
    error: int
    """The counter: its middle, plus all that has come in, less all that has gone out."""
    surplus: int
    """The output's ones less its zeros, up to the credit."""
    lead: int
    """How far the threshold is lowered. It is 0 once the output has had a 0."""


def feedback_relu(ways: Floats, *, mean: bool, states: int, credit: int, lead: int) -> Chain:
    """The sigma-delta loop of `hdl.feedback.FeedbackLoop`, which explains `credit` and `lead`.

    It adds the bipolar sum of its n inputs, and takes off its bipolar output: n times for their
    `mean`, and otherwise once.
    """
    inputs = len(ways) - 1
    gain = inputs if mean else 1
    unit = 2 if gain % 2 == 0 else 1  # Where every change is even, the counter holds half.

    def move(state: _LoopState, count: int) -> tuple[_LoopState, int]:
        error = state.error + (2 * count - inputs) // unit
        is_one = error + state.lead >= states // 2 or state.surplus < 0
        output = 1 if is_one else -1
        following = _LoopState(
            error=_saturated(error - gain // unit * output, states),
            surplus=min(state.surplus + output, credit),
            lead=state.lead if is_one else 0,
        )
        return following, is_one

    return Chain.from_rule(move, _LoopState(states // 2, 0, lead), ways)
