"""A user's module on binary words, as the rival of a design."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from math import ceil, log2
from typing import Any

import numpy as np
from amaranth import Cat, Module, Shape, Value
from amaranth.lib import wiring
from amaranth.lib.data import ArrayLayout

from bitneuron.analyses.cost.accuracy import Trial
from bitneuron.analyses.run import typical_rows
from bitneuron.designs.design import FIXED, Design, Quantity, arrays, on_ports
from bitneuron.designs.own import OwnBlock
from bitneuron.hdl.block import Block
from bitneuron.hdl.rigs.binary import BinaryRig
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.runners.runner import Table
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.text import listed
from bitneuron.support.user_code import blaming, defined_at

MAX_LATENCY, MAX_WORD = 1024, 52
PROBES = 256
"""How many rows a module's rate is measured on: random ones, as a user's may be alike."""


class _Words(Block):
    """The user's module, with an array of unsigned words for each of `like`'s inputs and outputs.

    `takes` and `gives` are `like`'s, each on its word, whose shape is in `shapes`.
    """

    def __init__(self, own: OwnBlock, like: Design, latency: int = 0) -> None:
        self.latency, self._own = latency, own
        self.shapes: dict[str, Shape] = {}
        self._inner: dict[str, Value] = {}
        with blaming(defined_at(own.make)):
            self._module = own.component()
            if not isinstance(self._module, wiring.Component):
                raise BitneuronError("a baseline must be an Amaranth wiring.Component")
        members: dict[str, wiring.Member] = {}
        self.takes = self._match(like.takes, wiring.In, members)
        self.gives = self._match(like.gives, wiring.Out, members)
        super().__init__(members)

    def _match(
        self, quantities: Sequence[Quantity], flow: wiring.Flow, members: dict[str, wiring.Member]
    ) -> tuple[Quantity, ...]:
        ports: dict[str, list[Any]] = {}
        for path, member, value in self._module.signature.flatten(self._module):
            if member.flow == flow:
                is_array = isinstance(member.shape, ArrayLayout)
                ports.setdefault(path[0], []).extend(value if is_array else [value])
        groups, kind = arrays(quantities), "inputs" if flow == wiring.In else "outputs"
        if len(ports) == 1:
            groups = dict.fromkeys(ports, slice(len(quantities)))
        if len(groups) != len(ports) or 0 < len(groups.keys() & ports.keys()) < len(ports):
            found = listed(list(ports)) or "none"
            raise BitneuronError(
                f"{self._own.title} must have the {kind} {listed(list(groups))}, and has {found}"
            )
        matched: list[Quantity] = []
        for (name, columns), in_order in zip(groups.items(), ports, strict=True):
            some = quantities[columns] if isinstance(columns, slice) else [quantities[columns]]
            name = name if name in ports else in_order
            words = [Value.cast(x) for x in ports[name]]
            width, spare = divmod(len(Cat(words)), len(some))
            if spare or not 0 < width <= MAX_WORD or len(words) not in (1, len(some)):
                raise BitneuronError(
                    f"{name} of {self._own.title} must be {len(some)} equal words, "
                    f"of 1 to {MAX_WORD} bits each"
                )
            members[port := f"{flow.value}{len(members)}"] = flow(ArrayLayout(width, len(some)))
            self._inner[port], self.shapes[port] = Cat(words), Shape(width, words[0].shape().signed)
            matched += [replace(each, port=port, index=k) for k, each in enumerate(some)]
        return tuple(matched)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.module = self._module
        for name, member in self.signature.members.items():
            outer, inner = Value.cast(getattr(self, name)), self._inner[name]
            m.d.comb += inner.eq(outer) if member.flow == wiring.In else outer.eq(inner)
        return m


@dataclass(frozen=True)
class _Format:
    """A word of `shape` in two's complement or unsigned, whose last bit is worth 2^`power`."""

    shape: Shape
    power: int

    def codes(self, values: Floats) -> Any:
        half, signed = 2 ** (self.shape.width - 1), self.shape.signed
        numbers = np.rint(values / 2.0**self.power).clip(-half * signed, half * (2 - signed) - 1)
        return numbers.astype(np.int64) % (2 * half)

    def values(self, codes: Any) -> Floats:
        half = self.shape.signed << self.shape.width - 1
        return ((codes.astype(np.int64) ^ half) - half) * 2.0**self.power


@dataclass(frozen=True, kw_only=True)
class Baseline(Design):
    """`own`'s module, which computes what `like` does, on fixed-point words. Make it with `fit`."""

    name = "baseline"
    own: OwnBlock = field(metadata=FIXED)
    like: Design = field(metadata=FIXED)
    latency: int = field(metadata=FIXED)
    interval: int | None = field(default=None, metadata=FIXED)
    inputs: dict[Quantity, _Format] = field(metadata=FIXED)
    outputs: dict[Quantity, _Format] = field(metadata=FIXED)

    @property
    def title(self) -> str:
        return self.own.title

    @property
    def keywords(self) -> dict[str, Any]:
        return self.own.keywords

    def rig(self) -> BinaryRig:
        return BinaryRig(_Words(self.own, self.like, self.latency), self.interval)

    @property
    def takes(self) -> tuple[Quantity, ...]:
        return tuple(self.inputs)

    @property
    def gives(self) -> tuple[Quantity, ...]:
        return tuple(self.outputs)

    def encode(self, rows: Floats) -> Table:
        columns = zip(self.inputs.items(), rows.T, strict=True)
        return on_ports({each: form.codes(values) for (each, form), values in columns})

    def decode(self, results: Table, bits: int) -> Floats:
        return np.column_stack([form.values(x.column(results)) for x, form in self.outputs.items()])


def fit(own: OwnBlock, like: Design, trial: Trial) -> Baseline:
    """Find the module's latency, and where the binary point of each word is.

    An input's is where its range just fits, and an output's where its error is least.
    """
    if trial.wanted is None:
        raise BitneuronError(f"{like.title} has no ideal to hold {own.title} against")
    words = _Words(own, like)
    inputs: dict[Quantity, _Format] = {}
    for port, shape in words.shapes.items():
        if some := [each for each in words.takes if each.port == port]:
            signed = shape.signed or any(each.low < 0 for each in some)
            top = ceil(log2(max(max(-each.low, each.high) for each in some) or 1))
            form = _Format(Shape(shape.width, signed), top + signed - shape.width)
            inputs |= dict.fromkeys(some, form)
    draft = Baseline(own=own, like=like, latency=0, inputs=inputs, outputs={})

    rows = np.vstack([trial.rows[:PROBES], typical_rows(like, PROBES, trial.seed)])
    ports = list(dict.fromkeys(each.port for each in words.gives))
    with blaming(defined_at(own.make)):
        machine = Machine(Kernel(words, recorded=ports), len(rows))
    seen, latency = machine.step(1, draft.encode(rows)), 0
    for clock in range(1, 2 * MAX_LATENCY):
        before, seen = seen, machine.step()
        latency = latency if all(np.array_equal(before[x], seen[x]) for x in ports) else clock
    if latency > MAX_LATENCY:
        raise BitneuronError(
            f"the outputs of {own.title} do not settle in {MAX_LATENCY:,} clocks of held inputs"
        )
    outputs: dict[Quantity, _Format] = {}
    for port in ports:
        columns = [k for k, each in enumerate(words.gives) if each.port == port]
        form = _best(
            words.shapes[port].width, seen[port][-1, :PROBES], trial.wanted[:PROBES, columns]
        )
        outputs |= {words.gives[k]: form for k in columns}
    settings = draft.encode(typical_rows(like, PROBES, trial.seed))
    interval = _initiation_interval(_Words(own, like, latency), settings)
    return replace(draft, latency=latency, interval=interval, outputs=outputs)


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


def _best(width: int, codes: Any, wanted: Floats) -> _Format:
    forms = (_Format(Shape(width, s), power) for s in (False, True) for power in range(-96, 64))
    return min(forms, key=lambda form: float(np.nansum((form.values(codes) - wanted) ** 2)))
