"""Triple modular redundancy (TMR): chosen registers in triplicate, behind majority voters.

This rewrites an elaborated design. A register `q` becomes a wire with the majority of three
copies, and each copy loads the next value that the design works out from that wire. So feedback
goes through the voter, and a flipped copy is outvoted at once and repaired at the next edge, even
while the register is not enabled. The logic and the voter are not triplicated.

The copies are one signal, with the register's name and three times its width. It is marked `keep`,
or synthesis would merge them again. Synthesis would also merge three small RAMs, so a RAM is first
turned into flip-flops. One of more than `MAX_MEMORY_BITS` is left as it is.
"""

import re
from collections.abc import Sequence
from difflib import get_close_matches
from fnmatch import fnmatchcase
from typing import Any

from amaranth import Cat, Fragment, Module, Shape, Signal, Value
from amaranth.hdl import MemoryInstance, _ast, _xfrm
from amaranth.lib import wiring

from bitneuron.hdl.rigs.rig import Part, Rig, Timing
from bitneuron.support.errors import BitneuronError

MAX_MEMORY_BITS = 8192


class Hardened(wiring.Component):
    """`inner`, on the same ports, with the registers that fit `patterns` in triplicate.

    A pattern is a dotted name, with `*` for any text, and `[3]` at its end for one bit. A memory
    is hardened whole if any part of it fits.
    """

    _MustUse__silence = True

    def __init__(self, inner: wiring.Component, patterns: Sequence[str]) -> None:
        self._inner, self._patterns = inner, patterns

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_inner"), name)

    @property
    def signature(self) -> wiring.Signature:
        return self._inner.signature

    def elaborate(self, platform: object) -> Fragment:
        fragment = _xfrm.FragmentTransformer()(Fragment.get(self._inner, platform))  # A copy.
        selection = _Selection(self._patterns)
        _harden(fragment, "", selection)
        selection.require_all_used()
        return fragment


class HardenedRig(Hardened, Rig):
    """The same for a rig, whose protocol and timing do not change."""

    @property
    def pipelined(self) -> bool:  # type: ignore[override]
        return self._inner.pipelined

    @property
    def uses_dsp(self) -> bool:  # type: ignore[override]
        return self._inner.uses_dsp

    @property
    def sequencer(self) -> Any:
        return self._inner.sequencer

    @property
    def harness(self) -> dict[str, Part]:
        return self._inner.harness

    def shorten(self, bits: int) -> None:
        self._inner.shorten(bits)

    def timing(self, bits: int) -> Timing:
        return self._inner.timing(bits)

    def at_length(self, bits: int) -> Rig:
        return HardenedRig(self._inner.at_length(bits), self._patterns)


def hardened(component: wiring.Component, patterns: Sequence[str]) -> Any:
    """A component or a rig, hardened unless there are no `patterns`, or it is so already."""
    if not patterns or isinstance(component, Hardened):
        return component
    return (HardenedRig if isinstance(component, Rig) else Hardened)(component, patterns)


class _Selection:
    """Which bits the patterns choose, and which of them have chosen nothing so far."""

    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns, self._unused = patterns, dict.fromkeys(patterns)
        self._names: list[str] = []
        self.too_large: list[str] = []

    def mask(self, name: str, driven: int = -1) -> int:
        """The chosen bits, among those that are `driven`, of the register `name`."""
        self._names.append(name)
        chosen = 0
        for pattern in self._patterns:
            path, _, indices = pattern.partition("[")
            # Where two things have one name, Amaranth's netlist tells them apart by a suffix.
            if fnmatchcase(name, path) or fnmatchcase(name, re.sub(r"\$\d+", "", path)):
                bit = re.fullmatch(r"(\d{1,9})\]", indices)
                if bits := driven & (1 << int(bit[1]) if bit else 0 if indices else -1):
                    chosen |= bits
                    self._unused.pop(pattern, None)
        return chosen

    def require_all_used(self) -> None:
        for pattern in self._unused:
            if any(fnmatchcase(name, pattern.partition("[")[0]) for name in self.too_large):
                raise BitneuronError(
                    f"{pattern!r} is too large to harden: the limit is {MAX_MEMORY_BITS:,} bits"
                )
            alike = [name for name in self._names if name.endswith(f".{pattern}")][:4]
            nearest = ", ".join(alike or get_close_matches(pattern, self._names, 4, 0)) or "none"
            raise BitneuronError(
                f"no register to harden fits {pattern!r}: the nearest are {nearest}"
            )


def _harden(fragment: Fragment, prefix: str, selection: _Selection) -> None:
    for domain in fragment.statements.keys() - {"comb"}:
        collector = _xfrm.LHSMaskCollector()
        collector.visit_stmt(fragment.statements[domain])
        registers = [
            (signal, driven, selection.mask(prefix + signal.name, driven))
            for signal, driven in collector.masks()
        ]
        if any(chosen for _, _, chosen in registers):
            _triplicate(fragment, domain, registers)

    for index, (child, name, source_line) in enumerate(fragment.subfragments):
        path = prefix + (name or f"U${index}")
        if not isinstance(child, MemoryInstance):
            _harden(child, f"{path}.", selection)
        elif Shape.cast(child._data.shape).width * child._data.depth <= MAX_MEMORY_BITS:
            reads = sum(port._domain != "comb" for port in child._read_ports)
            sizes = {f"{path}.read{k}": Shape.cast(child._data.shape).width for k in range(reads)}
            if child._write_ports:
                sizes[path] = child._data.depth
            if sum(bool(selection.mask(each, (1 << size) - 1)) for each, size in sizes.items()):
                child = Fragment.get(_as_flip_flops(child), None)
                _harden(child, "", _Selection(["*"]))
                fragment.subfragments[index] = child, name, source_line
        else:
            selection.too_large.append(path)


def _triplicate(fragment: Fragment, domain: str, registers: list[tuple[Signal, int, int]]) -> None:
    """Rewrite a domain's statements. A register comes with masks of its driven and chosen bits."""
    statements = fragment.statements.pop(domain)
    next_values = _ast.SignalDict()
    for signal, driven, chosen in registers:
        next_value = next_values[signal] = Signal(signal.shape(), name="")
        fragment.add_statements("comb", next_value.eq(signal))
        plain, voted = _bits_of(driven & ~chosen), _bits_of(chosen)
        if plain:
            fragment.add_statements(domain, _select(signal, plain).eq(_select(next_value, plain)))
        if voted:
            # Bits that start at 1 are stored inverted. Yosys would do that for an iCE40, and then
            # short the inverters of the kept copies together.
            inverted = sum((signal.init >> bit & 1) << k for k, bit in enumerate(voted))
            stored = (_select(next_value, voted) ^ inverted)[: len(voted)]
            copies = Signal(
                3 * len(voted), name=signal.name, reset_less=signal.reset_less, attrs={"keep": 1}
            )
            a, b, c = (copies.word_select(k, len(voted)) for k in range(3))
            majority = a & b | a & c | b & c
            fragment.add_statements(domain, copies.eq(stored.replicate(3)))
            fragment.add_statements("comb", _select(signal, voted).eq(majority ^ inverted))
    fragment.add_statements("comb", _Assignments(next_values).on_statement(statements))
    fragment.add_statements(domain, _OtherStatements().on_statement(statements))


def _bits_of(mask: int) -> list[int]:
    return [bit for bit in range(mask.bit_length()) if mask >> bit & 1]


def _select(signal: Signal, bits: list[int]) -> Value:
    return signal[:] if len(bits) == len(signal) else Cat(signal[bit] for bit in bits)


class _Assignments(_xfrm.StatementTransformer):
    """Keeps only the assignments, and makes them assign to `targets`, in place of their signals."""

    def __init__(self, targets: Any) -> None:
        self._targets = targets

    def on_Assign(self, statement: Any) -> Any:
        return _ast.Assign(self._target(statement.lhs), statement.rhs)

    def on_Print(self, statement: Any) -> list[Any]:
        return []

    on_Property = on_Print

    def _target(self, value: Value) -> Value:
        """An index or a test within a target is read, so it stays as it is."""
        match value:
            case _ast.Slice():
                return self._target(value.value)[value.start : value.stop]
            case _ast.Part():
                return _ast.Part(self._target(value.value), value.offset, value.width, value.stride)
            case _ast.Concat():
                return Cat(map(self._target, value.parts))
            case _ast.SwitchValue():
                cases = [(patterns, self._target(each)) for patterns, each in value.cases]
                return _ast.SwitchValue(value.test, cases)
            case _ast.Operator():  # A change of signedness.
                return self._target(value.operands[0])
        return self._targets[value]


class _OtherStatements(_xfrm.StatementTransformer):
    """Keeps only prints and assertions, which must stay on the clock edge."""

    def on_Assign(self, statement: Any) -> list[Any]:
        return []


def _as_flip_flops(memory: Any) -> Module:
    """A memory's logic, with a register for each row and for each synchronous read port."""
    m, width = Module(), Shape.cast(memory._data.shape).width
    rows = [Value.cast(row & (1 << width) - 1) for row in memory._data.init._raw]
    if memory._write_ports:
        rows = [
            Signal(width, name=f"row{k}", init=row.value, reset_less=True)
            for k, row in enumerate(rows)
        ]
    for port in memory._write_ports:
        for address, row in enumerate(rows):
            with m.If(port._addr == address):
                _write(m, port._domain, row, port)

    synchronous = 0
    for port in memory._read_ports:
        data = Signal(width, name="")
        with m.Switch(port._addr):
            for address, row in enumerate(rows):
                with m.Case(address):
                    m.d.comb += data.eq(row)
        for write in (memory._write_ports[index] for index in port._transparent_for):
            with m.If(write._addr == port._addr):
                _write(m, "comb", data, write)
        if port._domain != "comb":
            row, data = data, Signal(width, name=f"read{synchronous}", reset_less=True)
            with m.If(port._en):
                m.d[port._domain] += data.eq(row)
            synchronous += 1
        m.d.comb += port._data.eq(data)
    return m


def _write(m: Module, domain: str, target: Value, port: Any) -> None:
    """Assign to the parts of `target` that a write port enables."""
    for k, enable in enumerate(port._en):
        part = slice(k * port._granularity, (k + 1) * port._granularity)
        with m.If(enable):
            m.d[domain] += target[part].eq(port._data[part])
