"""Where the rows of a memory lie, and the nodes of the ports that reach them.

A memory is kept in one of three ways.

- *Bit-sliced*, as registers are: each bit of each row is a slot. A port then takes time for each
  different address among the lanes, so this suits a RAM that the lanes address alike.
- *By lane*: each lane has its rows as ordinary bytes. A port takes time for each lane that uses
  it, so this suits a deep RAM whose addresses differ from lane to lane, such as a CPU's.
- A ROM is ordinary bytes among the constants, once for all lanes.

Rows of more than 64 bits are split into banks of 64. `memory_ports` has the code of the ports.
"""

from collections.abc import Iterator
from itertools import groupby

import numpy as np

from bitneuron.sim.fast import bitblast
from bitneuron.sim.fast.bitblast import Literals
from bitneuron.sim.fast.circuit import GateCircuit, MemoryPort
from bitneuron.sim.fast.layout import Access, Op, RamImage
from bitneuron.sim.fast.logic import Logic, ReadPort, WritePort, fan_in_cone
from bitneuron.support.aliases import Integers

MIN_ROWS_BY_LANE = 64
_BANK = 64


def _addresses_diverge(logic: Logic, index: int) -> bool:
    """Whether lanes are likely to be at many rows: it is deep, and RAM decides its addresses."""
    if len(logic.memory(index).rows) < MIN_ROWS_BY_LANE:
        return False
    addresses = [
        cell.address
        for cell in logic.cells
        if isinstance(cell, ReadPort | WritePort) and cell.memory == index
    ]
    causes = (logic.cells[k] for k in fan_in_cone(logic.cells, addresses))
    return any(isinstance(c, ReadPort) and not logic.memory(c.memory).read_only for c in causes)


class MemoryLayout:
    """The storage in `circuit` of the memory cell `index`, for vectors of `lanes`."""

    def __init__(self, circuit: GateCircuit, logic: Logic, index: int, lanes: int) -> None:
        memory = logic.memory(index)
        self.circuit, self.index, self.depth = circuit, index, len(memory.rows)
        self.sliced = not memory.read_only and not _addresses_diverge(logic, index)
        self.images: list[RamImage] = []
        self._slot_bytes = lanes // 8
        self._banks: dict[int, Access] = {}
        for low in range(0, memory.width, _BANK):
            width = min(_BANK, memory.width - low)
            rows = [row >> low & (1 << width) - 1 for row in memory.rows]
            size = -(-width // 8)
            data = b"".join(row.to_bytes(size, "little") for row in rows)
            offset = len(circuit.init) * self._slot_bytes
            # Rows of bytes are loaded 64 bits at a time, so there is padding after the last.
            if self.sliced:
                for row in rows:
                    circuit.allocate(width, row)
                bank = Access(offset, width * self._slot_bytes, lane_stride=0, width=width)
            elif memory.read_only:
                offset = circuit.add_constant(data + bytes(8))
                bank = Access(offset, size, lane_stride=0, width=width)
            else:
                circuit.allocate(8 * len(data) + 1)
                image = np.frombuffer(data, np.uint8).reshape(-1, size)
                self.images.append(RamImage(index, offset, image))
                bank = Access(offset, lanes * size, lane_stride=size, width=width)
            self._banks[low] = bank

    def bit_addresses(self) -> tuple[Integers, Integers]:
        """For each bit, row by row, the `addresses` and `strides` of a `BatchLayout`."""
        bit_stride = 8 * self._slot_bytes if self.sliced else 1
        rows = np.arange(self.depth)[:, np.newaxis]
        addresses, strides = [], []
        for bank in self._banks.values():
            row_addresses = 8 * (bank.offset + rows * bank.row_stride)
            addresses.append(row_addresses + bit_stride * np.arange(bank.width))
            lane_stride = 1 if self.sliced else 8 * bank.lane_stride
            strides.append(np.full((self.depth, bank.width), lane_stride))
        return np.hstack(addresses).ravel(), np.hstack(strides).ravel()

    def read(self, address: Literals, enable: int) -> Literals:
        """The row at `address`, or 0 past the last. Where `enable` is 0, it is anything."""
        circuit, graph = self.circuit, self.circuit.graph
        in_range = self._in_range(address)
        op = Op.READ_SLICED if self.sliced else Op.READ_BY_LANE
        row = []
        for bank in self._banks.values():
            slots = circuit.allocate(-(-bank.width // 8) * 8)  # A read fills slots in eights.
            port = self._port(op, bank, graph.and_(enable, in_range), address, [], slots.start)
            for slot in slots[: bank.width]:
                row.append(graph.and_(circuit.load(slot, after=(port,)), in_range))
        return row

    def write(self, address: Literals, data: Literals, enables: Literals) -> Iterator[int]:
        """The nodes of a write: one for each run of bits that share a bank and an enable."""
        in_range = self._in_range(address)
        op = Op.WRITE_SLICED if self.sliced else Op.WRITE_BY_LANE
        for (low, enable), run in groupby(range(len(data)), lambda k: (k - k % _BANK, enables[k])):
            bits = list(run)
            access = self._banks[low]._replace(low_bit=bits[0] - low, width=len(bits))
            writing = self.circuit.graph.and_(enable, in_range)
            yield self._port(op, access, writing, address, [data[bit] for bit in bits])

    def _in_range(self, address: Literals) -> int:
        depth = [self.depth >> bit & 1 for bit in range(len(address) + 1)]
        return bitblast.operate(self.circuit.graph, "u<", [*address, 0], depth)[0]

    def _port(
        self, op: Op, access: Access, enable: int, address: Literals, data: Literals, slot: int = 0
    ) -> int:
        graph = self.circuit.graph
        node = graph.add(None, tuple(map(graph.as_gate, (enable, *address, *data))))
        access = access._replace(address_width=len(address))
        offset = self.circuit.add_constant(np.array(access, np.int64).tobytes())
        self.circuit.ports[node] = MemoryPort(op, self.index, access, offset, slot)
        return node
