"""A design: a rig, and what the numbers on its ports mean."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import wraps
from itertools import groupby
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from amaranth import Shape, Value
from amaranth.lib.wiring import Component

from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.tmr import hardened
from bitneuron.sim.runners.runner import Table
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.defaults import RUN_BITS
from bitneuron.support.errors import BitneuronError, ParameterError

if TYPE_CHECKING:
    from bitneuron.boards.family import Family
    from bitneuron.designs.own import OwnBlock
    from bitneuron.designs.stream import Curve, StreamDesign
    from bitneuron.networks.backends.network import Network
    from bitneuron.support.tables import Data

FIXED = {"fixed": True}
"""The metadata of a design's field that is not one of its parameters."""


def default(block: Callable[..., object], keyword: str) -> Any:
    """A block's own default, for the parameter of a design that passes it on."""
    return inspect.signature(block).parameters[keyword].default


@dataclass(frozen=True)
class Quantity:
    """A named input or output, carried by the rig's `port`, or by its element `index`.

    On an input, the code 0 stands for `low` and the code `full` for `high`. Where the port is too
    narrow for `full`, `top` is its largest code. A signed port carries the code less `offset`. On
    an output, a count of 0 stands for `low`, and `full` for each bit of the stream for `high`.
    A binary number `is_word`: as an output it is a code, like an input, and not a count.
    """

    name: str
    port: str
    index: int | None = None
    low: float = 0.0
    high: float = 1.0
    full: float = 1
    top: int | None = None
    offset: int = 0
    is_word: bool = False

    @property
    def span(self) -> float:
        """The width of the range."""
        return self.high - self.low

    @property
    def levels(self) -> int:
        """How many codes an input has."""
        return int(self.full if self.top is None else self.top) + 1

    @property
    def step(self) -> float:
        """What one code is worth."""
        return self.span / self.full

    def as_word(self, shape: Shape, fraction: int = 0) -> Self:
        """The same port as a binary number of `shape`, with `fraction` bits after the point."""
        top, offset, step = 2**shape.width - 1, shape.signed << shape.width >> 1, 2.0**-fraction
        low, high = -offset * step, (top - offset) * step
        return replace(self, low=low, high=high, full=top, top=None, offset=offset, is_word=True)

    def measured(self, results: Integers, bits: int) -> Floats:
        """The share of its range that an output's `results` of runs of `bits` stand for."""
        return (results + self.offset) / self.full if self.is_word else results / (self.full * bits)

    def expected(self, shares: Floats, bits: int) -> Floats:
        """The inverse of `measured`."""
        return shares * self.full - self.offset if self.is_word else shares * (self.full * bits)

    def decoded(self, results: Integers, bits: int) -> Floats:
        """What an output's `results` of runs of `bits` stand for, in its own units."""
        if self.is_word:
            return results * self.step
        return self.low + self.span * results / (self.full * bits)

    def value(self, share: Any) -> Any:
        """What a share of `full` stands for: `low` at 0, and `high` at 1."""
        return self.low + self.span * share

    def share(self, value: Any) -> Any:
        """The inverse of `value`."""
        return (value - self.low) / (self.span or 1)

    def wires(self, component: Component) -> Value:
        """The part of a component's port that carries it."""
        port = getattr(component, self.port)
        return Value.cast(port if self.index is None else port[self.index])

    def column(self, table: Table) -> Integers:
        """Its number in each row of a runner's settings or results."""
        return table[self.port] if self.index is None else table[self.port][:, self.index]


def arrays(quantities: Sequence[Quantity]) -> dict[str, slice | int]:
    """The column of each plain input or output, and the columns of an array: `x[0]`, `x[1]`."""
    found: dict[str, slice | int] = {}
    for name, group in groupby(enumerate(quantities), lambda pair: _array(pair[1].name)):
        columns = [k for k, _ in group]
        plain = quantities[columns[0]].name == name
        found[name] = columns[0] if plain else slice(columns[0], columns[-1] + 1)
    return found


def shape_of(quantities: Sequence[Quantity], columns: slice | int) -> tuple[int, ...]:
    """The shape of one of `arrays`. With several axes, its last element is named as `x[1,2]`."""
    if isinstance(columns, int):
        return ()
    last = quantities[columns.stop - 1].name.partition("[")[2][:-1].split(",")
    is_grid = len(last) > 1 and all(map(str.isdecimal, last))
    return tuple(int(k) + 1 for k in last) if is_grid else (columns.stop - columns.start,)


def _array(name: str) -> str:
    stem, _, index = name.partition("[")
    return stem if index[:1].isdigit() and name.endswith("]") else name


def on_ports(columns: Mapping[Quantity, Integers]) -> Table:
    """Settings from the codes of inputs. The elements of an array port must be in their order."""
    columns = {each: codes - each.offset for each, codes in columns.items()}
    table = {each.port: codes for each, codes in columns.items() if each.index is None}
    for port in dict.fromkeys(each.port for each in columns if each.index is not None):
        table[port] = np.column_stack([c for each, c in columns.items() if each.port == port])
    return table


@dataclass(frozen=True)
class Estimate:
    """What a design's rig takes without the link, worked out with no synthesis.

    `ram_bits` counts whole blocks of RAM. `cells` counts logic cells, for chips such as the iCE40
    where a flip-flop without a LUT takes one too.
    """

    luts: int
    ram_bits: int
    clocks_per_row: int
    cells: int = 0
    spram_blocks: int = 0
    dsp_blocks: int = 0


@dataclass(frozen=True)
class Mismatch:
    """Why results are too far from a design's reference, as one line for the user.

    `longer_may_help` says that the error may be the noise of a short stream.
    """

    reason: str
    longer_may_help: bool = False


def _hardening(make: Callable[[Any], Any]) -> Callable[[Any], Any]:
    @wraps(make)
    def method(design: Design) -> Any:
        return hardened(make(design), design.harden)

    return method


@dataclass(frozen=True, kw_only=True, eq=False)
class Design(ABC):
    """Subclasses are frozen dataclasses, whose fields are their parameters unless `FIXED`.

    Rows of inputs have a column for each of `takes`, and rows of outputs one for each of `gives`.
    """

    name: ClassVar[str]
    is_calibrated: ClassVar[bool] = False
    """Whether its default length was chosen on the user's own data."""
    labels: tuple[str, ...] = field(default=(), init=False, repr=False, metadata=FIXED)
    """A classifier's classes, one for each output. The highest output wins."""
    harden: tuple[str, ...] = field(default=(), repr=False, metadata=FIXED)
    """Patterns for the registers that are built in triplicate, with voters."""

    def __init_subclass__(cls) -> None:
        """Pass whatever gateware a subclass makes through `harden`, so that none is missed."""
        for name in vars(cls).keys() & {"rig", "plain_block"}:
            setattr(cls, name, _hardening(vars(cls)[name]))

    @abstractmethod
    def rig(self) -> Rig:
        """A new instance of the gateware. Impossible parameters are refused here."""

    def plain_block(self) -> Component:
        """The gateware to drive port by port: the bare block if there is one, or else the rig."""
        return self.rig()

    @property
    def takes(self) -> tuple[Quantity, ...]:
        """The inputs. They fill every setting of the rig but `seed` and `bits`."""
        return ()

    @property
    def gives(self) -> tuple[Quantity, ...]:
        """The outputs."""
        return ()

    def encode(self, rows: Floats) -> Table:
        """The settings nearest to rows of inputs. A value outside its range is refused."""
        columns = {}
        for each, values in zip(self.takes, rows.T, strict=True):
            places = each.share(values)
            if len(outside := values[~(np.abs(places - 0.5) <= 0.5 + 1e-6)]):
                raise ParameterError(
                    f"{each.name} must be from {each.low:g} to {each.high:g}, not {outside[0]:g}"
                )
            columns[each] = np.rint(places * each.full).clip(0, each.levels - 1).astype(np.int64)
        return on_ports(columns)

    def decode(self, results: Table, bits: int) -> Floats:
        """The rows of outputs that the results of runs of `bits` stand for."""
        return np.column_stack([each.decoded(each.column(results), bits) for each in self.gives])

    def reference(self, rows: Floats) -> Floats | None:
        """The outputs that rows of inputs should ideally give, if that is known."""
        return None

    def read_rows(self, data: Data) -> Floats:
        """The inputs in a table, along a last axis. Columns and arrays are matched by name."""
        from bitneuron.designs.rows import rows_by_name

        return rows_by_name(self, data)

    def read_labelled_rows(self, data: Data, label: Any) -> tuple[Floats, Integers]:
        """A classifier's rows, and the true class of each as an index of `labels`."""
        raise BitneuronError("labels need a classifier, and its data")

    def check_rows(self, rows: Floats, *, anyway: bool = False) -> None:
        """Refuse rows that `encode` would take, but that the design was not made for."""
        return

    def check_results(self, rows: Floats, outputs: Floats, bits: int) -> Mismatch | None:
        """How the RTL's `outputs` for `rows` miss what the design promises, if they do."""
        return None

    def require_length(self, bits: int) -> None:
        """Refuse a stream length that the rig would not heed."""
        return

    def refreshed(self) -> Self:
        """This design as the user's code now defines it, if that can have changed."""
        return self

    def binary_baseline(self) -> Design | None:
        """The same function in fixed point, with the parameter `width`, if that can be made."""
        return None

    def calibrated_on(self, rows: Floats) -> Self:
        """A baseline, with any scales that it takes from the inputs on which it is compared."""
        return self

    def curves(self) -> list[Curve]:
        """What a sweep measures. A design that cannot be swept has none."""
        return []

    def sweepable(self) -> StreamDesign:
        """This design, refused unless it can be swept."""
        raise BitneuronError(f"{self.title} has no curve to sweep: use run or classify")

    def classifier(self) -> Network:
        """This design, refused unless it is a network that gives classes."""
        raise BitneuronError(f"{self.title} is not a network, so it has no classes: use run")

    def own_block(self, use: str) -> OwnBlock:
        """This design, refused unless it is a user's block. `use` says what it is wanted as."""
        raise BitneuronError(f"{use} is an Amaranth or Verilog module, not {self.title}")

    @property
    def results_are_counts(self) -> bool:
        """Whether each result sums a stream, so that a shorter run needs a narrower counter."""
        return True

    @property
    def output_note(self) -> str:
        """A sentence on what is left for the host to do with the outputs, if anything is."""
        return ""

    @property
    def files(self) -> set[str]:
        """The user's source files, which no command may write over."""
        return set()

    @property
    def copyable(self) -> bool:
        """Whether several of its rigs can stand side by side, which those of an instance cannot."""
        return True

    @property
    def length(self) -> int:
        """The default stream length of a `run`."""
        return RUN_BITS

    def estimate(self, family: Family) -> Estimate | None:
        """What the rig takes of a chip of `family`, if that is known."""
        return None

    @property
    def title(self) -> str:
        """The name to show. Designs that come from a file use the file's."""
        return self.name

    @property
    def full_title(self) -> str:
        """The title, with each parameter that is not at its default."""
        defaults = {f.name: f.default for f in fields(self)} | self.default_keywords
        changed = (f"{k}={v}" for k, v in self.parameters.items() if v != defaults.get(k))
        return " ".join([self.title, *changed, *(f"harden={each}" for each in self.harden)])

    @property
    def keywords(self) -> dict[str, Any]:
        """The parameters that a user's own code declares. Each hides any field of its name."""
        return {}

    @property
    def default_keywords(self) -> dict[str, Any]:
        """The values that the user's code gives to `keywords`."""
        return {}

    @property
    def parameters(self) -> dict[str, Any]:
        """Everything that `with_parameters` can change."""
        ours = {f.name: getattr(self, f.name) for f in fields(self) if f.metadata != FIXED}
        return ours | self.keywords

    def with_parameters(self, **changes: Any) -> Self:
        """A copy with other parameters."""
        return replace(self, **changes)
