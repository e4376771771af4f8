"""A user's own block or rig, as a design like the built-in ones."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from amaranth import Const

from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.rigs.streams import StreamRig
from bitneuron.hdl.sources import Sources
from bitneuron.sim.designs.design import FIXED, Quantity, on_ports
from bitneuron.sim.designs.enumeration import enumerate_chains
from bitneuron.sim.designs.restarts import require_restart
from bitneuron.sim.designs.stream import (
    FINE_WIDTH,
    Curve,
    Ideal,
    StreamDesign,
    Units,
    source_caveat,
)
from bitneuron.sim.designs.wrapper import Survey, Wrapper, survey
from bitneuron.sim.fast import FastRunner, Kernel, Unsupported
from bitneuron.sim.fast.netlist import Netlist
from bitneuron.sim.runners.ports import Port
from bitneuron.sim.theory.chain import Chain, TooLarge
from bitneuron.sim.theory.law import Floats
from bitneuron.sim.theory.patterns import pattern_chances
from bitneuron.support.errors import BitneuronError, require_choice
from bitneuron.support.text import listed
from bitneuron.support.user_code import UserCodeError, blaming, defined_at

TOLERANCE = 0.05
CORRELATIONS = {None: 0.0, "independent": 0.0, "shared": 1.0}
_RUNS, _BITS, _ERRORS = 8, 1 << 18, 6
"""Without a theory, the long run is the mean of `_RUNS` runs of `_BITS` bits, and is trusted to
within `_ERRORS` standard errors."""


@dataclass(frozen=True, kw_only=True)
class _Own(StreamDesign):
    """`make` is a class or a function. Its keywords with plain defaults are parameters.

    What it makes may have `units`, a method `ideal` of its inputs, and a `tolerance`.
    """

    make: Callable[..., Any] = field(metadata=FIXED)
    arguments: Mapping[str, Any] = field(default_factory=dict, metadata=FIXED)

    @property
    @abstractmethod
    def sample(self) -> Any:
        """A checked instance, from which to read ports and attributes."""

    @abstractmethod
    def _grouped(self, row: list[float]) -> dict[str, Any]:
        """A row of inputs as the arguments of `ideal`: a number or a list for each port."""

    @property
    def _where(self) -> tuple[str, int]:
        return defined_at(self.make.kind if isinstance(self.make, _Instance) else self.make)

    @property
    def title(self) -> str:
        return getattr(self.make, "__name__", self.name)

    @property
    def units(self) -> Units:  # type: ignore[override]
        units: Units = getattr(self.sample, "units", "probability")
        with blaming(self._where):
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
            and name not in ("signature", "src_loc_at", "sources")
        }

    @property
    def keywords(self) -> dict[str, Any]:
        """The parameters that are the user's own."""
        return {**self._keywords, **self.arguments}

    @property
    def parameters(self) -> dict[str, Any]:
        return {**super().parameters, **self.keywords}

    @property
    def copyable(self) -> bool:
        return not isinstance(self.make, _Instance)

    def component(self) -> Any:
        """A new instance as the user wrote it, with no check of its ports."""
        return self._made()

    def _made(self, **more: Any) -> Any:
        keywords = inspect.signature(self.make).parameters
        unset = self._keywords.keys() - self.arguments.keys()
        if missing := [k for k, v in keywords.items() if k in unset and v.default is v.empty]:
            hint = "" if isinstance(self.make, type) else ", or for a formula @bitneuron.circuit"
            raise BitneuronError(
                f"{self.title} needs {listed(missing)}: add --set {missing[0]}=VALUE{hint}"
            )
        return self.make(**self.arguments, **more)

    def with_parameters(self, **changes: Any) -> Self:
        own = {name: changes.pop(name) for name in self._keywords if name in changes}
        return replace(self, **changes, arguments={**self.arguments, **own})

    def reference(self, rows: Floats) -> Floats | None:
        if not (ideal := getattr(self.sample, "ideal", None)):
            return None
        names = inspect.signature(ideal).parameters.keys()

        def outputs(row: list[float]) -> Iterator[float]:
            given = self._grouped(row)
            values = ideal(**given) if names >= given.keys() else ideal(*given.values())
            if isinstance(values, Mapping):
                values = _in_order(values, self.gives)
            values = [None] * len(self.gives) if values is None else np.ravel(values).tolist()
            if len(values) != len(self.gives):
                raise BitneuronError(f"ideal must give {len(self.gives)} values, one an output")
            for value in values:
                if value is not None and not np.isfinite(value):
                    raise BitneuronError(
                        "ideal must return a finite number, or None where any will do"
                    )
                yield np.nan if value is None else value

        with blaming(defined_at(ideal)):
            return np.array([list(outputs(row)) for row in rows.tolist()], float)

    def curves(self) -> list[Curve]:
        if not hasattr(self.sample, "ideal"):
            return [Curve(each.name, output=k) for k, each in enumerate(self.gives)]
        return super().curves()

    def _long_run(self, curve: Curve, codes: Any) -> tuple[Floats, Floats | float]:
        """A curve's share of ones in the long run, and how far off that may be."""
        table = on_ports(dict(zip(self.takes, np.tile(codes, (_RUNS, 1)).T, strict=True)))
        seeds = np.random.default_rng(0).integers(1 << 32, size=_RUNS * len(codes))
        with FastRunner(rig := self.rig()) as runner:
            half = min(_BITS, rig.max_bits // 2)
            early, late = (
                self.gives[curve.output].column(runner.run({**table, "seed": seeds, "bits": bits}))
                for bits in (half, 2 * half)
            )
        rates = (late - early).reshape(_RUNS, -1) / half
        return rates.mean(axis=0), _ERRORS * rates.std(axis=0, ddof=1) / _RUNS**0.5

    @cached_property
    def shortfall(self) -> str | None:
        if not hasattr(self.sample, "ideal") or not self._simulates:
            return None
        tolerance = getattr(self.sample, "tolerance", TOLERANCE)
        for curve in self.curves():
            assert curve.ideal
            codes, output = self.points(curve), self.gives[curve.output]
            shares, doubt = self._long_run(curve, codes)
            wanted = curve.ideal.function(self.probabilities(curve, codes))
            excess = np.nan_to_num(np.abs(shares - wanted) - doubt) * output.span
            if excess[worst := excess.argmax()] > tolerance:
                place = zip(self.takes, codes[worst], strict=True)
                inputs = ", ".join(f"{x.name} = {x.value(c / x.full):.3g}" for x, c in place)
                found, ideal = (output.value(y[worst]) for y in (shares, wanted))
                return (
                    f"in the long run {curve.name} is {found:.3g} at {inputs}, where ideal is "
                    f"{ideal:.3g}, and the tolerance is {tolerance:g}"
                )
        return None

    @cached_property
    def _simulates(self) -> bool:
        try:
            Kernel(self.rig())
        except Unsupported:
            return False
        return True


@dataclass(frozen=True, kw_only=True)
class OwnRig(_Own):
    """A user's subclass of `Rig`. Its `whole` may name settings that are plain numbers."""

    name = "rig"

    @cached_property
    def sample(self) -> Rig:
        with blaming(self._where):
            rig = self.component()
            # Runners and builds elaborate a rig more than once, which not every component allows.
            for _ in range(2):
                Netlist(rig, {}, reset=False).require_no_loops()
            require_restart(rig)
        return rig

    @property
    def whole(self) -> tuple[str, ...]:  # type: ignore[override]
        return tuple(getattr(self.sample, "whole", ()))

    def rig(self) -> Rig:
        with blaming(self._where):
            rig = self.component()
            rig.elaborate(None)  # Or Amaranth would warn of its parts when only its ports are read.
            rig._MustUse__silence = True
        rig = copy(rig)  # It may be the user's only instance, which must stay as it is.
        rig.shorten(min(rig.max_bits, rig.countable))
        return rig

    @property
    def takes(self) -> tuple[Quantity, ...]:
        for name, member in self.sample.settings.items():
            if Port.of(name, member.shape).signed:
                raise UserCodeError(
                    self._where,
                    f"the input {name} is signed, but an input is a probability times 2^width: "
                    'make it unsigned, with units = "bipolar" for values from -1 to 1',
                )
        return super().takes

    def _grouped(self, row: list[float]) -> dict[str, Any]:
        given: dict[str, Any] = {}
        for each, value in zip(self.takes, row, strict=True):
            given[each.port] = value if each.index is None else [*given.get(each.port, ()), value]
        return given

    @property
    def caveat(self) -> str:
        return "a rig of your own has no theory, so it is only measured"


@dataclass(frozen=True, kw_only=True)
class OwnBlock(_Own):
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
        stated = getattr(self.sample, "correlation", None)
        chosen = stated if self.correlation is None else self.correlation
        return float(CORRELATIONS.get(chosen, chosen))  # type: ignore[arg-type]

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
        return self._theory if isinstance(self._theory, str) else source_caveat(self.source)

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


def _in_order(values: Mapping[str, Any], outputs: tuple[Quantity, ...]) -> list[Any]:
    """The value of each output, from a dict by the names of outputs or of the ports they are on."""
    found = {}
    for port, value in values.items():
        if port in ("o", "count"):
            found["output"] = value
        for k, element in enumerate(np.ravel(value)):
            found |= dict.fromkeys((f"{port}_{k}", f"{port}[{k}]"), element)
    found |= values
    if missing := [each.name for each in outputs if each.name not in found]:
        raise BitneuronError(f"ideal gives nothing for {listed(missing)}")
    return [found[each.name] for each in outputs]


def own_design(thing: Any) -> StreamDesign:
    """A design from a class, a function that makes a block, or one instance."""
    if not callable(thing):
        kind = OwnRig if isinstance(thing, Rig) else OwnBlock
        return kind(make=_Instance(thing))
    is_rig = isinstance(thing, type) and issubclass(thing, Rig)
    return OwnRig(make=thing) if is_rig else OwnBlock(make=thing)


class _Instance:
    """Stands for a class of which there is only one instance."""

    def __init__(self, instance: object) -> None:
        self.instance, self.kind = instance, type(instance)
        self.__name__ = self.kind.__name__

    def __call__(self) -> object:
        return self.instance
