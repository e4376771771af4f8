"""A NumPy model of a signed network of feedback ReLUs, as a researcher would write one.

It has the network's own whole numbers, counters and pools, and draws its random bits from NumPy.
Like the hardware, it shares each weight's stream among all places, so a step of a layer is one
matrix product. It exists to be timed beside the RTL.
"""

import numpy as np

from bitneuron.hdl.stochastic.layers import MaxPool, Neurons
from bitneuron.networks.backends.stochastic.network import StochasticNetwork

ROWS_AT_ONCE = 64


def counts(network: StochasticNetwork, rows: np.ndarray, bits: int, seed: int) -> np.ndarray:
    """The counts of the last layer for each of `rows`."""
    rng = np.random.default_rng(seed)
    chances = network.features.codes(rows) / 2**network.features.width
    parts = np.split(chances.astype(np.float32), range(ROWS_AT_ONCE, len(rows), ROWS_AT_ONCE))
    return np.concatenate([_batch(network, part.T, bits, rng) for part in parts])


def _batch(
    network: StochasticNetwork, chances: np.ndarray, bits: int, rng: np.random.Generator
) -> np.ndarray:
    """Every array has the rows along its last axis."""
    steps = [(_pool if isinstance(x, MaxPool) else _neurons)(x, rng) for x in network.layers[1:]]
    padding, total = np.zeros((1, chances.shape[1]), np.float32), 0
    for _ in range(bits):
        wires = rng.random(chances.shape, np.float32) < chances
        for layer, step in zip(network.layers[1:], steps, strict=True):
            windows = np.concatenate([wires, padding])[layer.windows.T]
            wires = step(windows.reshape(len(windows), -1)).reshape(-1, chances.shape[1])
        total += wires
    return np.transpose(total)


def _neurons(layer: Neurons, rng: np.random.Generator):
    one, weights = 2**layer.precision, np.array(layer.weights)
    level = (np.array(layer.biases) / one + (weights < 0).sum(axis=1))[:, np.newaxis]
    loop = layer.activation and layer.activation().loop
    state = np.float32(0)

    def step(inputs: np.ndarray) -> np.ndarray:
        nonlocal state
        streams = np.sign(weights) * (rng.integers(one, size=weights.shape[1]) < abs(weights))
        ones = streams.astype(np.float32) @ inputs + np.floor(level + rng.random()).astype("f")
        if not loop:
            return ones
        state = state + ones - layer.wires / 2
        fires = state >= loop.gain / 2
        state = np.clip(state - fires * np.float32(loop.gain), -loop.states / 4, loop.states / 4)
        return fires

    return step


def _pool(layer: MaxPool, rng: np.random.Generator):
    seen = highest = np.float32(0)

    def step(inputs: np.ndarray) -> np.ndarray:
        nonlocal seen, highest
        seen = seen + inputs
        before, highest = highest, seen.max(axis=0)
        return highest > before

    return step
