"""The simulator's intermediate representation: single-clock logic as a list of word-level cells.

A *net* is one wire, and is an integer. Nets 0 and 1 are the constants. Any other is an output bit
of a cell: `net_of(cell, bit)`, where `cell` is an index into the list. Cell 0 stands for all the
design's inputs. A word is a tuple of nets, least significant first. The numbering and most kinds
of cell are those of Amaranth's own netlist.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from bitneuron.sim.runners.ports import Port
from bitneuron.support.errors import BitneuronError

Nets = tuple[int, ...]


def net_of(cell: int, bit: int) -> int:
    """An output bit of a cell."""
    return cell << 16 | bit


def cell_of(net: int) -> int:
    """The index of the cell that drives a net. It is 0 for a constant or an input."""
    return net >> 16


def bit_of(net: int) -> int:
    """Which of its cell's output bits a net is."""
    return net & 0xFFFF


def outputs_of(cell: int, width: int) -> Nets:
    """The first `width` output bits of a cell."""
    return tuple(range(net_of(cell, 0), net_of(cell, 0) + width))


class Unsupported(BitneuronError):
    """The design holds something that the fast runner cannot simulate."""

    def __init__(self, what: str, where: tuple[str, int] | None = None) -> None:
        place = f" ({where[0]}, line {where[1]})" if where else ""
        super().__init__(f"the fast runner cannot simulate {what}{place}")


class CombinationalLoop(Exception):
    """A combinational loop, of which `args` are the nets."""


class External(NamedTuple):
    """A cell whose value comes from outside the logic: the inputs, or the clock itself."""

    is_clock: bool = False

    @property
    def inputs(self) -> tuple[Nets, ...]:
        return ()


class Operator(NamedTuple):
    """An operator, as Amaranth's netlist spells it.

    A prefix `s` or `u` means signed or unsigned, as in `s<`, and `r` a reduction, as in `r^`.
    `b` tests for non-zero. `m` is a multiplexer of a select bit, the value for 1, and that for 0.
    """

    operator: str
    width: int
    inputs: tuple[Nets, ...]


class PartSelect(NamedTuple):
    """`width` bits of `value`, from bit `offset * stride` up."""

    width: int
    value: Nets
    offset: Nets
    stride: int
    signed: bool

    @property
    def inputs(self) -> tuple[Nets, ...]:
        return self.value, self.offset


class Matches(NamedTuple):
    """Whether `value` fits any of `patterns`, which are strings of 0, 1 and -, top bit first."""

    value: Nets
    patterns: tuple[str, ...]

    @property
    def inputs(self) -> tuple[Nets, ...]:
        return (self.value,)


class PriorityMatch(NamedTuple):
    """An `If` or a `Switch`: output k is 1 if it is enabled and test k is the first that holds."""

    enable: int
    tests: Nets

    @property
    def inputs(self) -> tuple[Nets, ...]:
        return (self.enable,), self.tests


class Assignments(NamedTuple):
    """All the assignments to one signal, of which the last whose condition holds wins.

    Assignment k writes `values[k]` from bit `starts[k]` up, if `conditions[k]` is 1.
    """

    default: Nets
    conditions: Nets
    values: tuple[Nets, ...]
    starts: tuple[int, ...]

    @property
    def inputs(self) -> tuple[Nets, ...]:
        return self.default, self.conditions, *self.values


class Register(NamedTuple):
    """Flip-flops that take `next` on every clock edge. Enables and resets are part of `next`.

    They are the bits from `first_bit` up of the signal `name`. `keep` says that synthesis must not
    merge them with others. With `on_wire`, they are no part of the design, but inject faults into
    the wire of that name: see `saboteurs`.
    """

    next: Nets
    init: int
    name: str
    first_bit: int = 0
    keep: bool = False
    on_wire: bool = False

    @property
    def width(self) -> int:
        return len(self.next)

    @property
    def inputs(self) -> tuple[Nets, ...]:
        return (self.next,)


class Memory(NamedTuple):
    """A memory that starts as `rows`. It has no outputs: its ports are cells of their own."""

    width: int
    rows: tuple[int, ...]
    name: str
    read_only: bool

    @property
    def inputs(self) -> tuple[Nets, ...]:
        return ()


class ReadPort(NamedTuple):
    """A combinational read of the cell `memory`. While `enable` is 0, its value is unspecified."""

    memory: int
    width: int
    address: Nets
    enable: int

    @property
    def inputs(self) -> tuple[Nets, ...]:
        return self.address, (self.enable,)


class WritePort(NamedTuple):
    """A write to the cell `memory` at the clock edge, with an enable for each bit of `data`."""

    memory: int
    address: Nets
    data: Nets
    enables: Nets

    @property
    def inputs(self) -> tuple[Nets, ...]:
        return self.address, self.data, self.enables


type Cell = (
    External
    | Operator
    | PartSelect
    | Matches
    | PriorityMatch
    | Assignments
    | Register
    | Memory
    | ReadPort
    | WritePort
)


class Pin(NamedTuple):
    """An input, an output or a probe. An input is `init` until it is set."""

    port: Port
    nets: Nets
    init: int


class Alias(NamedTuple):
    """A second name: a fault in bit `bit` of the signal `name` is one in the flip-flop `net`."""

    name: str
    bit: int
    net: int
    on_wire: bool = False


@dataclass(frozen=True)
class Logic:
    """All that a design's behaviour depends on, so that its `repr` is a cache key."""

    cells: list[Cell]
    inputs: dict[str, Pin] = field(default_factory=dict)
    outputs: dict[str, Pin] = field(default_factory=dict)
    aliases: list[Alias] = field(default_factory=list)

    @property
    def pins(self) -> dict[str, Pin]:
        """The inputs and the outputs."""
        return self.inputs | self.outputs

    def add(self, cell: Cell, width: int) -> Nets:
        """Append a cell, and return its `width` outputs."""
        self.cells.append(cell)
        return outputs_of(len(self.cells) - 1, width)

    def operate(self, operator: str, *inputs: Nets) -> Nets:
        """Append an operator whose result is as wide as its first input."""
        return self.add(Operator(operator, len(inputs[0]), inputs), len(inputs[0]))

    def register(self, index: int) -> Register:
        """The cell at `index`, which must be a register."""
        cell = self.cells[index]
        assert isinstance(cell, Register)
        return cell

    def memory(self, index: int) -> Memory:
        """The cell at `index`, which must be a memory."""
        cell = self.cells[index]
        assert isinstance(cell, Memory)
        return cell

    def next_of(self, net: int) -> int:
        """The net whose value a register's bit takes at the next edge."""
        return self.register(cell_of(net)).next[bit_of(net)]

    def rewired(self, move: Callable[[Nets], Nets]) -> Logic:
        """A copy in which every cell and output pin reads `move(nets)` in place of `nets`."""
        cells = [_rewired(cell, move) for cell in self.cells]
        outputs = {name: pin._replace(nets=move(pin.nets)) for name, pin in self.outputs.items()}
        return Logic(cells, self.inputs, outputs, list(self.aliases))


def _rewired(cell: Cell, move: Callable[[Nets], Nets]) -> Cell:
    match cell:
        case Operator(operator, width, inputs):
            return Operator(operator, width, tuple(map(move, inputs)))
        case PartSelect():
            return cell._replace(value=move(cell.value), offset=move(cell.offset))
        case Matches(value, patterns):
            return Matches(move(value), patterns)
        case PriorityMatch(enable, tests):
            return PriorityMatch(move((enable,))[0], move(tests))
        case Assignments(default, conditions, values, starts):
            return Assignments(move(default), move(conditions), tuple(map(move, values)), starts)
        case Register():
            return cell._replace(next=move(cell.next))
        case ReadPort(memory, width, address, enable):
            return ReadPort(memory, width, move(address), move((enable,))[0])
        case WritePort(memory, address, data, enables):
            return WritePort(memory, move(address), move(data), move(enables))
    return cell


def fan_in_cone(cells: Sequence[Cell], roots: Iterable[Nets]) -> set[int]:
    """The cells that the words `roots` depend on, through registers too."""
    found: set[int] = set()
    words = list(roots)
    while words:
        for index in set(map(cell_of, words.pop())) - found:
            found.add(index)
            words += cells[index].inputs
    return found
