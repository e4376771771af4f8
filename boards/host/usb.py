"""Telling boards apart on USB, by what the system knows of them. No port is opened."""

import hashlib
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from serial.tools import list_ports
from serial.tools.list_ports_common import ListPortInfo

from bitneuron.boards.board import Board, Usb, known_boards
from bitneuron.support import cache
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import make_folder, write_atomic


@dataclass(frozen=True)
class Device:
    """One USB chip, with its serial `ports` in order."""

    ports: tuple[ListPortInfo, ...]

    def __str__(self) -> str:
        return self.ports[-1].device

    @property
    def ids(self) -> tuple[int | None, int | None]:
        """Its vendor and product."""
        return self.ports[0].vid, self.ports[0].pid

    @property
    def serial_number(self) -> str | None:
        """Its serial number, which a chip with a blank memory lacks."""
        return self.ports[0].serial_number or None

    @property
    def address(self) -> tuple[int, int] | None:
        """The number of its bus and its number on that, which only Linux tells."""
        if folder := getattr(self.ports[0], "usb_device_path", None):
            with suppress(OSError, ValueError):
                bus, number = (Path(folder, name).read_text() for name in ("busnum", "devnum"))
                return int(bus), int(number)
        return None

    def is_named(self, usb: Usb) -> bool:
        """Whether it calls itself this board."""
        name = f"{self.ports[0].manufacturer} {self.ports[0].product}"
        return self.ids == (usb.vendor, usb.product) and usb.text in name

    def might_be(self, usb: Usb) -> bool:
        """Whether it has this board's chip, and no name of its own. Windows never gives one."""
        nameless = self.ports[0].product in (None, usb.generic)
        claimed = any(self.is_named(board.usb) for board in known_boards().values())
        return self.ids == (usb.vendor, usb.product) and nameless and not claimed

    def uart(self, usb: Usb) -> str | None:
        """The port that is the board's UART: the last, where the system does not number them."""
        for port in reversed(self.ports):
            _, numbered, interface = (port.location or "").partition(":")
            if not numbered or interface.endswith(f".{usb.interface}"):
                return port.device
        return None

    @property
    def flashed(self) -> Board | None:
        """The board that `flash` took it for, if it has."""
        with suppress(OSError, ValueError):
            return known_boards().get(self._note.read_text())
        return None

    def remember(self, board: Board) -> None:
        """Note that it was flashed as `board`."""
        with suppress(BitneuronError):
            make_folder(self._note.parent)
            write_atomic(self._note, board.name)

    @property
    def _note(self) -> Path:
        # Without a serial number, it is known only until it is unplugged and its port made anew.
        node = Path(str(self))
        plugged = _place(self.ports[0]), str(node), node.exists() and node.stat().st_ctime_ns
        key = repr((self.ids, self.serial_number or plugged)).encode()
        return cache.folder() / f"flashed-{hashlib.sha256(key).hexdigest()[:16]}"


def _place(port: ListPortInfo) -> str:
    return (port.location or "").partition(":")[0]


def attached() -> list[Device]:
    """Every USB device that has a serial port."""
    chips: dict[object, list[ListPortInfo]] = {}
    for port in sorted(port for port in list_ports.comports() if port.vid is not None):
        chips.setdefault((port.vid, port.pid, port.serial_number, _place(port)), []).append(port)
    return [Device(tuple(ports)) for ports in chips.values()]


def find_port() -> str:
    """The UART of the one attached device that is a known board, or was flashed as one."""
    devices, found = attached(), []
    for device in devices:
        named = (board for board in known_boards().values() if device.is_named(board.usb))
        board = next(named, None) or device.flashed
        if board and (uart := device.uart(board.usb)):
            found.append(uart)
    if len(found) > 1:
        choices = ", ".join(found)
        raise BitneuronError(f"{len(found)} boards are attached: name one of {choices} with --on")
    if not found:
        others = ", ".join(map(str, devices))
        raise BitneuronError(
            "no board is attached: use --on virtual (make compare PORT=virtual) to simulate one"
            + (f", or name its port with --on (not recognised: {others})" if others else "")
        )
    return found[0]
