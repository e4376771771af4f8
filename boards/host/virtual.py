"""A board without the board: its gateware on the fast engine, reached through the UART's pins."""

import numpy as np

from bitneuron.boards.gateware.chip import Gateware
from bitneuron.boards.host.fingerprint import design_hash
from bitneuron.boards.protocol import CLOCKS_MHZ
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.fast import Kernel, Machine

_CLOCKS_PER_READ = 1 << 13


class VirtualBoard:
    """A `Line` whose bytes become levels on `rx`, and are read from the levels on `tx`.

    Time passes only while the host reads. `baud_error` is the fraction by which the host's UART
    runs fast. Every byte reaches the host `delay` seconds late, as an FTDI chip's may.
    """

    name = "the virtual board"

    def __init__(self, gateware: Gateware, *, baud_error: float = 0.0, delay: float = 0.0) -> None:
        self.patience = 0.002 + delay
        kernel = Kernel(gateware, streamed=["rx"], recorded=["tx"], reset=True)
        self.machine = Machine(kernel)
        self._hertz = gateware.identity.clock_mhz * 1e6
        self._period = gateware.divisor / (1 + baud_error)
        self._clocks = 0
        self._rx = self._tx = np.ones(1, np.uint8)
        self._delayed = np.ones(round(delay * self._hertz), np.uint8)
        self._received = bytearray()

    @classmethod
    def holding(cls, rig: Rig) -> "VirtualBoard":
        """A board with one copy of `rig`, at the slowest clock, where a byte takes fewest."""
        name, clock = type(rig).__name__, CLOCKS_MHZ[0]
        return cls(Gateware([rig], name=name, design_hash=design_hash(rig), clock_mhz=clock))

    def now(self) -> float:
        return self._clocks / self._hertz

    def write(self, data: bytes) -> None:
        bits = np.unpackbits(np.frombuffer(data, np.uint8)[:, None], axis=1, bitorder="little")
        levels = np.pad(bits, ((0, 0), (1, 1)), constant_values=((0, 0), (0, 1))).ravel()
        edges = np.ceil(np.arange(len(levels) + 1) * self._period).astype(int)
        self._rx = np.concatenate([self._rx, np.repeat(levels, np.diff(edges))])

    def read(self, count: int) -> bytes:
        if not self._received:
            self.run(_CLOCKS_PER_READ)
        data = bytes(self._received[:count])
        del self._received[:count]
        return data

    def close(self) -> None:
        pass

    def run(self, clocks: int) -> None:
        """Let `clocks` pass."""
        rx = np.ones((clocks, 1), np.uint8)
        levels, self._rx = self._rx[:clocks], self._rx[clocks:]
        rx[: len(levels), 0] = levels
        tx = self.machine.step(clocks, {"rx": rx})["tx"][:, 0]
        self._clocks += clocks
        levels = np.concatenate([self._tx, self._delayed, tx.astype(np.uint8)])
        heard, self._delayed = np.split(levels, [len(self._tx) + clocks])
        self._listen(heard)

    def _listen(self, levels: np.ndarray) -> None:
        """Receive as a UART does, and keep the levels of a byte that is not yet whole."""
        middles = ((np.arange(1, 10) + 0.5) * self._period).astype(int)
        free, self._tx = 0, levels[-1:]
        for edge in (np.flatnonzero(levels[:-1] > levels[1:]) + 1).tolist():
            if edge <= free:
                continue
            free = edge + middles[-1]
            if free >= len(levels):
                self._tx = levels[edge - 1 :]
                break
            self._received += np.packbits(levels[edge + middles[:-1]], bitorder="little").tobytes()
