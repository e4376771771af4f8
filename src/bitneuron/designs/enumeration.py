"""A block's state machine, read off its RTL by trying every input in every state it can reach.

This is a breadth-first reachability analysis with explicit states. Each round simulates one clock,
with a lane for every pair of a new state and an input pattern.
"""

from collections.abc import Sequence

import numpy as np
from amaranth.lib import wiring

from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.theory.chain import MAX_REACHED, Chain, Chances, TooLarge

MAX_INPUT_BITS = 12


def enumerate_chains(
    block: wiring.Component,
    inputs: Sequence[str] = ("i",),
    outputs: Sequence[str] = ("o",),
    chances: Chances | None = None,
) -> list[Chain]:
    """A Mealy machine for each bit of the `outputs`. A symbol is the `inputs`, the first lowest."""
    widths = [len(getattr(block, name)) for name in inputs]
    if sum(widths) > MAX_INPUT_BITS:
        raise TooLarge(f"the block has more than {MAX_INPUT_BITS} input and random bits")
    kernel, symbols = Kernel(block), np.arange(1 << sum(widths))
    output_bits = [(name, bit) for name in outputs for bit in range(len(getattr(block, name)))]
    states = [Machine(kernel).state[0]]
    numbers = {states[0].tobytes(): 0}
    moves, emitted, explored = [], [], 0
    while frontier := states[explored:]:
        explored = len(states)
        machine = Machine(kernel, len(frontier) * len(symbols))
        machine.state = np.repeat(frontier, len(symbols), axis=0)
        first = 0
        for name, width in zip(inputs, widths, strict=True):
            values = (symbols >> first) % 2**width
            machine.set(name, np.tile(values, len(frontier)))
            first += width
        emitted.append([machine.get(name) >> bit & 1 for name, bit in output_bits])
        machine.step()
        for state in np.ascontiguousarray(machine.state):
            moves.append(number := numbers.setdefault(state.tobytes(), len(states)))
            if number == len(states):
                states.append(state)
            if len(states) > MAX_REACHED:
                raise TooLarge(f"the block reaches more than {MAX_REACHED:,} states")
    table = np.reshape(moves, (len(states), -1))
    return [
        Chain.from_table(table, bits.reshape(table.shape), 0, chances).tractable()
        for bits in np.hstack(emitted).astype(np.int64)
    ]
