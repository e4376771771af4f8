"""A user's own block, as a design like the built-in ones."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
from amaranth import Fragment, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.rigs.streams import StreamRig
from bitneuron.sim.designs.design import FIXED
from bitneuron.sim.designs.enumeration import enumerate_chain
from bitneuron.sim.designs.stream import Curve, Ideal, StreamDesign, Units, uneven
from bitneuron.sim.fast import Unsupported
from bitneuron.sim.fast.netlist import Netlist
from bitneuron.sim.theory.chain import Chain, TooLarge
from bitneuron.sim.theory.law import Floats
from bitneuron.support.errors import BitneuronError, require_choice
from bitneuron.support.user_code import UserCodeError, blaming, defined_at, run_file


class _Wrapper(Block):
    """The user's block, made afresh for each elaboration, as not every component allows two."""

    i: Signal
    o: Signal

    def __init__(self, make: Callable[[], wiring.Component], where: tuple[str, int]) -> None:
        self.make, self.where = make, where
        with blaming(where):
            self.sample = block = make()
            block._MustUse__silence = True  # This one is only looked at.
            if not isinstance(block, wiring.Component):
                raise BitneuronError("a block must be an amaranth.lib.wiring.Component")
            if not hasattr(block, "signature"):
                raise BitneuronError("the block's __init__ must call super().__init__()")
            super().__init__(_checked_ports(block))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        with blaming(self.where):
            block = self.make()
            m.submodules.own = fragment = Fragment.get(block, platform)
            if "sync" in fragment.domains:
                raise BitneuronError("the rig supplies the sync domain: do not define another")
        m.d.comb += [block.i.eq(self.i), self.o.eq(block.o)]
        return m


def _checked_ports(block: wiring.Component) -> dict[str, wiring.Member]:
    members = block.signature.members
    for name, member in members.items():
        plain = isinstance(port := getattr(block, name), Signal)
        is_input = name == "i" and plain and member.flow == In and len(port) > 0
        is_output = name == "o" and plain and member.flow == Out and len(port) == 1
        if not (is_input or is_output):
            raise BitneuronError(
                f"the ports must be i: In(n) and o: Out(1), not {name}: {member!r}"
            )
    if missing := sorted({"i", "o"} - members.keys()):
        raise BitneuronError(
            f"the ports must be i: In(n) and o: Out(1), and {missing[0]} is missing"
        )
    return {"i": In(len(block.i)), "o": Out(1)}


@dataclass(frozen=True, kw_only=True)
class OwnBlock(StreamDesign):
    """Any component with the ports `i: In(n)` and `o: Out(1)`, each bit of `i` a separate stream.

    `make` is its class, or a function that returns it. Those of its keywords that default to a
    number or text are parameters, beside `width` and `source`. If the block has a method `ideal`,
    that is the function to compute, in the units that its attribute `units` names.
    """

    name = "block"
    make: Callable[..., wiring.Component] = field(metadata=FIXED)
    arguments: Mapping[str, Any] = field(default_factory=dict, metadata=FIXED)
    width: int = WIDTH
    source: str = "lfsr"

    @property
    def title(self) -> str:
        return getattr(self.make, "__name__", self.name)

    @property
    def units(self) -> Units:  # type: ignore[override]
        units: Units = getattr(self._checked.sample, "units", "probability")
        with blaming(defined_at(self.make)):
            require_choice("units", units, ("probability", "bipolar"))
        return units

    @cached_property
    def _keywords(self) -> dict[str, Any]:
        """The keywords of `make` that are parameters, with their defaults or 0 for none."""
        named = (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        return {
            name: 0 if keyword.default is keyword.empty else keyword.default
            for name, keyword in inspect.signature(self.make).parameters.items()
            if keyword.kind in named
            and (keyword.default is keyword.empty or isinstance(keyword.default, int | float | str))
            and name not in ("signature", "src_loc_at")
        }

    @property
    def parameters(self) -> dict[str, Any]:
        return {**super().parameters, **self._keywords, **self.arguments}

    def with_parameters(self, **changes: Any) -> Self:
        own = {name: changes.pop(name) for name in self._keywords if name in changes}
        return replace(self, **changes, arguments={**self.arguments, **own})

    def block(self) -> Block:
        """A new instance of the user's block."""
        return _Wrapper(self._checked.make, self._checked.where)

    @cached_property
    def _checked(self) -> _Wrapper:
        """An instance, refused if it is not sound logic that a rig can restart."""
        where = defined_at(self.make)
        block = _Wrapper(lambda: self.make(**self.arguments), where)
        with blaming(where):
            netlist = Netlist(block, {}, reset=False)
            netlist.require_no_loops()
        for what, place in netlist.survivors():
            raise UserCodeError(place, f"start could not restore {what}, so runs would differ")
        return block

    def rig(self) -> StreamRig:
        block = self.block()
        return StreamRig(
            block,
            inputs={"value": block.i},
            outputs={"count": block.o},
            width=self.width,
            source=self.source,
        )

    def chain(self) -> Chain:
        """The block's state machine, from its RTL. Raises `TooLarge` past the stated limits."""
        return enumerate_chain(self.block())

    @cached_property
    def _theory(self) -> Chain | str:
        try:
            return self.chain()
        except (TooLarge, Unsupported) as error:
            return f"{error}, so it is only measured"

    @property
    def caveat(self) -> str | None:
        if isinstance(self._theory, str):
            return self._theory
        return uneven(self.source)

    def curves(self) -> list[Curve]:
        chain = None if isinstance(self._theory, str) else self._theory
        ideal = Ideal("the long run", chain.long_run) if chain else None
        if hasattr(self._checked.sample, "ideal"):
            ideal = Ideal("ideal", self._ideal)
            ideal.function(np.array([0.5]))
        return [Curve("output", law=chain.law if chain else None, ideal=ideal)]

    def _ideal(self, p: Floats) -> Floats:
        function, bipolar = self._checked.sample.ideal, self.units == "bipolar"
        with blaming(defined_at(function)):
            y = np.array([float(function(x)) for x in (2 * p - 1 if bipolar else p).tolist()])
            if not np.isfinite(y).all():
                raise BitneuronError("ideal must return a finite number for every input")
        return (y + 1) / 2 if bipolar else y


def from_file(spec: str) -> OwnBlock:
    """The block that `file.py:Name` names. The file is run as Python."""
    file, _, name = spec.rpartition(":") if not spec.endswith(".py") else (spec, "", "")
    names = run_file(Path(file))
    if not callable(names.get(name)):
        found = [
            f"{key} (line {defined_at(value)[1]})"
            for key, value in names.items()
            if isinstance(value, type)
            and issubclass(value, wiring.Component)
            and value.__module__ == names["__name__"]
        ]
        wanted = f"defines no class {name!r}" if name else f"needs a class's name, as {file}:Name"
        raise BitneuronError(f"{file} {wanted}: its components are {', '.join(found) or 'none'}")
    return OwnBlock(make=names[name])
