"""A user's own block or rig, as a design like the built-in ones."""

import inspect
from collections.abc import Collection
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from amaranth import Const

from bitneuron.designs.design import Quantity
from bitneuron.designs.enumeration import enumerate_chains
from bitneuron.designs.own_base import OneInstance, OwnDesign, is_number
from bitneuron.designs.restarts import require_restart
from bitneuron.designs.stream import FINE_WIDTH, Curve, Ideal, StreamDesign
from bitneuron.designs.wrapper import Survey, Wrapper, survey
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.rigs.streams import StreamRig
from bitneuron.hdl.sources import Sources
from bitneuron.sim.fast import Unsupported
from bitneuron.sim.fast.netlist import Netlist
from bitneuron.sim.theory.chain import Chain, TooLarge
from bitneuron.sim.theory.patterns import pattern_chances
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.user_code import blaming

CORRELATIONS: dict[Any, float] = {"independent": 0.0, "shared": 1.0}


@dataclass(frozen=True, kw_only=True)
class OwnRig(OwnDesign):
    """A user's subclass of `Rig`. Its `whole` may name settings that are plain numbers."""

    name = "rig"

    @cached_property
    def sample(self) -> Rig:
        with blaming(self._where):
            rig = self.component()
            if not rig.results:
                raise BitneuronError("the rig has no output")
            # Runners and builds elaborate a rig more than once, which not every component allows.
            for _ in range(2):
                Netlist(rig, {}, reset=False).require_no_loops()
            require_restart(rig)
        return rig

    @property
    def whole(self) -> tuple[str, ...]:  # type: ignore[override]
        def fits(names: Any) -> bool:
            return isinstance(names, Collection) and set(names) <= self.sample.settings.keys()

        return tuple(self._stated("whole", (), fits, "a tuple of the names of inputs"))

    def rig(self) -> Rig:
        with blaming(self._where):
            rig = self.component()
            rig.elaborate(None)  # This sets `countable`, and marks its parts as used for Amaranth.
            rig._MustUse__silence = True
        rig = copy(rig)  # It may be the user's only instance, which must stay as it is.
        rig.shorten(min(rig.max_bits, rig.countable))
        return rig

    def _grouped(self, row: list[float]) -> dict[str, Any]:
        given: dict[str, Any] = {}
        for each, value in zip(self.takes, row, strict=True):
            value = round(value) if each.port in self.whole else value
            given[each.port] = value if each.index is None else [*given.get(each.port, ()), value]
        return given

    @property
    def results_are_counts(self) -> bool:
        return False

    @property
    def caveat(self) -> str:
        return "a rig of your own has no theory, so it is only measured"


@dataclass(frozen=True, kw_only=True)
class OwnBlock(OwnDesign):
    """Any component whose inputs and outputs are streams, with the theory that its RTL implies.

    Each input port has a value of its own, and each of its bits a separate stream of that value.
    Unless they are given, `correlation` is the block's attribute of that name, and `width` is finer
    with several inputs. If `make` has the keyword `sources`, that is given the rig's allocator.
    """

    name = "block"
    width: int | None = None
    source: str = "lfsr"
    correlation: float | None = None

    @cached_property
    def survey(self) -> Survey:
        """The block's ports and its requests for streams."""
        asks = "sources" in inspect.signature(self.make).parameters

        def make(sources: Sources) -> Any:
            return self._made(**{"sources": sources} if asks else {})

        return survey(make, self._where)

    @property
    def sample(self) -> Any:
        return self.survey.sample

    @property
    def scc(self) -> float:
        """The correlation that the inputs are given."""
        words, wanted = list(CORRELATIONS), f"a number, {' or '.join(CORRELATIONS)}"
        stated = self._stated("correlation", 0, lambda x: is_number(x) or x in words, wanted)
        chosen = stated if self.correlation is None else self.correlation
        return float(CORRELATIONS.get(chosen, chosen))

    @property
    def _width(self) -> int:
        fitting = WIDTH if len(self.survey.inputs) == 1 else FINE_WIDTH
        return fitting if self.width is None else self.width

    def block(self) -> Wrapper:
        """A new instance of the user's block."""
        return Wrapper(self.survey)

    def rig(self) -> StreamRig:
        found, block, sources = self.survey, self.block(), Sources()
        block.ask(sources)
        counts = ["count"] if len(found.outputs) == 1 else [f"{o}_count" for o in found.outputs]
        inputs = {_setting(name, found, counts): getattr(block, name) for name in found.inputs}
        outputs = {c: getattr(block, o) for c, o in zip(counts, found.outputs, strict=True)}
        return StreamRig(
            block,
            inputs=inputs,
            outputs=outputs,
            width=self._width,
            source=self.source,
            correlation=self.scc,
            sources=sources,
        )

    @property
    def takes(self) -> tuple[Quantity, ...]:
        named = zip(super().takes, self.survey.inputs, strict=True)
        return tuple(each if name == "i" else replace(each, name=name) for each, name in named)

    @property
    def gives(self) -> tuple[Quantity, ...]:
        named = zip(super().gives, self.survey.outputs, strict=True)
        alias = {} if "output" in self.survey.outputs else {"o": "output"}
        return tuple(replace(each, name=alias.get(o, o)) for each, o in named)

    def _grouped(self, row: list[float]) -> dict[str, Any]:
        values = dict(zip(self.survey.inputs, row, strict=True))
        members = self.survey.members.items()
        return {name: values.get(name, [values[port] for port in ports]) for name, ports in members}

    def _chances(self, p: Floats) -> Floats:
        """The chance of each pattern of the block's input bits, with its random bits above them."""
        found = self.survey
        streams = np.repeat(p.reshape(len(p), -1), list(found.inputs.values()), axis=1)
        own = [
            0.5 if draw.value is None else draw.value.value / 2**draw.width
            for draw in found.draws
            for _ in draw.o
        ]
        given = pattern_chances(streams, self.scc)
        return np.hstack([chance * given for chance in pattern_chances(np.array([own]))[0]])

    @cached_property
    def _theory(self) -> list[Chain] | str:
        found = self.survey
        if not all(x.plain and isinstance(x.value, Const | None) for x in found.draws):
            return "the block's own streams are shared, even or variable, so it is only measured"
        inputs = [*found.inputs, *["drawn"] * bool(found.draws)]
        try:
            return enumerate_chains(self.block(), inputs, found.outputs, self._chances)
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

    def _long_run(self, curve: Curve, codes: Any) -> tuple[Floats, Floats | float]:
        if isinstance(self._theory, str) or self.caveat:
            return super()._long_run(curve, codes)
        return self._theory[curve.output].long_run(self.probabilities(curve, codes)), 0.0


def _setting(port: str, found: Survey, counts: list[str]) -> str:
    """The name of the rig's setting for a block's input. It avoids the rig's own attributes."""
    if port == "i" and "value" not in found.inputs:
        return "value"
    taken = {*counts, *dir(Rig({})), *dir(StreamRig), "block", "count"}
    return port + "_value" * (port in taken)


def own_design(thing: Any) -> StreamDesign:
    """A design from a class, a function that makes a block, or one instance."""
    if not callable(thing):
        kind = OwnRig if isinstance(thing, Rig) else OwnBlock
        return kind(make=OneInstance(thing))
    is_rig = isinstance(thing, type) and issubclass(thing, Rig)
    return OwnRig(make=thing) if is_rig else OwnBlock(make=thing)
