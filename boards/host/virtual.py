"""Boards without the board: their gateware on the fast engine, reached through the UART's pins."""

from collections.abc import Iterator
from itertools import zip_longest
from math import isqrt

import numpy as np

from bitneuron.boards.gateware.chip import Gateware
from bitneuron.boards.host.driver import BoardRunner
from bitneuron.boards.host.fingerprint import design_hash
from bitneuron.boards.host.timing import pace
from bitneuron.boards.protocol import BAUD, CLOCKS_MHZ, RegisterMap
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.runners.ports import Bits
from bitneuron.sim.runners.runner import RowNumbers, Runner, Table
from bitneuron.support.progress import Progress, quiet

_CLOCKS_PER_WAIT = 1 << 13


def kernel_of(gateware: Gateware) -> Kernel:
    """`gateware` compiled for a `Rack`."""
    return Kernel(gateware, streamed=["rx"], recorded=["tx"], reset=True)


class Rack:
    """`count` virtual `boards` that share a clock, each in a lane of `machine`.

    `baud_error` is the fraction by which the hosts' UARTs run fast. Every byte reaches its host
    `delay` seconds late, as an FTDI chip's may.
    """

    def __init__(
        self,
        kernel: Kernel,
        clock_mhz: int,
        count: int = 1,
        *,
        baud_error: float = 0.0,
        delay: float = 0.0,
    ) -> None:
        self.machine, self.hertz, self.clocks = Machine(kernel, count), clock_mhz * 1e6, 0
        period = self.hertz / BAUD / (1 + baud_error)
        self.boards = [VirtualBoard(self, period, delay) for _ in range(count)]

    def run(self, clocks: int) -> None:
        """Let `clocks` pass."""
        rx = np.column_stack([board.levels_in(clocks) for board in self.boards])
        tx = self.machine.step(clocks, {"rx": rx})["tx"].T.astype(np.uint8, order="C")
        self.clocks += clocks
        for board, levels in zip(self.boards, tx, strict=True):
            board.listen(levels)


class VirtualBoard:
    """A `Line` whose bytes become levels on `rx`, and are read from the levels on `tx`.

    A bit lasts `period` clocks. Time passes only when a host finds nothing to read twice running,
    so every host on the rack has its turn before the clock moves on.
    """

    name = "the virtual board"

    def __init__(self, rack: Rack, period: float, delay: float) -> None:
        self.rack, self.patience, self._period = rack, 0.002 + delay, period
        self._rx = self._tx = np.ones(1, np.uint8)
        self._delayed = np.ones(round(delay * rack.hertz), np.uint8)
        self._received = bytearray()
        self._found_nothing_at: int | None = None

    def now(self) -> float:
        return self.rack.clocks / self.rack.hertz

    def write(self, data: bytes) -> None:
        bits = np.unpackbits(np.frombuffer(data, np.uint8)[:, None], axis=1, bitorder="little")
        levels = np.pad(bits, ((0, 0), (1, 1)), constant_values=((0, 0), (0, 1))).ravel()
        edges = np.ceil(np.arange(len(levels) + 1) * self._period).astype(int)
        self._rx = np.concatenate([self._rx, np.repeat(levels, np.diff(edges))])

    def read(self, count: int) -> bytes:
        if not self._received:
            if self._found_nothing_at == self.rack.clocks:
                self.rack.run(_CLOCKS_PER_WAIT)
            else:
                self._found_nothing_at = self.rack.clocks
        data = bytes(self._received[:count])
        del self._received[:count]
        return data

    def close(self) -> None:
        pass

    def levels_in(self, clocks: int) -> Bits:
        """Take the level of `rx` on each of the next `clocks`."""
        levels, self._rx = self._rx[:clocks], self._rx[clocks:]
        return np.concatenate([levels, np.ones(clocks - len(levels), np.uint8)])

    def listen(self, tx: Bits) -> None:
        """Receive as a UART does, and keep the levels of a byte that is not yet whole."""
        levels, heard = np.concatenate([self._tx, self._delayed, tx]), len(self._tx) + len(tx)
        levels, self._delayed = levels[:heard], levels[heard:]
        middles = ((np.arange(1, 10) + 0.5) * self._period).astype(int)
        starts, stop, free, self._tx = [], int(middles[-1]), 0, levels[-1:]
        for edge in (np.flatnonzero(levels[:-1] > levels[1:]) + 1).tolist():
            if edge <= free:
                continue
            free = edge + stop
            if free >= len(levels):
                self._tx = levels[edge - 1 :]
                break
            starts.append(edge)
        bits = levels[np.array(starts, int)[:, None] + middles[:-1]]
        self._received += np.packbits(bits, axis=1, bitorder="little").tobytes()


class VirtualRunner(Runner):
    """Shares the rows among virtual boards, each behind a driver of its own.

    A board has one copy of `rig`, and the slowest clock, so that a byte takes the fewest clocks.
    """

    def __init__(self, rig: Rig) -> None:
        super().__init__(rig)
        name, self._mhz = type(rig).__name__, CLOCKS_MHZ[0]
        gateware = Gateware([rig], name=name, design_hash=design_hash(rig), clock_mhz=self._mhz)
        self._kernel = kernel_of(gateware)

    def _measure(self, settings: Table, progress: Progress) -> Iterator[tuple[RowNumbers, Table]]:
        order = np.argsort(settings["bits"], kind="stable")
        count = self._boards_for(settings["bits"])
        # Boards in lockstep share their memories' addresses, which simulates far faster. So shares
        # are alike in length, and the last are filled with a repeated row.
        shares = np.append(order, order[-1:].repeat(-len(order) % count)).reshape(-1, count).T
        jobs: list[Iterator[tuple[RowNumbers, Table] | None]] = []
        for board, rows in zip(Rack(self._kernel, self._mhz, count).boards, shares, strict=True):
            table = {name: column[rows] for name, column in settings.items()}
            # The first board's progress stands for that of all.
            jobs.append(BoardRunner(self.rig, board).exchange(table, quiet if jobs else progress))
        for turn in zip_longest(*jobs):
            for share, answer in zip(shares, turn, strict=True):
                if answer:
                    yield share[answer[0]], answer[1]

    def _boards_for(self, lengths: np.ndarray) -> int:
        """How many boards are quickest: they are greeted in turn, and then run side by side."""
        period = pace(self.rig, RegisterMap(self.rig, 1), self._mhz, int(lengths.max())).period
        waits = int(len(lengths) * period * self._mhz * 1e6 / _CLOCKS_PER_WAIT)
        return max(1, min(isqrt(waits), len(lengths), self._kernel.target.lanes))
