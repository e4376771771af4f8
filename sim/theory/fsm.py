"""The state machines of Yoshioka et al. (2021) and the feedback ReLU, as Markov chains."""

from collections.abc import Callable

from bitneuron.sim.theory.arithmetic import counter_ways
from bitneuron.sim.theory.chain import Chain
from bitneuron.support.aliases import Floats

_ONE_BIT = counter_ways(1)


def _clamp(state: int, states: int) -> int:
    return min(max(state, 0), states - 1)


def _row(states: int, output: Callable[[int], bool]) -> Chain:
    return Chain.from_rule(
        lambda state, bit: (_clamp(state + 2 * bit - 1, states), output(state)),
        states // 2,
        _ONE_BIT,
    )


def tanh(states: int) -> Chain:
    """Figure 1."""
    return _row(states, lambda state: 2 * state >= states)


def exp(states: int, gain: int) -> Chain:
    """Figure 2."""
    return _row(states, lambda state: state < states - gain)


def absolute(states: int) -> Chain:
    """Figure 3."""
    return _row(states, lambda state: state % 2 == (0 if 2 * state < states else 1))


def _relu_move(states: int, state: int, bit: int) -> tuple[int, int]:
    """Equations 6 and 7."""
    following = 1 if state == 0 else _clamp(state + 2 * bit - 1, states)
    return following, state % 2 if state <= states // 2 + 1 else bit


def apc_tanh_move(states: int, inputs: int, state: int, count: int) -> tuple[int, int]:
    """Equations 8 and 9."""
    return _clamp(state + 2 * count - inputs, states), int(2 * state >= states)


def mux_relu(states: int) -> Chain:
    """Figure 5."""
    return Chain.from_rule(lambda s, bit: _relu_move(states, s, bit), states // 2, _ONE_BIT)


def apc_tanh(states: int, ways: Floats) -> Chain:
    """The first stage of Figure 6, after a parallel counter with these `counter_ways`."""
    inputs = len(ways) - 1
    return Chain.from_rule(lambda s, c: apc_tanh_move(states, inputs, s, c), states // 2, ways)


def apc_relu(states: int, tanh_states: int, ways: Floats) -> Chain:
    """Figure 6."""

    def move(state: tuple[int, int], count: int) -> tuple[tuple[int, int], int]:
        first, between = apc_tanh_move(tanh_states, len(ways) - 1, state[0], count)
        second, output = _relu_move(states, state[1], between)
        return (first, second), output

    return Chain.from_rule(move, (tanh_states // 2, states // 2), ways)


def feedback_relu(ways: Floats, *, mean: bool, states: int, credit: int, lead: int) -> Chain:
    """The loop that adds 2 count - n and takes off its bipolar output, n times for the `mean`."""
    inputs = len(ways) - 1
    gain = inputs if mean else 1
    unit = 2 if gain % 2 == 0 else 1

    def move(state: tuple[int, int, int], count: int) -> tuple[tuple[int, int, int], int]:
        error, surplus, allowance = state
        error += (2 * count - inputs) // unit
        y = 1 if error + allowance >= states // 2 or surplus < 0 else -1
        following = (
            _clamp(error - gain // unit * y, states),
            min(surplus + y, credit),
            allowance * (y > 0),
        )
        return following, y > 0

    return Chain.from_rule(move, (states // 2, 0, lead), ways)
