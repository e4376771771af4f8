"""What a user declares about a block: the roles of its ports, and what it is meant to compute.

The same keys may be attributes of a Python class, attributes of a Verilog module, or lines of a
TOML file. Each of those is read into a dict, and `Declaration.of` checks it.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields, replace
from math import isfinite
from numbers import Integral, Real
from typing import Any, Literal, Self

from bitneuron.support.errors import BitneuronError
from bitneuron.support.text import listed

ROLES = "streams", "copies", "word", "random", "clock", "reset", "reset_n"
"""In `streams` each bit is a stream with its own value, and in `copies` a separate stream of one
value. A `word` is a binary number, and `random` a new uniform number on each step."""
CORRELATIONS = {"independent": 0.0, "shared": 1.0}
MAX_LATENCY = 1 << 16
_MAX_FRACTION = 256


@dataclass(frozen=True)
class Role:
    """What a port carries. `kind` is one of `ROLES`, or `"tie"` for the constant `value`.

    A word has `fraction` bits after its binary point. If `signed` is None, it is as the port was
    written. A port may pack `count` words, the first lowest.
    """

    kind: str
    value: int = 0
    signed: bool | None = None
    fraction: int = 0
    count: int = 1

    @classmethod
    def of(cls, port: str, written: object) -> Self:
        """The role that `written` declares: a role's name, a whole number, or a table."""
        if isinstance(written, Integral):
            return cls("tie", int(written))
        table: dict[str, Any]
        table = dict(written) if isinstance(written, Mapping) else {"role": written}
        kind = table.pop("role", None)
        if not isinstance(kind, str) or kind not in ROLES:
            problem = "no role" if kind is None else f"the unknown role {kind!r}"
            raise BitneuronError(
                f"{port} has {problem}: choose from {', '.join(ROLES)}, or tie it to a whole number"
            )
        for key, value in table.items():
            if kind != "word" or key not in ("signed", "fraction", "count"):
                raise BitneuronError(
                    f"{port} has the unknown key {key!r}: only a word has more than a role, "
                    "namely signed, fraction and count"
                )
            if key == "signed":
                _require(f"signed of {port}", value, isinstance(value, bool), "true or false")
            elif key == "fraction":
                _require_whole(f"fraction of {port}", value, -_MAX_FRACTION, _MAX_FRACTION)
            else:
                _require_whole(f"count of {port}", value, 1, 1 << 16)
        return cls(kind, **table)

    def require_width(self, port: str, width: int) -> None:
        """Refuse a port whose width does not suit the role."""
        if self.kind in ("clock", "reset", "reset_n") and width != 1:
            raise BitneuronError(f"{port} has {width} bits, and a {self.kind} has one")
        if self.kind == "tie" and not -(2**width) // 2 <= self.value < 2**width:
            bits = "1 bit" if width == 1 else f"{width} bits"
            raise BitneuronError(f"{port} has {bits}, so it cannot be tied to {self.value}")
        if width % self.count:
            raise BitneuronError(f"{port} has {width} bits, which is not {self.count} equal words")


@dataclass(frozen=True)
class Declaration:
    """The keys that a block may declare. Each is None, or empty, where nothing was declared.

    `ideal` is a function of the inputs or the text of a formula. `shared` lists the groups of
    streams that come from one generator, and `correlation` is the SCC of all pairs instead.
    `units` says whether a stream's value is p or 2p - 1, and `tolerance` is the error allowed from
    `ideal`. `latency` is the clocks from inputs to outputs, if all the ports are words.
    """

    ports: Mapping[str, Role] = field(default_factory=dict)
    shared: tuple[tuple[str, ...], ...] | None = None
    correlation: float | None = None
    ideal: Callable[..., Any] | str | None = None
    units: Literal["probability", "bipolar"] | None = None
    tolerance: float | None = None
    latency: int | None = None

    @classmethod
    def of(cls, written: Mapping[str, Any]) -> Self:
        """Check the values of `written`, whose keys are among `KEYS`. None declares nothing."""
        given = {key: value for key, value in written.items() if value is not None}
        if "shared" in given and "correlation" in given:
            raise BitneuronError("declare shared or correlation, but not both")
        return cls(**{key: _checked(key, value) for key, value in given.items()})

    def over(self, base: Self) -> Self:
        """`base`, with whatever this one declares in its place."""
        changes = {key: x for key in KEYS if (x := getattr(self, key)) is not None}
        if self.shared is not None or self.correlation is not None:
            changes |= {"shared": self.shared, "correlation": self.correlation}
        changes["ports"] = {**base.ports, **self.ports}
        return replace(base, **changes)

    def require_ports(self, widths: Mapping[str, int], outputs: set[str]) -> None:
        """Refuse a role that does not suit the block's ports, which have the given `widths`."""
        for name, role in self.ports.items():
            if name not in widths:
                raise BitneuronError(f"there is no port {name!r}, only {listed(list(widths))}")
            if name in outputs and role.kind not in ("streams", "word"):
                raise BitneuronError(f"{name} is an output, so it can only be streams or a word")
            role.require_width(name, widths[name])


KEYS = tuple(each.name for each in fields(Declaration))


def _checked(key: str, value: Any) -> Any:
    match key:
        case "ports":
            _require(key, value, isinstance(value, Mapping), "a table of roles, by port")
            return {port: Role.of(port, role) for port, role in value.items()}
        case "shared":
            wanted = 'a list of groups of ports, such as [["a", "b"]]'
            _require(key, value, _is_list(value) and all(map(_is_names, value)), wanted)
            return tuple(map(tuple, value))
        case "correlation":
            number = CORRELATIONS.get(value) if isinstance(value, str) else value
            _require(key, value, _is_number(number), "a number, independent or shared")
            return number
        case "ideal":
            fits = callable(value) or isinstance(value, str)
            _require(key, value, fits, "a function of the inputs, or a formula in quotes")
        case "units":
            _require(key, value, value in ("probability", "bipolar"), "probability or bipolar")
        case "tolerance":
            _require(key, value, _is_number(value) and value >= 0, "a number from 0 up")
        case "latency":
            _require_whole(key, value, 0, MAX_LATENCY)
    return value


def _require(name: str, value: object, fits: bool, wanted: str) -> None:
    if not fits:
        raise BitneuronError(f"{name} must be {wanted}, not {value!r}")


def _require_whole(name: str, value: Any, low: int, high: int) -> None:
    fits = isinstance(value, Integral) and not isinstance(value, bool) and low <= int(value) <= high
    _require(name, value, fits, f"a whole number from {low:,} to {high:,}")


def _is_number(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and isfinite(value)


def _is_list(value: object) -> bool:
    return isinstance(value, list | tuple)


def _is_names(value: Any) -> bool:
    return _is_list(value) and all(isinstance(name, str) for name in value)
