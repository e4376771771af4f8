"""What a user's block and a user's rig share: their parameters, and the checks against `ideal`."""

import inspect
from abc import abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from bitneuron.designs.accuracy import TOLERANCE, describe_row, deviation
from bitneuron.designs.declaration import Declaration
from bitneuron.designs.design import FIXED, Mismatch, Quantity, on_ports
from bitneuron.designs.expression import formula
from bitneuron.designs.own.makers import Maker, declared_by
from bitneuron.designs.stream import Curve, StreamDesign, Units
from bitneuron.sim.fast import FastRunner, Kernel, Unsupported
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import BitneuronError
from bitneuron.support.text import listed
from bitneuron.support.user_code import blaming, defined_at

_RUNS, _BITS, _ERRORS = 8, 1 << 18, 6
"""Without a theory, the long run is the mean of `_RUNS` runs of `_BITS` bits, and is trusted to
within `_ERRORS` standard errors."""


@dataclass(frozen=True, kw_only=True)
class OwnDesign(StreamDesign):
    """`make` is a class, a function or a `Maker`, and `arguments` are given to it.

    What it makes declares what it is meant to do. `declared` overrides that, and `declared_in` is
    the file that it came from.
    """

    make: Callable[..., Any] = field(metadata=FIXED)
    arguments: Mapping[str, Any] = field(default_factory=dict, metadata=FIXED)
    declared: Declaration = field(default_factory=Declaration, metadata=FIXED)
    declared_in: str | None = field(default=None, metadata=FIXED)

    @property
    @abstractmethod
    def sample(self) -> Any:
        """A checked instance, from which to read ports and attributes."""

    @property
    @abstractmethod
    def _ideal_arguments(self) -> Mapping[str, int | list[int]]:
        """For each argument of `ideal`, its column of the inputs, or its list of them."""

    @cached_property
    def maker(self) -> Maker:
        """`make`, with its name, its parameters and its place in the source."""
        return self.make if isinstance(self.make, Maker) else Maker(self.make)

    @cached_property
    def declaration(self) -> Declaration:
        """All that is declared of it."""
        with blaming(self.maker.where):
            return self.declared.over(declared_by(self.sample))

    @property
    def where(self) -> tuple[str, int]:
        """The place to blame for a wrong declaration."""
        return (self.declared_in, 0) if self.declared_in else self.maker.where

    @property
    def title(self) -> str:
        return self.maker.title

    @property
    def files(self) -> set[str]:
        return self.maker.files

    @property
    def copyable(self) -> bool:
        return self.maker.copyable

    @property
    def keywords(self) -> dict[str, Any]:
        return {**self.default_keywords, **self.arguments}

    @property
    def default_keywords(self) -> dict[str, Any]:
        return dict(self.maker.defaults)

    def with_parameters(self, **changes: Any) -> Self:
        own = {name: changes.pop(name) for name in self.maker.defaults if name in changes}
        return replace(self, **changes, arguments={**self.arguments, **own})

    def component(self) -> Any:
        """A new instance as the user wrote it, with no check of its ports."""
        return self.maker(**self.arguments)

    @property
    def units(self) -> Units:  # type: ignore[override]
        return self.declaration.units or "probability"

    @cached_property
    def ideal(self) -> Callable[..., Any] | None:
        """The function that it is meant to compute, if it has one."""
        if not isinstance(text := self.declaration.ideal, str):
            return text
        parameters = getattr(self.sample, "parameter_values", self.keywords)
        with blaming(self.where):
            return formula(text, list(self._ideal_arguments), parameters)

    @property
    def self_checked(self) -> bool:
        return not self.ideal

    def reference(self, rows: Floats) -> Floats | None:
        if not (ideal := self.ideal):
            return None
        rows, arguments = rows.copy(), self._ideal_arguments
        for k, each in enumerate(self.takes):
            if each.is_word:  # The ideal is given the number that the block is given.
                rows[:, k] = each.low + np.rint((rows[:, k] - each.low) / each.step) * each.step
        whole = [each.is_word and each.step == 1 for each in self.takes]
        is_text = isinstance(self.declaration.ideal, str)
        results = np.empty((len(rows), len(self.gives)))
        with blaming(self.where if is_text else defined_at(ideal)):
            by_name = inspect.signature(ideal).parameters.keys() >= arguments.keys()
            for result, row in zip(results, rows.tolist(), strict=True):
                row = [round(x) if is_whole else x for x, is_whole in zip(row, whole, strict=True)]
                given = {
                    name: row[columns] if isinstance(columns, int) else [row[k] for k in columns]
                    for name, columns in arguments.items()
                }
                returned = ideal(**given) if by_name and not is_text else ideal(*given.values())
                result[:] = _as_row(returned, self.gives)
        return results

    def check_results(self, rows: Floats, outputs: Floats, bits: int) -> Mismatch | None:
        if not (missed := deviation(self, rows, outputs, self.declaration.tolerance)):
            return None
        return Mismatch(
            f"at {bits:,} bits, {missed.output.name} of {self.title} {missed} by its ideal: check "
            "its ports' roles and which are shared, declare a tolerance, or accept it with --bits",
            longer_may_help=True,
        )

    def _long_run(self, curve: Curve, codes: Integers) -> tuple[Floats, Floats | float]:
        """A curve's share of its range in the long run, and how far off that may be."""
        try:
            Kernel(rig := self.rig())
        except Unsupported:
            return np.zeros(len(codes)), np.inf
        table = on_ports(dict(zip(self.takes, np.tile(codes, (_RUNS, 1)).T, strict=True)))
        table["seed"] = np.random.default_rng(0).integers(1 << 32, size=_RUNS * len(codes))
        output, half = self.gives[curve.output], min(_BITS, rig.max_bits // 2)
        with FastRunner(rig) as runner:

            def counts(bits: int) -> Integers:
                return output.column(runner.run({**table, "bits": bits}))

            if output.is_word:
                shares = output.measured(counts(self.length), self.length)
            else:  # The first half lets the block settle.
                shares = output.measured(counts(2 * half) - counts(half), half)
        shares = shares.reshape(_RUNS, -1)
        return shares.mean(axis=0), _ERRORS * shares.std(axis=0, ddof=1) / _RUNS**0.5

    @cached_property
    def tolerance_failure(self) -> str | None:
        if not self.ideal:
            return None
        for curve in self.curves():
            assert curve.ideal
            codes, output = self.points(curve), self.gives[curve.output]
            shares, margin = self._long_run(curve, codes)
            wanted = curve.ideal.function(self.probabilities(curve, codes))
            excess = (np.nan_to_num(np.abs(shares - wanted)) - margin) * output.span
            if (tolerance := self.declaration.tolerance) is None:
                tolerance = output.step if output.is_word else TOLERANCE
            if excess[worst := excess.argmax()] > tolerance * (1 + 1e-9):
                row = [x.value(c / x.full) for x, c in zip(self.takes, codes[worst], strict=True)]
                found, ideal = (output.value(y[worst]) for y in (shares, wanted))
                return (
                    f"in the long run {curve.name} is {found:.3g} at "
                    f"{describe_row(self.takes, np.array(row))}, where ideal is {ideal:.3g}, "
                    f"and the tolerance is {tolerance:g}"
                )
        return None


def _as_row(returned: Any, outputs: tuple[Quantity, ...]) -> list[float]:
    """What `ideal` returned as a number for each output, with NaN where any will do."""
    if returned is None:
        return [np.nan] * len(outputs)
    if isinstance(returned, Mapping):
        returned = _in_order(returned, outputs)
    parts = returned if isinstance(returned, list | tuple) else [returned]
    values = [value for part in parts for value in np.ravel(part).tolist()]
    if len(values) != len(outputs):
        raise BitneuronError(f"ideal must give {len(outputs)} values, one an output")
    if not all(value is None or np.isfinite(value) for value in values):
        raise BitneuronError("ideal must return a finite number, or None where any will do")
    return [np.nan if value is None else value for value in values]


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
