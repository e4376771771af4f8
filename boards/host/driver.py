"""The host's end of the protocol."""

import secrets
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Protocol

import numpy as np

from bitneuron.boards import protocol
from bitneuron.boards.host.fingerprint import design_hash
from bitneuron.boards.host.timing import busy_seconds, window
from bitneuron.boards.protocol import BYTE_SECONDS, CHECK_BYTES, Identity, RegisterMap
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.runners.runner import Rows, Runner, Table
from bitneuron.support.errors import BitneuronError
from bitneuron.support.progress import Progress

GREETINGS = 6
RETRIES = 10
"""How many times in a row one request may fail."""


class Line(Protocol):
    """A serial line to a board, real or simulated. A broken one raises `BitneuronError`."""

    name: str
    patience: float
    """How many seconds late a reply may be."""

    def now(self) -> float:
        """The time in seconds, as it passes for the board."""

    def write(self, data: bytes) -> None:
        """Send `data`."""

    def read(self, count: int) -> bytes:
        """Up to `count` bytes: fewer, or none, if they do not come in a moment."""

    def close(self) -> None:
        """Let go of the line."""


class BoardRunner(Runner):
    """Runs `rig` on the board at the far end of `line`, which it closes when it is done.

    `title` names the rig in messages.
    `identity` is what the board said of itself, and `retries` counts the replies that were lost.
    """

    def __init__(self, rig: Rig, line: Line, title: str | None = None) -> None:
        super().__init__(rig)
        self.title = title or type(rig).__name__
        self.line, self.retries = line, 0
        self._all_sent = line.now()
        try:
            self._hash = design_hash(rig)
            self.identity = self._greet()
        except BaseException:
            line.close()
            raise
        self.registers = RegisterMap(rig, self.identity.copies)
        self._in_step = True

    def close(self) -> None:
        if not self._in_step:
            with suppress(BitneuronError):
                self.line.write(bytes([protocol.RESET]))
        self.line.close()

    def _send(self, data: bytes) -> None:
        """Write `data`, and note when the last of it will have left."""
        self._all_sent = max(self._all_sent, self.line.now()) + len(data) * BYTE_SECONDS
        self.line.write(data)

    def _greet(self) -> Identity:
        """Bring both ends into step, whatever state they are in, and check the board's design."""
        line, heard = self.line, b""
        for _ in range(GREETINGS):
            # The checksum covers these random bytes, so no earlier reply can pass for this one.
            request = bytes([*(secrets.randbits(7) for _ in range(4)), protocol.IDENTIFY])
            # The first RESET may be lost on a receiver that is in the middle of a byte.
            self._send(bytes([protocol.RESET] * 2) + request)
            deadline = self._all_sent + line.patience + protocol.LONGEST_IDENTITY * BYTE_SECONDS
            while line.now() < deadline:
                heard = heard[-protocol.LONGEST_IDENTITY :] + line.read(1)
                if identity := Identity.ending(heard, request):
                    return self._accepted(identity)
        raise BitneuronError(
            f"{line.name} {'answers with noise' if heard else 'does not answer'}: check that it "
            "is the board's UART, and load a design with bitneuron flash"
        )

    def _accepted(self, found: Identity) -> Identity:
        if found.version != protocol.VERSION:
            raise BitneuronError(
                f"{self.line.name} speaks protocol version {found.version}, and this bitneuron "
                f"speaks version {protocol.VERSION}: load the design again with bitneuron flash"
            )
        if found.design_hash != self._hash:
            raise BitneuronError(
                f"{self.line.name} holds {found.name} (hash {found.design_hash.hex()}), not "
                f"{self.title} (hash {self._hash.hex()}): load it with bitneuron flash"
            )
        return found

    def _measure(self, settings: Table, progress: Progress) -> Iterator[tuple[Rows, Table]]:
        lengths = settings["bits"]
        waiting = deque(self._batches(lengths))
        sent: deque[tuple[Rows, bytes]] = deque()
        finished = failures = silences = 0

        def report() -> None:
            progress("measuring", finished / len(lengths))

        while waiting or sent:
            if not sent and not self._in_step and self._greet() != self.identity:
                raise BitneuronError(f"{self.line.name} was loaded with another build in mid-run")
            self._in_step = False
            bits = int(lengths[sent[0][0][0] if sent else waiting[0][0]])
            busy = busy_seconds(self.rig, self.registers, self.identity.clock_mhz, bits)
            fresh = b""
            while waiting and len(sent) < window(self.registers, busy):
                rows = waiting.popleft()
                request = self.registers.request({n: c[rows] for n, c in settings.items()})
                sent.append((rows, request))
                fresh += request
            self._send(fresh)

            rows, request = sent[0]
            reply = self._receive(busy + len(request) * BYTE_SECONDS, report)
            payload, check = reply[:-CHECK_BYTES], reply[-CHECK_BYTES:]
            whole = len(reply) == self.registers.reply_bytes
            if whole and check == protocol.checksum(self._hash, request, payload):
                sent.popleft()
                finished, failures, silences = finished + len(rows), 0, 0
                self._in_step = not sent
                yield rows, self.registers.rows(payload, len(rows))
                continue

            self.retries += 1
            failures += 1
            silences += not reply
            if silences == RETRIES:
                raise BitneuronError(
                    f"{self._never_finished(bits)}, or {self.line.name} is losing requests"
                )
            if failures == RETRIES:
                raise BitneuronError(
                    f"{RETRIES} replies in a row from {self.line.name} were damaged or missing: "
                    "check the cable"
                )
            waiting.extendleft(rows for rows, _ in reversed(sent))
            sent.clear()
        report()

    def _receive(self, seconds: float, meanwhile: Callable[[], None]) -> bytes:
        """The reply that is due in `seconds`, or as much of it as comes."""
        deadline, reply = self.line.now() + 1.05 * seconds + self.line.patience, b""
        while missing := self.registers.reply_bytes - len(reply):
            # Read once more after the deadline, in case it was the host that was held up.
            late = self.line.now() > deadline
            reply += (part := self.line.read(missing))
            meanwhile()
            if late and not part:
                break
        return reply

    def _batches(self, lengths: np.ndarray) -> Iterator[Rows]:
        """The rows of each request. Longest first, so that the window only ever widens."""
        order = np.argsort(-lengths, kind="stable")
        for alike in np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1):
            for first in range(0, len(alike), self.registers.copies):
                yield alike[first : first + self.registers.copies]
