"""A design: a rig, with the curves that it traces and what theory says of them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Literal, Self

from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.theory.law import Floats, Law
from bitneuron.support.errors import BitneuronError, ParameterError, require_choice, whole_number

Units = Literal["probability", "bipolar"]
FIXED = {"fixed": True}
"""The metadata of a design's field that is not one of its parameters."""


@dataclass(frozen=True)
class Ideal:
    """The function that a curve is meant to compute, from and to a probability."""

    name: str
    function: Callable[[Floats], Floats]


@dataclass(frozen=True)
class Curve:
    """What the rig's `count` does as its `value` is swept, with its other `settings` held.

    `law` takes the input probabilities and the stream length. It is None without a theory.
    """

    name: str
    settings: Mapping[str, int] = field(default_factory=dict)
    law: Callable[[Floats, int], Law] | None = None
    ideal: Ideal | None = None


@dataclass(frozen=True, kw_only=True)
class Design(ABC):
    """Subclasses are frozen dataclasses, whose `int` and `str` fields are their parameters."""

    name: ClassVar[str]
    units: ClassVar[Units] = "probability"
    """The units of distances: a bipolar distance is twice the same one in probability."""

    @abstractmethod
    def rig(self) -> Rig:
        """A new instance of the gateware. Impossible parameters are refused here."""

    def curves(self) -> list[Curve]:
        """The curves of a sweep. The rig must have the ports `value` and `count`."""
        raise BitneuronError(f"{self.title} has no curve to sweep")

    @property
    def caveat(self) -> str | None:
        """Why there can be no verdict, if the theory is missing or knowingly does not apply."""
        return None

    @property
    def scale(self) -> int:
        """What a distance in probability is multiplied by to be in `units`."""
        return 2 if self.units == "bipolar" else 1

    @property
    def title(self) -> str:
        """The name to show. Designs that come from a file use the file's."""
        return self.name

    @property
    def full_title(self) -> str:
        """The title, with each parameter that is not at its default."""
        defaults = {f.name: f.default for f in fields(self)}
        changed = (f"{k}={v}" for k, v in self.parameters.items() if v != defaults.get(k))
        return " ".join([self.title, *changed])

    @property
    def parameters(self) -> dict[str, Any]:
        """Everything that `with_parameters` can change."""
        return {f.name: getattr(self, f.name) for f in fields(self) if f.metadata != FIXED}

    def with_parameters(self, **changes: Any) -> Self:
        """A copy with other parameters. Numbers may be given as text, as on the command line."""
        return replace(self, **self._converted(changes))

    def _converted(self, changes: Mapping[str, Any]) -> dict[str, Any]:
        known, converted = self.parameters, dict(changes)
        for name, value in changes.items():
            if name not in known:
                choices = f"its parameters are {', '.join(known)}" if known else "it has none"
                raise ParameterError(f"{self.title} has no parameter {name!r}: {choices}")
            if isinstance(value, str) and not isinstance(known[name], str):
                converted[name] = _parsed(name, value, known[name])
        return converted


def _parsed(name: str, text: str, like: object) -> bool | float:
    """The value that `text` spells, of the type of `like`."""
    if isinstance(like, bool):
        require_choice(f"value of {name}", text.lower(), ("true", "false", "1", "0"))
        return text.lower() in ("true", "1")
    if isinstance(like, float):
        with suppress(ValueError):
            return float(text)
        raise ParameterError(f"{name} must be a number, not {text!r}")
    return whole_number(name, text)
