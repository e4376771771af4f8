"""A block's state machine, read off its RTL by trying every input in every state it can reach."""

import numpy as np
from amaranth.lib import wiring

from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.theory.chain import MAX_REACHED, Chain, TooLarge

MAX_INPUTS = 10


def enumerate_chain(block: wiring.Component) -> Chain:
    """The Mealy machine of a block with the input `i` and the one-bit output `o`."""
    if len(block.i) > MAX_INPUTS:
        raise TooLarge(f"the block has more than {MAX_INPUTS} inputs")
    kernel, symbols = Kernel(block), 1 << len(block.i)
    states = [Machine(kernel).state[0]]
    numbers = {states[0].tobytes(): 0}
    next_state: list[int] = []
    output: list[int] = []
    while frontier := states[len(output) // symbols :]:
        machine = Machine(kernel, len(frontier) * symbols)
        machine.state = np.repeat(frontier, symbols, axis=0)
        machine.set("i", np.tile(np.arange(symbols), len(frontier)))
        output += machine.get("o").tolist()
        machine.step()
        for state in np.ascontiguousarray(machine.state):
            next_state.append(numbers.setdefault(state.tobytes(), len(states)))
            if next_state[-1] == len(states):
                states.append(state)
            if len(states) > MAX_REACHED:
                raise TooLarge(f"the block reaches more than {MAX_REACHED:,} states")
    moves, emitted = np.reshape([next_state, output], (2, -1, symbols))
    return Chain.from_table(moves, emitted, start=0).tractable()
