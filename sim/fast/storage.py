"""Where the rows of a memory lie, and the ports that reach them."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np

from bitneuron.sim.fast import words
from bitneuron.sim.fast.circuit import GateCircuit, MemoryPort
from bitneuron.sim.fast.layout import Access, Op
from bitneuron.sim.fast.logic import Cell, reached
from bitneuron.sim.fast.words import Literals
from bitneuron.sim.runners.ports import Bits
from bitneuron.support.aliases import Integers

_DEEP = 64


def _scattered(cells: Sequence[Cell], index: int) -> bool:
    """Whether lanes are likely to be at many rows: it is deep, and RAM decides its addresses."""
    if len(cells[index].detail) < _DEEP:
        return False
    ports = [cell for cell in cells if cell.op in ("read", "write") and cell.detail == index]
    causes = (cells[k] for k in reached(cells, [port.inputs[0] for port in ports]))
    return any(cell.op == "read" and cells[cell.detail].op == "memory" for cell in causes)


class MemoryRows:
    """The memory `cells[index]`, in banks of up to 64 bits a row.

    A ROM is kept once, in words. A RAM is kept in slices, or if its addresses will be scattered, in
    words for each lane, which start as their `images`.
    """

    def __init__(self, circuit: GateCircuit, cells: Sequence[Cell], index: int, lanes: int) -> None:
        self.circuit, self.index, cell = circuit, index, cells[index]
        self.depth, self._slot_bytes = len(cell.detail), lanes // 8
        self.sliced = cell.op == "memory" and not _scattered(cells, index)
        self.images: list[tuple[int, Bits]] = []
        self._banks: dict[int, Access] = {}
        for low in range(0, cell.width, 64):
            width, first = min(64, cell.width - low), len(circuit.init) * self._slot_bytes
            rows = [row >> low & (1 << width) - 1 for row in cell.detail]
            row_bytes, lane_bytes = -(-width // 8), 0
            packed = b"".join(row.to_bytes(row_bytes, "little") for row in rows)
            if self.sliced:
                row_bytes = width * self._slot_bytes
                for row in rows:
                    circuit.allocate(width, row)
            elif cell.op == "rom":
                first = circuit.share(packed + bytes(8))  # Any row is read as 64 bits.
            else:
                self.images.append((first, np.frombuffer(packed, np.uint8).reshape(-1, row_bytes)))
                row_bytes, lane_bytes = lanes * row_bytes, row_bytes
                circuit.allocate(8 * len(packed) + 1)
            self._banks[low] = Access(first, row_bytes, lane_bytes, 0, width, 0)

    def places(self) -> tuple[Integers, Integers]:
        """For each bit, row by row, the `addresses` and `strides` of a `BatchLayout`."""
        gap, rows = 8 * self._slot_bytes if self.sliced else 1, np.arange(self.depth)[:, None]
        banks = self._banks.values()
        addresses = [8 * (b.first + rows * b.row_bytes) + gap * np.arange(b.width) for b in banks]
        strides = [np.full((self.depth, bank.width), 8 * bank.lane_bytes) for bank in banks]
        return np.hstack(addresses).ravel(), np.hstack(strides).ravel()

    def read(self, address: Literals, enable: int) -> Literals:
        """The row at `address`, or 0 past the last. Where `enable` is 0, it is anything."""
        circuit, exists, found = self.circuit, self._exists(address), []
        op = Op.READ_SLICES if self.sliced else Op.READ_WORDS
        for bank in self._banks.values():
            data = circuit.allocate(-(-bank.width // 8) * 8)[: bank.width]
            node = self._port(op, bank, circuit.graph.both(enable, exists), address, [], data.start)
            found += [circuit.graph.both(circuit.literal(slot, (node,)), exists) for slot in data]
        return found

    def write(self, address: Literals, data: Literals, enables: Literals) -> Iterator[int]:
        """The nodes of a write: one for each run of bits that share a bank and an enable."""
        op, exists = Op.WRITE_SLICES if self.sliced else Op.WRITE_WORDS, self._exists(address)
        for (bank, enable), run in groupby(range(len(data)), lambda k: (k & -64, enables[k])):
            bits = list(run)
            access = self._banks[bank]._replace(low=bits[0] - bank, width=len(bits))
            lanes = self.circuit.graph.both(enable, exists)
            yield self._port(op, access, lanes, address, [data[bit] for bit in bits])

    def _exists(self, address: Literals) -> int:
        depth = [self.depth >> bit & 1 for bit in range(len(address) + 1)]
        return words.operate(self.circuit.graph, "u<", [*address, 0], depth)[0]

    def _port(
        self, op: Op, at: Access, lanes: int, address: Literals, data: Literals, to: int = 0
    ) -> int:
        graph = self.circuit.graph
        node = graph.add(None, tuple(map(graph.computed, (lanes, *address, *data))))
        access = at._replace(address_width=len(address))
        place = self.circuit.share(np.array(access, np.int64).tobytes())
        self.circuit.ports[node] = MemoryPort(op, self.index, access, place, to)
        return node
