"""Loading a bitstream into one board, and never into another."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from bitneuron.boards.board import Board, known_boards
from bitneuron.boards.host.usb import Device, attached
from bitneuron.support.errors import BitneuronError
from bitneuron.support.tools import run_program

_PACKAGES = {
    "iceprog": "sudo apt install fpga-icestorm, or brew install icestorm",
    "openFPGALoader": "sudo apt install openfpgaloader, or brew install openfpgaloader",
}


@dataclass(frozen=True)
class Programmer:
    """The `command` that loads a bitstream into `device`, a `board`.

    `device` is None if the system shows no such chip. The programmer then says what is wrong.
    """

    board: Board
    device: Device | None
    command: tuple[str, ...]

    @classmethod
    def find(cls, board: Board, port: str | None) -> Programmer:
        """The programmer of the board that has the serial `port`, or of the only one attached."""
        program, *arguments = board.programmer
        if not (path := shutil.which(program)):
            package = _PACKAGES.get(program, "see the board's manual")
            raise BitneuronError(f"flashing {board.name} needs {program} on the PATH: {package}")
        devices = [device for device in attached() if device.ids[0] == board.usb.vendor]
        command = (str(Path(path).absolute()), *arguments)
        if not devices and port is None:
            return cls(board, None, command)
        device = _only(board, devices) if port is None else _at(board, devices, port)
        rivals = [other for other in devices if other is not device and other.ids == device.ids]
        return cls(board, device, (*command, *_selection(program, device, rivals)))

    def load(self, bitstream: Path) -> None:
        """Load `bitstream`, and remember a nameless device so that `--on board` finds it."""
        status, lines = run_program([*self.command, str(bitstream.absolute())], Path())
        if status:
            said = " ".join(lines[-3:]) or f"status {status}"
            raise BitneuronError(f"{self.board.programmer[0]} could not load {bitstream}: {said}")
        if self.device and not self.device.is_named(self.board.usb):
            self.device.remember(self.board)


def _only(board: Board, devices: list[Device]) -> Device:
    """The one device that calls itself `board`, or else the one that might be it."""
    named = [device for device in devices if device.is_named(board.usb)]
    found = named or [device for device in devices if device.might_be(board.usb)]
    if len(found) > 1:
        raise BitneuronError(
            f"{len(found)} devices might be the {board.name}: "
            f"name one of {', '.join(map(str, found))} with --port"
        )
    if not found:
        others = ", ".join(f"{device} is {device.ports[0].product}" for device in devices)
        raise BitneuronError(
            f"no {board.name} is attached ({others}): check --board, or name its port with --port"
        )
    if not named and (before := found[0].flashed) and before.usb != board.usb:
        raise BitneuronError(
            f"{found[0]} was last flashed as {before.name}: "
            f"if it is the {board.name}, name it with --port"
        )
    return found[0]


def _at(board: Board, devices: list[Device], port: str) -> Device:
    """The device that has `port`, unless it calls itself another board."""
    for device in devices:
        if any(each.device in (port, os.path.realpath(port)) for each in device.ports):
            other = any(device.is_named(known.usb) for known in known_boards().values())
            wrong_chip = device.ids[1] != board.usb.product
            if wrong_chip or (other and not device.is_named(board.usb)):
                raise BitneuronError(f"{port} is {device.ports[0].product}, not the {board.name}")
            return device
    raise BitneuronError(f"{port} is not the serial port of an attached {board.name}")


def _selection(program: str, device: Device, rivals: list[Device]) -> tuple[str, ...]:
    """The options that keep a programmer from `rivals`: left alone, it takes the first it finds."""
    if not rivals:
        return ()
    vendor, product = device.ids
    serial, address = device.serial_number, device.address
    unique = serial and all(rival.serial_number != serial for rival in rivals)
    match program:
        case "iceprog" if unique:
            return "-d", f"s:{vendor:#06x}:{product:#06x}:{serial}"
        case "iceprog" if address:
            return "-d", "d:{:03}/{:03}".format(*address)
        case "openFPGALoader" if unique:
            return (f"--ftdi-serial={serial}",)
        case "openFPGALoader" if address:
            return ("--busdev-num={}:{}".format(*address),)
    raise BitneuronError(
        f"{program} cannot tell {device} from {', '.join(map(str, rivals))}: unplug the others"
    )
