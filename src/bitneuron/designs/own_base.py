"""What a user's block and a user's rig share: their parameters, and the check against `ideal`."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np

from bitneuron.designs.accuracy import TOLERANCE, deviation
from bitneuron.designs.design import FIXED, Mismatch, Quantity, on_ports
from bitneuron.designs.stream import Curve, StreamDesign, Units
from bitneuron.sim.fast import FastRunner, Kernel, Unsupported
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError
from bitneuron.support.text import listed
from bitneuron.support.user_code import UserCodeError, blaming, defined_at

_RUNS, _BITS, _ERRORS = 8, 1 << 18, 6
"""Without a theory, the long run is the mean of `_RUNS` runs of `_BITS` bits, and is trusted to
within `_ERRORS` standard errors."""


@dataclass(frozen=True, kw_only=True)
class OwnDesign(StreamDesign):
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
        return defined_at(self.make.kind if isinstance(self.make, OneInstance) else self.make)

    @property
    def title(self) -> str:
        return getattr(self.make, "__name__", self.name)

    def _stated(self, name: str, default: Any, fits: Callable[[Any], bool], wanted: str) -> Any:
        """An attribute that the user may have given. None is the same as leaving it out."""
        if (value := getattr(self.sample, name, None)) is not None and not fits(value):
            raise UserCodeError(self._where, f"{name} must be {wanted}, not {value!r}")
        return default if value is None else value

    @property
    def units(self) -> Units:  # type: ignore[override]
        choices = "probability", "bipolar"
        return self._stated("units", choices[0], choices.__contains__, " or ".join(choices))

    @property
    def ideal(self) -> Callable[..., Any] | None:
        """The function that it is meant to compute, if it has one."""
        return self._stated("ideal", None, callable, "a function of the inputs")

    @property
    def self_checked(self) -> bool:
        return not self.ideal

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
        return {**self._keywords, **self.arguments}

    @property
    def copyable(self) -> bool:
        return not isinstance(self.make, OneInstance)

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
        if not (ideal := self.ideal):
            return None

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
            names = inspect.signature(ideal).parameters.keys()
            return np.array([list(outputs(row)) for row in rows.tolist()], float)

    def check_results(self, rows: Floats, outputs: Floats, bits: int) -> Mismatch | None:
        tolerance = self._stated("tolerance", None, is_number, "a number")
        if not (missed := deviation(self, rows, outputs, tolerance)):
            return None
        return Mismatch(
            f"at {bits:,} bits, {missed.output.name} of {self.title} {missed} by its ideal: check "
            "which inputs it needs correlated, declare a tolerance, or accept a length with --bits",
            longer_may_help=True,
        )

    def _long_run(self, curve: Curve, codes: Any) -> tuple[Floats, Floats | float]:
        """A curve's share of ones in the long run, and how far off that may be."""
        try:
            Kernel(rig := self.rig())
        except Unsupported:
            return np.zeros(len(codes)), np.inf
        table = on_ports(dict(zip(self.takes, np.tile(codes, (_RUNS, 1)).T, strict=True)))
        seeds = np.random.default_rng(0).integers(1 << 32, size=_RUNS * len(codes))
        with FastRunner(rig) as runner:
            half = min(_BITS, rig.max_bits // 2)
            early, late = (
                self.gives[curve.output].column(runner.run({**table, "seed": seeds, "bits": bits}))
                for bits in (half, 2 * half)
            )
        rates = (late - early).reshape(_RUNS, -1) / half
        return rates.mean(axis=0), _ERRORS * rates.std(axis=0, ddof=1) / _RUNS**0.5

    @cached_property
    def shortfall(self) -> str | None:
        if not self.ideal:
            return None
        tolerance = self._stated("tolerance", TOLERANCE, is_number, "a number")
        for curve in self.curves():
            assert curve.ideal
            codes, output = self.points(curve), self.gives[curve.output]
            shares, doubt = self._long_run(curve, codes)
            wanted = curve.ideal.function(self.probabilities(curve, codes))
            excess = (np.nan_to_num(np.abs(shares - wanted)) - doubt) * output.span
            if excess[worst := excess.argmax()] > tolerance:
                place = zip(self.takes, codes[worst], strict=True)
                inputs = ", ".join(f"{x.name} = {x.value(c / x.full):.3g}" for x, c in place)
                found, ideal = (output.value(y[worst]) for y in (shares, wanted))
                return (
                    f"in the long run {curve.name} is {found:.3g} at {inputs}, where ideal is "
                    f"{ideal:.3g}, and the tolerance is {tolerance:g}"
                )
        return None


def is_number(value: object) -> bool:
    """Whether it is a real number, which NaN is not."""
    return isinstance(value, Real) and value == value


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


class OneInstance:
    """Stands for a class of which there is only one instance."""

    def __init__(self, instance: object) -> None:
        self.instance, self.kind = instance, type(instance)
        self.__name__ = self.kind.__name__

    def __call__(self) -> object:
        return self.instance
