"""A design as gates around an array of *slots*, each of which holds one wire of every lane.

Inputs, outputs, registers and memories live in slots. A clock reads slots, evaluates gates, and
writes the registers' slots.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from bitneuron.sim.fast.gates import GateGraph
from bitneuron.sim.fast.layout import Access, Op


class Update(NamedTuple):
    """A slot that takes the value of the node `next`. The other nodes only save time.

    While `enable` is 0, `next` is the slot's present value. While `off_path` is 0, `next` equals
    `fast_next`, which leaves out the multiplexers of a reset or an enable.
    """

    slot: int
    next: int
    enable: int | None = None
    off_path: int | None = None
    fast_next: int | None = None

    @property
    def nodes(self) -> list[int]:
        """All the nodes that it reads."""
        nodes = self.next, self.enable, self.off_path, self.fast_next
        return [node for node in nodes if node is not None]

    def rewired(self, move: Callable[[int], int]) -> Update:
        """The same update, reading `move(node)` in place of each node."""
        optional = self.enable, self.off_path, self.fast_next
        return Update(self.slot, move(self.next), *(n if n is None else move(n) for n in optional))


class MemoryPort(NamedTuple):
    """A port of the cell `memory`. Its node's fan-ins are its operands, as `Access` lists them.

    The runtime finds `access` at `access_offset` in the constants. A read fills the slots from
    `data_slot` on.
    """

    op: Op
    memory: int
    access: Access
    access_offset: int
    data_slot: int = 0


@dataclass
class GateCircuit:
    """What one clock does (`updates`, then `writes`), and how the `outputs` are worked out."""

    graph: GateGraph = field(default_factory=GateGraph)
    init: bytearray = field(default_factory=bytearray)
    """The value of each slot at power-on."""
    constants: bytearray = field(default_factory=bytearray)
    """Read-only data that all lanes share."""
    slots: dict[int, int] = field(default_factory=dict)
    """The slot that each node reads, if it is not a gate."""
    ports: dict[int, MemoryPort] = field(default_factory=dict)
    """The memory ports, by their nodes."""
    updates: list[Update] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)
    """The nodes of the write ports."""
    write_enable: int | None = None
    """A node that is 1 if any port writes."""
    outputs: list[Update] = field(default_factory=list)
    word_order: list[int] = field(default_factory=list)
    """Registers' slots, in an order in which it would be good to cut them into stages."""
    reordered: set[int] = field(default_factory=set)
    """The memories whose reads may run some clocks ahead of their writes."""
    guard: int | None = None
    """A node that must be 0 in every lane, or the circuit may not run."""

    def allocate(self, width: int, init: int = 0) -> range:
        """`width` new slots that start as the bits of `init`."""
        self.init += bytes(init >> bit & 1 for bit in range(width)) if init else bytes(width)
        return range(len(self.init) - width, len(self.init))

    def add_constant(self, data: bytes) -> int:
        """Append to `constants`, and return the offset."""
        self.constants += data
        return len(self.constants) - len(data)

    def load(self, slot: int, after: tuple[int, ...] = ()) -> int:
        """A literal that reads `slot`, once the nodes in `after` have been run."""
        node = self.graph.add(None, after)
        self.slots[node] = slot
        return 2 * node

    @property
    def roots(self) -> list[int]:
        """The nodes that are needed for their own sake."""
        roots = [node for node in (*self.writes, self.write_enable, self.guard) if node is not None]
        return roots + [node for update in self.updates + self.outputs for node in update.nodes]
