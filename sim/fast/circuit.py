"""A design as gates around an array of slots, each of which holds one bit of every lane."""

from dataclasses import dataclass, field
from typing import NamedTuple

from bitneuron.sim.fast.gates import GateGraph
from bitneuron.sim.fast.layout import Access, Op


class Register(NamedTuple):
    """A slot that takes the value of node `next`, which is its own unless `enable` is 1.

    Unless `unusual` is 1, the simpler node `usual` has the same value.
    """

    slot: int
    next: int
    enable: int | None = None
    unusual: int | None = None
    usual: int | None = None


class MemoryPort(NamedTuple):
    """A port of the cell `memory`, whose node has its operands for fan-ins. A read fills `data`.

    The runtime finds its `access` at byte `at` of the shared data.
    """

    op: Op
    memory: int
    access: Access
    at: int
    data: int = 0


@dataclass
class GateCircuit:
    """What one clock does (`registers`, then `writes`), and how `outputs` are worked out."""

    graph: GateGraph = field(default_factory=GateGraph)
    init: bytearray = field(default_factory=bytearray)
    """The value of each slot at power-on."""
    shared: bytearray = field(default_factory=bytearray)
    """Constants that all lanes share."""
    slots: dict[int, int] = field(default_factory=dict)
    """The slot of each node that is not a gate."""
    ports: dict[int, MemoryPort] = field(default_factory=dict)
    registers: list[Register] = field(default_factory=list)
    writes: list[int] = field(default_factory=list)
    write_enable: int | None = None
    outputs: list[Register] = field(default_factory=list)
    guard: int | None = None
    """A node that must be 0 in every lane, or the circuit may not run."""

    def allocate(self, width: int, init: int = 0) -> range:
        """`width` new slots that start as the bits of `init`."""
        self.init += bytes(init >> bit & 1 for bit in range(width)) if init else bytes(width)
        return range(len(self.init) - width, len(self.init))

    def share(self, data: bytes) -> int:
        """Add to `shared`, and return the place."""
        self.shared += data
        return len(self.shared) - len(data)

    def literal(self, slot: int, after: tuple[int, ...] = ()) -> int:
        """A literal that reads `slot`, once the nodes in `after` have been run."""
        node = self.graph.add(None, after)
        self.slots[node] = slot
        return 2 * node

    @property
    def roots(self) -> list[int]:
        """The nodes that are needed for their own sake."""
        roots = [*self.writes, self.write_enable, self.guard]
        roots += [node for register in self.registers + self.outputs for node in register[1:]]
        return [root for root in roots if root is not None]
