"""A user's block, in Amaranth or in Verilog, with the rig and the theory that its ports imply."""

import json
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from amaranth import Const, Fragment, Shape
from amaranth.lib import wiring
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import In, Out

from bitneuron.designs.design import Mismatch, Quantity
from bitneuron.designs.enumeration import enumerate_chains
from bitneuron.designs.own.base import OwnDesign
from bitneuron.designs.own.ports import UNDECLARED, BlockPort, PlainBlock, ports_of, shapes_of
from bitneuron.designs.stream import FINE_WIDTH, Curve, Ideal
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.rigs.streams import StreamRig, Word
from bitneuron.hdl.source import one_design
from bitneuron.hdl.sources import Draw, Sources
from bitneuron.sim.fast import Unsupported
from bitneuron.sim.fast.netlist import Netlist
from bitneuron.sim.theory.chain import Chain, TooLarge
from bitneuron.sim.theory.patterns import grouped_chances, pattern_chances
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import BitneuronError, ParameterError
from bitneuron.support.text import listed
from bitneuron.support.user_code import UserCodeError, blaming

MAX_WORD = 52
"""The widest word that a float holds exactly."""


@dataclass(frozen=True, kw_only=True)
class OwnBlock(OwnDesign):
    """A user's block as a design, with the exact theory that its RTL implies.

    `make` is its class, or a function that makes it. If that has the keyword `sources`, it is given
    the rig's allocator. `source` is the kind of generator, and `width` the bits of an input's
    value: 7 for one input, and 16 for several. `correlation` overrides the one that it declares.
    """

    name = "block"
    width: int | None = None
    source: str = "lfsr"
    correlation: float | None = None

    def _instance(self, sources: Sources) -> Any:
        return self.maker(sources, **self.arguments)

    @cached_property
    def _sampled(self) -> tuple[Any, list[Draw]]:
        with blaming(self.maker.where):
            sample = self._instance(sources := Sources())
            if not isinstance(sample, wiring.Component):
                raise BitneuronError(
                    "a block must be an amaranth.lib.wiring.Component, "
                    "and a formula needs @bitneuron.circuit"
                )
            if not hasattr(sample, "signature"):
                raise BitneuronError("the block's __init__ must call super().__init__()")
            with one_design():
                if "sync" in Fragment.get(sample, None).domains:
                    raise BitneuronError("the rig supplies the sync domain: do not define another")
        return sample, sources.draws

    @property
    def sample(self) -> Any:
        return self._sampled[0]

    @property
    def draws(self) -> list[Draw]:
        """The streams and numbers that the block asks its allocator for."""
        return self._sampled[1]

    @cached_property
    def ports(self) -> tuple[BlockPort, ...]:
        """Each port of the block, with its role."""
        with blaming(self.where):
            return ports_of(self.sample, self.declaration)

    @property
    def inputs(self) -> list[BlockPort]:
        """The input ports that are not tied."""
        return [port for port in self.ports if port.flow == In and port.role.kind != "tie"]

    @property
    def outputs(self) -> list[BlockPort]:
        """The output ports."""
        return [port for port in self.ports if port.flow == Out]

    @property
    def is_binary(self) -> bool:
        """Whether all its inputs and outputs are words."""
        return all(port.role.kind == "word" for port in (*self.inputs, *self.outputs))

    @property
    def latency(self) -> int | None:
        """The clocks from its inputs to its outputs, if that is declared."""
        return self.declaration.latency

    def own_block(self, use: str) -> Self:
        return self

    def plain_block(self) -> PlainBlock:
        """A new instance behind plain ports, to run once from power-on. It needs no roles."""
        where, shapes = self.maker.where, shapes_of(self.sample, self.ports)
        return PlainBlock(
            self._instance, where, self.ports, self.draws, restartable=False, shapes=shapes
        )

    def block(self) -> PlainBlock:
        """A new instance behind plain ports, which `ResetInserter` returns to its initial state."""
        _ = self._checked
        return PlainBlock(self._instance, self.maker.where, self.ports, self.draws)

    @cached_property
    def _checked(self) -> bool:
        """Refuse a block unless it is sound logic that a rig can drive and restart."""
        if undeclared := [port for port in self.inputs if port.role == UNDECLARED]:
            raise self._asking_for_roles(undeclared)
        with blaming(self.maker.where):
            if not self.outputs:
                raise BitneuronError("the block has no output")
            if not any(port.values for port in self.inputs):
                raise BitneuronError("the block has no input")
            block = PlainBlock(self._instance, self.maker.where, self.ports, self.draws)
            netlist = Netlist(block, {}, reset=False)
            netlist.require_no_loops()
        for what, place in netlist.survivors():
            if place not in block.restored_rams:
                raise UserCodeError(place, f"start could not restore {what}, so runs would differ")
        return True

    def _asking_for_roles(self, undeclared: list[BlockPort]) -> UserCodeError:
        """The refusal of wide inputs with no role. Its note is a TOML file to start from."""
        names, source = listed([port.name for port in undeclared]), self.sample.imported_from
        how = (
            "add it under [ports]" if self.declared_in else "complete this TOML file, and run that"
        )
        error = UserCodeError(self.where, f"a wide input needs a role, so give {names} one: {how}")
        lines = ["[ports]"]
        if not self.declared_in:
            files = json.dumps([path.as_posix() for path in source.files], ensure_ascii=False)
            lines = [f"verilog = {files}", f"module = {json.dumps(self.title)}", "", *lines]
        lines += [
            '# "streams": each bit has its own value   "word": a binary number that is held',
            '# "copies": all bits have one value       "random": a new uniform number each clock',
            "# or a whole number, to tie the port to",
            *(f'{port.name} = ""  # {port.width} bits' for port in undeclared),
        ]
        error.add_note("\n".join(lines))
        return error

    @property
    def scc(self) -> float:
        """The correlation of any two input streams, but for those in `shared` groups."""
        chosen = self.declaration.correlation if self.correlation is None else self.correlation
        return float(chosen or 0)

    @cached_property
    def groups(self) -> dict[tuple[str, int], Hashable]:
        """The `shared` group of each input stream that is in one, by its port and its bit."""
        shared = self.declaration.shared if self.correlation is None else None
        streams = [(x, bit) for x in self.inputs if x.carries_streams for bit in range(x.width)]
        found: dict[tuple[str, int], Hashable] = {}
        for group, names in enumerate(shared or ()):
            for name in names:
                named = [
                    (port.name, bit)
                    for port, bit in streams
                    if name in (port.name, port.member, f"{port.name}[{bit}]")
                ]
                if not named:
                    raise UserCodeError(
                        self.where, f"shared has {name!r}, which is no input stream"
                    )
                if any(found.setdefault(stream, group) != group for stream in named):
                    raise UserCodeError(self.where, f"shared has {name!r} in two groups")
        return found

    @cached_property
    def _rig_names(self) -> dict[str, str]:
        """The name of the rig's setting or result for each port. It avoids the rig's own names."""
        names = {
            port.name: "count" if len(self.outputs) == 1 else f"{port.name}_count"
            for port in self.outputs
        }
        taken = {*names.values(), *dir(Rig({})), *dir(StreamRig), "block", "count"}
        inputs = [port.name for port in self.inputs if port.values]
        for name in inputs:
            is_plain = name == "i" and "value" not in inputs
            names[name] = "value" if is_plain else name + "_value" * (name in taken)
        return names

    def rig(self) -> StreamRig:
        block, sources, names = self.block(), Sources(), self._rig_names
        block.ask(sources)

        def streams(ports: list[BlockPort]) -> dict[str, Any]:
            return {
                names[x.name]: [*getattr(block, x.name)] if x.values > 1 else getattr(block, x.name)
                for x in ports
                if x.carries_streams
            }

        def words(ports: list[BlockPort]) -> dict[str, Word]:
            chosen = (port for port in ports if port.role.kind == "word")
            return {names[x.name]: Word(getattr(block, x.name), self._shape(x)) for x in chosen}

        several = sum(port.values for port in self.inputs if port.carries_streams) > 1
        rig = StreamRig(
            block,
            inputs=streams(self.inputs),
            outputs=streams(self.outputs),
            held=words(self.inputs),
            final=words(self.outputs),
            width=(FINE_WIDTH if several else WIDTH) if self.width is None else self.width,
            source=self.source,
            correlation=self.scc,
            groups={(names[port], bit): group for (port, bit), group in self.groups.items()},
            sources=sources,
        )
        for port in self.inputs:
            if port.role.kind == "random":
                rig.feed(getattr(block, port.name), self.source)
        return rig

    def _shape(self, word: BlockPort) -> Shape | ArrayLayout:
        shape = Shape(word.width // word.values, bool(word.role.signed))
        if shape.width > MAX_WORD:
            cause = f"{word.name} has {shape.width} bits, and a word at most {MAX_WORD}"
            raise UserCodeError(self.where, f"{cause}: if it packs several, give their count")
        return ArrayLayout(shape, word.values) if word.values > 1 else shape

    @cached_property
    def takes(self) -> tuple[Quantity, ...]:
        return self._quantities(self.inputs, super().takes, {"i": self._rig_names.get("i", "")})

    @cached_property
    def gives(self) -> tuple[Quantity, ...]:
        is_taken = any(port.name == "output" for port in self.outputs)
        return self._quantities(self.outputs, super().gives, {} if is_taken else {"o": "output"})

    def _quantities(
        self, ports: list[BlockPort], of_rig: tuple[Quantity, ...], aliases: Mapping[str, str]
    ) -> tuple[Quantity, ...]:
        """The rig's quantities in the order of `ports`, under their names and in their formats."""
        by_place = {(each.port, each.index): each for each in of_rig}
        found = []
        for port in ports:
            for index in range(port.values) if port.values != 1 else [None]:
                name = (
                    aliases.get(port.name, port.name) if index is None else f"{port.name}[{index}]"
                )
                each = replace(by_place[self._rig_names[port.name], index], name=name)
                if port.role.kind == "word":
                    shape = Shape(port.width // port.values, bool(port.role.signed))
                    each = each.as_word(shape, port.role.fraction)
                found.append(each)
        return tuple(found)

    @cached_property
    def _ideal_arguments(self) -> dict[str, int | list[int]]:
        arguments: dict[str, Any] = {}
        first = 0
        for port in (port for port in self.inputs if port.values):
            columns = list(range(first, first + port.values))
            first += port.values
            if port.name == port.member and port.values == 1:
                arguments[port.member] = columns[0]
            else:
                arguments.setdefault(port.member, []).extend(columns)
        return arguments

    @property
    def results_are_counts(self) -> bool:
        return all(port.carries_streams for port in self.outputs)

    @property
    def length(self) -> int:
        if self.is_binary and self.latency is not None:
            return max(self.latency, 1)
        return super().length

    def require_length(self, bits: int) -> None:
        if self.is_binary and bits < (self.latency or 0):
            raise ParameterError(f"{self.title} needs {self.latency} clocks, and bits is {bits}")

    def check_results(self, rows: Floats, outputs: Floats, bits: int) -> Mismatch | None:
        mismatch = super().check_results(rows, outputs, bits)
        if mismatch and self.is_binary and self.latency is not None:
            return replace(mismatch, longer_may_help=False)  # That would hide a wrong latency.
        return mismatch

    def _chances(self, p: Floats) -> Floats:
        """The chance of each pattern of the block's input bits, with its drawn bits above them."""
        values = iter(p.reshape(len(p), -1).T)
        ones: list[Floats] = []
        streams = []
        for port in self.inputs:
            if port.carries_streams:
                streams += [(len(ones) + bit, (port.name, bit)) for bit in range(port.width)]
            ones += _chances_of_ones(port, [next(values) for _ in range(port.values)], len(p))
        groups: dict[Hashable, list[int]] = {}
        for column, stream in streams:
            if self.scc or stream in self.groups:
                groups.setdefault(self.groups.get(stream), []).append(column)
        given = grouped_chances(np.column_stack(ones), list(groups.values()), self.scc or 1)
        drawn = [
            0.5 if draw.value is None else draw.value.value / 2**draw.width
            for draw in self.draws
            for _ in draw.o
        ]
        return np.hstack([chance * given for chance in pattern_chances(np.array([drawn]))[0]])

    @cached_property
    def _theory(self) -> list[Chain] | str:
        """The Markov chain of each output, or why there is none."""
        if not self.results_are_counts:
            return "an output is a word, which has no theory, so it is only measured"
        if not all(x.plain and isinstance(x.value, Const | None) for x in self.draws):
            return "the block's own streams are shared, even or variable, so it is only measured"
        inputs = [port.name for port in self.inputs] + ["drawn"] * bool(self.draws)
        outputs = [port.name for port in self.outputs]
        try:
            return enumerate_chains(self.block(), inputs, outputs, self._chances)
        except (TooLarge, Unsupported) as error:
            return f"{error}, so it is only measured"

    @property
    def caveat(self) -> str | None:
        return self._theory if isinstance(self._theory, str) else super().caveat

    def curves(self) -> list[Curve]:
        if isinstance(self._theory, str):
            return super().curves()
        return [
            replace(
                curve, law=chain.law, ideal=curve.ideal or Ideal("the long run", chain.long_run)
            )
            for curve, chain in zip(super().curves(), self._theory, strict=True)
        ]

    def _long_run(self, curve: Curve, codes: Integers) -> tuple[Floats, Floats | float]:
        if isinstance(self._theory, str) or self.caveat:
            return super()._long_run(curve, codes)
        return self._theory[curve.output].long_run(self.probabilities(curve, codes)), 0.0


def _chances_of_ones(port: BlockPort, shares: list[Floats], rows: int) -> list[Floats]:
    """The chance of a 1 on each bit of an input, given its values as shares of their ranges."""
    match port.role.kind:
        case "random":
            return [np.full(rows, 0.5)] * port.width
        case "copies":
            return shares * port.width
        case "streams":
            return shares
    width = port.width // port.values
    sign = bool(port.role.signed) << width - 1  # A code counts from the lowest value.
    words = [np.rint(share * (2**width - 1)).astype(np.int64) ^ sign for share in shares]
    return [(word >> bit & 1).astype(float) for word in words for bit in range(width)]
