"""Talking on a real serial port."""

import errno
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import serial

from bitneuron.boards import protocol
from bitneuron.support.errors import BitneuronError

_ADVICE = {
    errno.EACCES: "permission denied (on Linux, join the group that owns it, usually dialout)",
    errno.EAGAIN: "another program is using it",
    errno.EBUSY: "another program is using it",
}


class SerialLine:
    """A `Line` on the serial port `name`, which no other bitneuron can open meanwhile."""

    patience = 0.5

    def __init__(self, name: str) -> None:
        self.name = name
        if not Path(name).exists() and not re.fullmatch(r"COM\d+", name, re.IGNORECASE):
            raise BitneuronError(
                f"{name!r} is neither a runner nor a serial port: "
                "choose from fast, amaranth, virtual, board, or a port such as /dev/ttyUSB1"
            )
        try:
            self._port = serial.Serial(
                name, protocol.BAUD, timeout=0.05, write_timeout=2, exclusive=True
            )
        except Exception as error:  # pyserial lets each system's own errors through
            number = getattr(error, "errno", None)
            cause = _ADVICE.get(number) or os.strerror(number) if number else None
            raise BitneuronError(
                f"cannot open {name}: {cause or f'not a serial port of {protocol.BAUD:,} baud'}"
            ) from error
        # Linux can cut an FTDI chip's delay from 16 ms to 1.
        with suppress(AttributeError, NotImplementedError, ValueError):
            self._port.set_low_latency_mode(True)

    def now(self) -> float:
        return time.monotonic()

    def write(self, data: bytes) -> None:
        with self._connected():
            self._port.write(data)

    def read(self, count: int) -> bytes:
        with self._connected():
            return self._port.read(min(count, max(1, self._port.in_waiting)))

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BitneuronError(f"lost {self.name}: was it unplugged? ({error})") from error
