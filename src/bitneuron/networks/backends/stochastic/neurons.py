"""The activation blocks that a network may be built from, and their measured transfer curves."""

import inspect
import tempfile
from collections.abc import Callable
from functools import cache, lru_cache
from pathlib import Path
from typing import NamedTuple

import msgspec
import numpy as np
from amaranth import Cat, Module
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import Component, In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.feedback import FeedbackNeuron
from bitneuron.hdl.fsm import ApcTanh, Tanh
from bitneuron.hdl.integrator import LENGTH_WIDTH, Integrator
from bitneuron.hdl.relu import AccumulatorRelu, ApcRelu, MuxRelu
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.support.aliases import Floats

_CURVE_POINTS, _CURVE_RUNS, _STEPS_AT_ONCE = 32, 32, 1024


class BuiltIn(NamedTuple):
    """A library block, the keyword that sets its gain, and the values that the compiler tries."""

    make: Callable[..., Component]
    size: str
    sizes: tuple[int, ...]

    @property
    def keywords(self) -> set[str]:
        """Those that `make` takes."""
        return set(inspect.signature(self.make).parameters)


_STATES = tuple(2**k for k in range(2, 10))
BUILT_IN = {
    "relu-mux": BuiltIn(MuxRelu, "states", _STATES[1:]),
    "relu-apc": BuiltIn(ApcRelu, "tanh_states", _STATES),
    "relu-accumulator": BuiltIn(AccumulatorRelu, "states", _STATES),
    "relu-feedback": BuiltIn(FeedbackNeuron, "gain", (1, 2, 3, 4, 6, 8, 12, 16, 24, 32)),
    "tanh": BuiltIn(Tanh, "states", _STATES),
    "tanh-apc": BuiltIn(ApcTanh, "states", _STATES),
}


class Activation(msgspec.Struct, frozen=True, omit_defaults=True):
    """One block, as a network stores it: a built-in one with its keywords, or a user's as Verilog.

    Its input `i` is bipolar: with c of its n wires at 1, it stands for the sum 2c - n.
    """

    name: str
    keywords: tuple[tuple[str, int | bool], ...] = ()
    verilog: str | None = None

    def __call__(self) -> Component:
        """A new instance."""
        if self.verilog is None:
            return BUILT_IN[self.name].make(**dict(self.keywords))
        from bitneuron.designs.verilog.module import Verilog

        return Verilog(Path(_folder_with(self.verilog).name, "neuron.v"))


@cache
def _folder_with(verilog: str) -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="bitneuron-")
    Path(folder.name, "neuron.v").write_text(verilog, "utf-8")
    return folder


class Curve(NamedTuple):
    """A block's output against `excess`, the mean ones on its wires less half of the wires.

    `rate` is the mean share of ones in a run, and `variance` that of the share between runs.
    """

    excess: Floats
    rate: Floats
    variance: Floats


class _Bench(Block):
    """Several blocks, each with `ones` of its wires at 1, and a count of each one's output."""

    def __init__(self, activations: tuple[Activation, ...], wires: int) -> None:
        self._activations, self._wires = activations, wires
        counts = Out(ArrayLayout(LENGTH_WIDTH, len(activations)))
        super().__init__({"ones": In(range(wires + 1)), "counts": counts})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        wires = Cat(self.ones > k for k in range(self._wires))
        for activation, count in zip(self._activations, self.counts, strict=True):
            block, integrator = activation(), Integrator()
            m.submodules += [block, integrator]
            m.d.comb += [block.i.eq(wires), integrator.i.eq(block.o), count.eq(integrator.count)]
        return m


@lru_cache(32)
def measure(activations: tuple[Activation, ...], wires: int, noisy: int, bits: int) -> list[Curve]:
    """Each block's transfer curve, from runs of its RTL for `bits` steps.

    A state machine's gain depends on the noise of its input. So `noisy` of the `wires` are random,
    and the others constant. The points crowd towards 0, where a wide adder's sums mostly lie.
    """
    positive = np.geomspace(min(wires / 1024, 1 / 32), wires / 2, _CURVE_POINTS)
    excess = np.concatenate([-positive[::-1], [0], positive])
    mean = np.repeat(wires / 2 + excess, _CURVE_RUNS)
    constant = np.rint(mean - noisy / 2).clip(0, wires - noisy).astype(int)
    chance = ((mean - constant) / noisy).clip(0, 1)
    machine = Machine(Kernel(_Bench(activations, wires), streamed=["ones"]), len(mean))
    rng = np.random.default_rng(0)
    for start in range(0, bits, _STEPS_AT_ONCE):
        steps = min(_STEPS_AT_ONCE, bits - start)
        machine.step(steps, {"ones": constant + rng.binomial(noisy, chance, (steps, len(mean)))})
    rates = machine.get("counts").T.reshape(len(activations), len(excess), _CURVE_RUNS) / bits
    return [Curve(excess, each.mean(axis=1), each.var(axis=1, ddof=1)) for each in rates]
