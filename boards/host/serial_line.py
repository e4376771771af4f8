"""Real serial ports: finding a board's, and talking on one."""

import errno
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import serial
from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from bitneuron.boards import protocol
from bitneuron.boards.board import Usb, known_boards
from bitneuron.support.errors import BitneuronError

_ADVICE = {
    errno.EACCES: "permission denied (on Linux, join the group that owns it, usually dialout)",
    errno.EAGAIN: "another program is using it",
    errno.EBUSY: "another program is using it",
}


def find_port() -> str:
    """The UART of the one known board that is attached, by USB identity. No port is opened."""
    ports = sorted(port for port in list_ports.comports() if port.vid is not None)
    identities = {board.usb for board in known_boards().values()}
    # Where the system does not number a chip's interfaces, the later port replaces the earlier.
    found = {
        (port.serial_number, (port.location or "").partition(":")[0]): port.device
        for port in ports
        if any(_is_uart(port, usb) for usb in identities)
    }
    if len(found) > 1:
        choices = ", ".join(found.values())
        raise BitneuronError(f"{len(found)} boards are attached: name one of {choices} with --on")
    if not found:
        others = ", ".join(port.device for port in ports)
        raise BitneuronError(
            "no board is attached: use --on virtual (make compare PORT=virtual) to simulate one"
            + (f", or name its port with --on (not recognised: {others})" if others else "")
        )
    return found.popitem()[1]


def _is_uart(port: ListPortInfo, usb: Usb) -> bool:
    _, numbered, interface = (port.location or "").partition(":")
    return (
        (port.vid, port.pid) == (usb.vendor, usb.product)
        and usb.text in f"{port.manufacturer} {port.product}"
        and (not numbered or interface.endswith(f".{usb.interface}"))
    )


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
            return self._port.read(count)

    def close(self) -> None:
        with suppress(OSError):
            self._port.close()

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise BitneuronError(f"lost {self.name}: was it unplugged? ({error})") from error
