"""A user's module on binary words, as the baseline of a design.

The module declares its words' formats and its latency. Only its rate is measured.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from amaranth import Module, Shape, Value
from amaranth.lib import wiring
from amaranth.lib.data import ArrayLayout

from bitneuron.analyses.cost.accuracy import Trial
from bitneuron.analyses.run import typical_rows
from bitneuron.designs.design import FIXED, Design, Quantity, arrays
from bitneuron.designs.own import OwnBlock
from bitneuron.hdl.block import Block
from bitneuron.hdl.rigs.binary import BinaryRig
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.runners.runner import Table
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.text import listed
from bitneuron.support.user_code import UserCodeError

_TRIED_ROWS = 256
"""How many rows a module is tried on: random ones, as a user's may be alike."""


class _Core(Block):
    """The user's module, with each port as an array of words, under the name `NAME_words`."""

    def __init__(self, own: OwnBlock) -> None:
        self.latency, self._module = own.latency or 0, own.block()
        self._ports = *own.inputs, *own.outputs
        members = {}
        for port in self._ports:
            word = Shape(port.width // port.values, bool(port.role.signed))
            members[f"{port.name}_words"] = port.flow(ArrayLayout(word, port.values))
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.module = self._module
        for port in self._ports:
            outer = Value.cast(getattr(self, f"{port.name}_words"))
            inner = getattr(self._module, port.name)
            m.d.comb += inner.eq(outer) if port.flow == wiring.In else outer.eq(inner)
        return m


@dataclass(frozen=True, kw_only=True)
class DeclaredBaseline(Design):
    """`own`'s module, with its words in the order of another design's inputs and outputs."""

    name = "baseline"
    own: OwnBlock = field(metadata=FIXED)
    inputs: tuple[Quantity, ...] = field(metadata=FIXED)
    outputs: tuple[Quantity, ...] = field(metadata=FIXED)
    interval: int | None = field(default=None, metadata=FIXED)

    @property
    def title(self) -> str:
        return self.own.title

    @property
    def keywords(self) -> dict[str, Any]:
        return self.own.keywords

    def rig(self) -> BinaryRig:
        return BinaryRig(_Core(self.own), self.interval)

    @property
    def takes(self) -> tuple[Quantity, ...]:
        return self.inputs

    @property
    def gives(self) -> tuple[Quantity, ...]:
        return self.outputs

    def encode(self, rows: Floats) -> Table:
        """A fraction stops one step short of 1, so the top of a range saturates."""
        lows, highs = np.transpose([(each.low, each.high) for each in self.inputs])
        return super().encode(rows.clip(lows, highs))


def baseline_for(like: Design, own: OwnBlock, seed: int) -> DeclaredBaseline:
    """`own` as a baseline that takes and gives what `like` does."""
    rows = typical_rows(like, _TRIED_ROWS, seed)
    if (expected := like.reference(rows)) is None:
        raise BitneuronError(f"{like.title} has no ideal to hold {own.title} against")
    if not own.is_binary or own.latency is None:
        raise _asking_for_declarations(own)
    ports = [(port, k) for port in (*own.inputs, *own.outputs) for k in range(port.values)]
    words = [
        replace(each, port=f"{port.name}_words", index=k)
        for each, (port, k) in zip(own.takes + own.gives, ports, strict=True)
    ]
    inputs = _matched(words[: len(own.takes)], like.takes, f"the inputs of {own.title}")
    outputs = _matched(words[len(own.takes) :], like.gives, f"the outputs of {own.title}")
    for word, wanted in zip(inputs, like.takes, strict=True):
        if wanted.low < word.low - word.step or wanted.high > word.high + word.step:
            raise UserCodeError(
                own.where,
                f"{word.name} holds {word.low:g} to {word.high:g}, and {like.title} takes "
                f"{wanted.low:g} to {wanted.high:g}: check its fraction, and whether it is signed",
            )
    baseline = DeclaredBaseline(own=own, inputs=inputs, outputs=outputs)
    error = Trial(rows, expected, seed).score(baseline, 1).error or 0
    if not like.labels and error > np.nanstd(expected) > 0:
        raise UserCodeError(
            own.where,
            f"{own.title} is out by {error:.3g} from {like.title}, which a constant would beat: "
            "check its latency, and its outputs' formats",
        )
    return replace(baseline, interval=_initiation_interval(_Core(own), baseline.encode(rows)))


def _asking_for_declarations(own: OwnBlock) -> UserCodeError:
    """The refusal of a module that is not declared as binary. Its note has what to declare."""
    error = UserCodeError(
        own.where,
        "a baseline must declare its latency, and each port as a word with its format: "
        "complete these lines, in a TOML file that names the module or as its attributes",
    )
    lines = ['latency = "?"  # the clocks from inputs to outputs', "[ports]"]
    lines += [
        f'{port.name} = {{ role = "word", fraction = "?" }}  # of its {port.width} bits'
        for port in (*own.inputs, *own.outputs)
    ]
    error.add_note("\n".join(lines))
    return error


def _matched(
    words: Sequence[Quantity], wanted: Sequence[Quantity], subject: str
) -> tuple[Quantity, ...]:
    """A word for each of `wanted`: by name, or else in order."""
    ours, theirs = arrays(words), arrays(wanted)
    if len(words) != len(wanted):
        raise BitneuronError(
            f"{subject} must have a word for each value of {listed(list(theirs))}, {len(wanted)} "
            f"in all, and have {len(words)}: a port that packs several needs their count"
        )
    if ours.keys() == theirs.keys():
        columns = np.arange(len(words))
        return tuple(words[k] for name in theirs for k in np.ravel(columns[ours[name]]).tolist())
    if len(ours) > 1 and ours.keys() & theirs.keys():
        raise BitneuronError(f"{subject} must be {listed(list(theirs))}, not {listed(list(ours))}")
    return tuple(words)


def _initiation_interval(core: Block, settings: Table) -> int | None:
    """1 or the latency, if rows at that interval come out as each does after a reset."""
    latency, count = core.latency, len(next(iter(settings.values())))
    outputs = [name for name, x in core.signature.members.items() if x.flow == wiring.Out]
    kernel = Kernel(core, recorded=outputs)
    wanted = Machine(kernel, count).step(latency + 1, settings)

    def keeps_up(interval: int) -> bool:
        row_on_clock = np.minimum(np.arange(count * interval + latency) // interval, count - 1)
        streamed = {name: codes[row_on_clock, None] for name, codes in settings.items()}
        seen = Machine(kernel).step(len(row_on_clock), streamed)
        found = {name: seen[name][latency::interval, 0][:count] for name in outputs}
        return all(np.array_equal(found[name], wanted[name][-1]) for name in outputs)

    return next(filter(keeps_up, (1, max(latency, 1))), None)
