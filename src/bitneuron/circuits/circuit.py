"""`@circuit`: a plain function as a design."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import Any, Self, overload

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.circuits.baseline import FixedPointBaseline
from bitneuron.circuits.formula import Formula
from bitneuron.circuits.ports import quantities
from bitneuron.circuits.rig import MAX_CIRCUIT_WIDTH, CircuitRig
from bitneuron.circuits.tracing import MAX_PORT_VALUES, require_faithful, spread_rows, trace
from bitneuron.designs.accuracy import deviation, evenly_spaced
from bitneuron.designs.design import FIXED, Mismatch, Quantity
from bitneuron.designs.stream import StreamDesign
from bitneuron.hdl.weighted_sum import PRECISION
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError, require_range
from bitneuron.support.text import TextTable
from bitneuron.support.user_code import blaming, defined_at

_COMPARED_ROWS = 64
"""On so many of the rows of a run, the trace is compared with the function itself."""


@dataclass(frozen=True, kw_only=True, eq=False)
class Circuit(StreamDesign):
    """A function compiled to blocks. Called on numbers or arrays, it is still that function.

    Inputs are rounded to `width` bits of their ranges, and weights to `precision` bits. Curves
    have four bits fewer. `source` makes the inputs' streams. Without `decorrelate`, blocks are
    wired up whatever their inputs' correlation, which shows what goes wrong. The function's
    arguments that have a default and no range are parameters too, and hide any of these by name.
    """

    name = "circuit"
    units = "its own"
    function: Callable[..., Any] = field(metadata=FIXED)
    input_ranges: Mapping[str, Floats] = field(metadata=FIXED, repr=False)
    constants: Mapping[str, Any] = field(metadata=FIXED)
    width: int = 12
    precision: int = PRECISION
    source: str = "even"
    decorrelate: bool = True

    def __call__(self, *arguments: Any, **keywords: Any) -> Any:
        given = inspect.signature(self.function).bind_partial(*arguments, **keywords).arguments
        return self.function(**{**self.constants, **given})

    @property
    def title(self) -> str:
        return getattr(self.function, "__name__", self.name)

    @property
    def keywords(self) -> dict[str, Any]:
        return {k: v for k, v in self.constants.items() if isinstance(v, int | float | str)}

    def with_parameters(self, **changes: Any) -> Self:
        own = {name: changes.pop(name) for name in self.constants if name in changes}
        return replace(self, **changes, constants={**self.constants, **own})

    def refreshed(self) -> Self:
        """A copy that traces the function anew, since a global that it reads may have changed."""
        return replace(self)

    @cached_property
    def formula(self) -> Formula:
        """The function's operations. It is traced when this is first asked for."""
        formula = trace(self.function, self.input_ranges, self.constants)
        require_faithful(formula, self.function, self.constants, spread_rows(formula))
        return formula

    def rig(self) -> CircuitRig:
        return CircuitRig(self.formula, self.width, self.precision, self.source, self.decorrelate)

    @cached_property
    def takes(self) -> tuple[Quantity, ...]:
        require_range("width", self.width, 1, MAX_CIRCUIT_WIDTH)
        inputs = [
            (name, place, float(ends[place][0]), float(ends[place][1]), 2**self.width)
            for name, ends in self.input_ranges.items()
            for place in np.ndindex(ends.shape[:-1])
        ]
        return quantities(inputs, "code")

    @cached_property
    def gives(self) -> tuple[Quantity, ...]:
        return self.rig().gives

    def reference(self, rows: Floats) -> Floats | None:
        return self.formula.reference(rows)

    @property
    def caveat(self) -> str | None:
        return "a circuit has no law, so it is only measured against its formula"

    def twin(self, width: int = FixedPointBaseline.width) -> FixedPointBaseline:
        """The formula's fixed-point baseline, with inputs and results of about `width` bits."""
        return FixedPointBaseline(formula=self.refreshed().formula, width=width)

    def binary_baseline(self) -> FixedPointBaseline:
        return FixedPointBaseline(formula=self.formula)

    def check_results(self, rows: Floats, outputs: Floats, bits: int) -> Mismatch | None:
        compared = evenly_spaced(rows, _COMPARED_ROWS)
        require_faithful(self.formula, self.function, self.constants, compared)
        if not (missed := deviation(self, rows, outputs)):
            return None
        low, span = np.transpose([(x.low, x.span) for x in self.takes])
        rounded = low + span * np.rint((rows - low) / span * 2**self.width) / 2**self.width
        at_best, each = self.reference(rounded), missed.output
        if at_best is not None and deviation(self, rows, at_best):
            remedy = f"inputs of {self.width} bits are too coarse, so raise width with --set"
        else:
            remedy = (
                f"its stream spans {each.low:z.4g} to {each.high:z.4g}, so narrow that with "
                "np.clip or the inputs' ranges, raise precision, or accept a length with --bits"
            )
        reason = f"at {bits:,} bits, {each.name} of {self.title} {missed}: {remedy}"
        return Mismatch(reason, longer_may_help=True)

    def explain(self) -> TextTable:
        """The blocks that were chosen, as a table to print."""
        rig = self.refreshed().rig()
        rows = [
            [
                part.name,
                part.kind,
                " ".join(wire.name for _, wire in part.feeds if wire.name),
                part.enable.gate.name if part.enable.gate else "",
                "" if part.block is None else str(part.line or ""),
            ]
            for part in rig.parts
        ]
        rows += [
            [each.name, f"{each.low:z.4g} to {each.high:z.4g}", wire.name, "", ""]
            for each, wire in zip(rig.gives, rig.outputs, strict=True)
        ]
        caption = f"{self.title}: {len(rig.parts)} blocks, with a latency of {rig.latency}"
        return TextTable(caption, ["name", "block", "takes", "steps on", "line"], rows, labels=4)


@overload
def circuit(function: Callable[..., Any], /, **ranges: ArrayLike) -> Circuit: ...
@overload
def circuit(**ranges: ArrayLike) -> Callable[[Callable[..., Any]], Circuit]: ...
def circuit(function: Callable[..., Any] | None = None, /, **ranges: ArrayLike) -> Any:
    """A decorator that compiles a function of numbers to a stochastic circuit.

    An input lies from 0 to 1 unless it is given a range, as in `@circuit(x=(-1, 1))`. An array of
    ranges makes it an array, as in `@circuit(x=[(0, 1)] * 16)`.
    """
    if function is None:
        return partial(circuit, **ranges)
    if not callable(function):
        raise BitneuronError("give each range under its input's name, as in @circuit(x=(-1, 1))")
    with blaming(defined_at(function)):
        arguments = inspect.signature(function).parameters
        if any(a.kind not in (a.POSITIONAL_OR_KEYWORD, a.KEYWORD_ONLY) for a in arguments.values()):
            raise BitneuronError("each input needs a name of its own, with no * or / before it")
        if strangers := ranges.keys() - arguments.keys():
            raise BitneuronError(f"{min(strangers)} has a range, but is not one of the arguments")
        constants = {
            name: argument.default
            for name, argument in arguments.items()
            if argument.default is not argument.empty and name not in ranges
        }
        inputs = {k: _checked(k, ranges.get(k, (0, 1))) for k in arguments if k not in constants}
        if not 0 < sum(ends.size // 2 for ends in inputs.values()) <= MAX_PORT_VALUES:
            raise BitneuronError(f"a circuit must have from 1 to {MAX_PORT_VALUES:,} inputs")
    return Circuit(function=function, input_ranges=inputs, constants=constants)


def _checked(name: str, ranges: ArrayLike) -> Floats:
    ends = np.array(ranges, float)
    pairs = ends.shape[-1:] == (2,) and ends.size
    if not (pairs and np.isfinite(ends).all() and (ends[..., 0] < ends[..., 1]).all()):
        raise BitneuronError(
            f"the range of {name} must be a low and a higher high, as in {name}=(-1, 1), "
            f"or an array of those, as in {name}=[(0, 1)] * 16"
        )
    return ends
