"""The host's end of the protocol."""

import secrets
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from functools import cache, partial
from typing import Protocol

import numpy as np

from bitneuron.boards import protocol
from bitneuron.boards.host.fingerprint import design_hash, image_file
from bitneuron.boards.host.timing import RequestPace, pace
from bitneuron.boards.protocol import BYTE_SECONDS, CHECK_BYTES, Identity, RegisterMap
from bitneuron.hdl.image_loader import salt
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.runners.runner import RowNumbers, Runner, Table
from bitneuron.support.errors import BitneuronError
from bitneuron.support.progress import Progress, quiet

GREETINGS = 6
RETRIES = 10
"""How many times in a row one request may fail."""
LOADS = 4
"""How many times in a row loading an image may fail."""
_ALL_THAT_CAME = 1 << 16
_WRITE_BYTES = 1 << 15
"""An image is written in pieces of this size, which outlast one wait of `Line.read`."""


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
        """Up to `count` of the bytes that have come, after a moment's wait if there are none."""

    def close(self) -> None:
        """Let go of the line."""


def _challenge() -> bytes:
    """`IDENTIFY` after random bytes. Its checksum covers them, so no earlier reply can pass."""
    return bytes([*(secrets.randbits(protocol.DATA_BITS) for _ in range(4)), protocol.IDENTIFY])


class BoardRunner(Runner):
    """Runs `rig` on the board at the far end of `line`, which it closes when it is done.

    `title` names the rig in messages.
    `identity` is what the board said of itself, and `retries` counts the replies that were lost.
    A board that does not hold the rig's image is given it before any row, and `loads` counts that.
    """

    def __init__(self, rig: Rig, line: Line, title: str | None = None) -> None:
        super().__init__(rig)
        self.title = title or type(rig).__name__
        self.line, self.retries, self.loads = line, 0, 0
        self._all_sent, self._idle_owed = line.now(), 0.0
        try:
            self._hash, self._image = design_hash(rig), image_file(rig)
            self.identity = self._greet()
        except BaseException:
            line.close()
            raise
        self.registers = RegisterMap(rig, self.identity.copies)
        self._salt = self._image.checksum if self._image else salt(self._hash)
        self._synchronised = True

    def close(self) -> None:
        if not self._synchronised:
            with suppress(BitneuronError):
                self.line.write(bytes([protocol.RESET]))
        self.line.close()

    def _send(self, data: bytes) -> None:
        """Write `data`, and note when the last of it will have left."""
        self._all_sent = max(self._all_sent, self.line.now()) + len(data) * BYTE_SECONDS
        self.line.write(data)

    def _greet(self) -> Identity:
        """Synchronise both ends, whatever state they are in, and check the board's design."""
        line, heard = self.line, b""
        self._image_is_in_doubt = self._image is not None
        for _ in range(GREETINGS):
            request = _challenge()
            # The first RESET may be lost on a receiver that is in the middle of a byte.
            self._send(bytes([protocol.RESET] * 2) + request)
            deadline = self._all_sent + line.patience + protocol.LONGEST_IDENTITY * BYTE_SECONDS
            while line.now() < deadline:
                heard = heard[-protocol.LONGEST_IDENTITY :] + line.read(_ALL_THAT_CAME)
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

    def _measure(self, settings: Table, progress: Progress) -> Iterator[tuple[RowNumbers, Table]]:
        return filter(None, self.exchange(settings, progress))

    def _greet_again(self) -> None:
        if self._greet() != self.identity:
            raise BitneuronError(f"{self.line.name} was loaded with another build in mid-run")

    def _provide_image(self, progress: Progress) -> Iterator[None]:
        """After a greeting, load the image unless the board shows that it holds it."""
        assert self._image is not None
        load = bytes([protocol.LOAD, *protocol.data_bytes(self._image.data), protocol.IDENTIFY])
        is_held = yield from self._holds_image(b"", quiet)
        for attempt in range(LOADS):
            if is_held:
                break
            if attempt:
                self._greet_again()
            self.loads += 1
            is_held = yield from self._holds_image(load, progress)
        if not is_held:
            raise BitneuronError(
                f"the memory image arrived damaged at {self.line.name} {LOADS} times in a row: "
                "check the cable"
            )
        self._image_is_in_doubt = False

    def _holds_image(self, load: bytes, progress: Progress) -> Generator[None, None, bool]:
        """Send `load`, if any. Then ask for a reply that only the right image can sign."""
        line, request, payload = self.line, _challenge(), self.identity.payload()
        unsent, heard = load + request, b""
        total, replies = len(unsent), 3 if load else 1
        while len(heard) < replies * (len(payload) + CHECK_BYTES):
            in_flight = max(0.0, self._all_sent - line.now()) / BYTE_SECONDS
            progress("loading the memory image", max(0.0, 1 - (len(unsent) + in_flight) / total))
            if unsent and in_flight < _WRITE_BYTES:
                self._send(unsent[:_WRITE_BYTES])
                unsent = unsent[_WRITE_BYTES:]
                continue
            late = line.now() > self._all_sent + line.patience
            heard += (part := line.read(_ALL_THAT_CAME))
            yield
            if late and not part:
                break
        return heard.endswith(payload + protocol.checksum(self._salt, request, payload))

    def exchange(
        self, settings: Table, progress: Progress
    ) -> Iterator[tuple[RowNumbers, Table] | None]:
        """Run validated settings. After each read, yield the rows that it answered, or None."""
        batches = self._batches(settings["bits"])
        lengths = settings["bits"][batches[:, 0]].tolist()
        pace_of = cache(partial(pace, self.rig, self.registers, self.identity.clock_mhz))
        paces = [pace_of(bits) for bits in lengths]
        unanswered: deque[bytes] = deque()
        received = bytearray()
        answered = failures = silences = 0
        # After a failure the window opens again from one, in case it was the pace that failed.
        widest, deadline = len(batches), None

        while answered < len(batches):
            if not unanswered and not self._synchronised:
                self._greet_again()
            self._synchronised = False
            if self._image_is_in_doubt:
                yield from self._provide_image(progress)
            first = end = answered + len(unanswered)
            while end < len(batches) and end - answered < min(paces[end].window, widest):
                end += 1
            if end > first:
                rows = batches[first:end].ravel()
                self._ask({n: c[rows] for n, c in settings.items()}, paces[first:end], unanswered)

            if deadline is None:
                seconds = paces[answered].period + paces[answered].latency
                deadline = self.line.now() + 1.05 * seconds + self.line.patience
            # Read once more after the deadline, in case it was the host that was held up.
            late = self.line.now() > deadline
            expected = len(unanswered) * self.registers.reply_bytes - len(received)
            received += (part := self.line.read(expected))
            if payloads := self._checked(received, unanswered):
                rows = batches[answered : answered + len(payloads)].ravel()
                answered, widest = answered + len(payloads), widest + len(payloads)
                failures, silences, deadline = 0, 0, None
                self._synchronised = not unanswered
                yield rows, self.registers.rows(b"".join(payloads))
            else:
                yield None
            progress("measuring", answered / len(batches))

            if len(received) >= self.registers.reply_bytes or (late and not part):
                self.retries += 1
                failures, silences = failures + 1, silences + (not received)
                if failures == RETRIES:
                    raise self._given_up(lengths[answered], silent=silences == RETRIES)
                unanswered.clear()
                received.clear()
                widest, deadline = 1, None

    def _ask(self, rows: Table, paces: list[RequestPace], unanswered: deque[bytes]) -> None:
        """Send the requests for `rows`, each at its pace, and add them to `unanswered`."""
        requests, size = self.registers.request(rows), self.registers.request_bytes
        data = bytearray()
        for k, each in enumerate(paces):
            if unanswered:
                idle, self._idle_owed = divmod(self._idle_owed + each.idle, 1)
                data += bytes([protocol.IDLE]) * int(idle)
            unanswered.append(requests[k * size : (k + 1) * size])
            data += unanswered[-1]
        self._send(bytes(data))

    def _checked(self, received: bytearray, unanswered: deque[bytes]) -> list[bytes]:
        """Take out the replies that pass, with their requests, and return their payloads."""
        payloads, size = [], self.registers.reply_bytes
        while len(received) >= size:
            payload, check = bytes(received[: size - CHECK_BYTES]), received[:size][-CHECK_BYTES:]
            if check != protocol.checksum(self._salt, unanswered[0], payload):
                break
            payloads.append(payload)
            unanswered.popleft()
            del received[:size]
        return payloads

    def _given_up(self, bits: int, *, silent: bool) -> BitneuronError:
        name = self.line.name
        return BitneuronError(
            f"{self._never_finished(bits)}, or {name} is losing requests"
            if silent
            else f"{RETRIES} replies in a row from {name} were damaged or missing: check the cable"
        )

    def _batches(self, lengths: np.ndarray) -> RowNumbers:
        """For each request, the row that each copy runs. Spare copies repeat one.

        The shortest go first, so that no run ends while an earlier one's reply holds the line.
        """
        order, copies = np.argsort(lengths, kind="stable"), self.registers.copies
        groups = np.split(order, np.flatnonzero(np.diff(lengths[order])) + 1)
        filled = [np.append(rows, rows[-1:].repeat(-len(rows) % copies)) for rows in groups]
        return np.concatenate(filled).reshape(-1, copies)
