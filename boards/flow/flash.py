"""Loading a bitstream into one board, and never into another.

Several boards have the same FTDI chip, and a programmer takes the first that it finds. So the
device is chosen here, by the name that it gives on USB or by the user's serial port, and the
programmer is told its serial number or its address.
"""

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
        path = shutil.which(program)
        if path is None:
            package = _PACKAGES.get(program, "see the board's manual")
            raise BitneuronError(f"flashing {board.name} needs {program} on the PATH: {package}")
        devices = [device for device in attached() if device.ids[0] == board.usb.vendor]
        command = (str(Path(path).absolute()), *arguments)
        if not devices and port is None:
            return cls(board, None, command)
        if port is None:
            device = _only_candidate(board, devices)
        else:
            device = _device_with_port(board, devices, port)
        lookalikes = [other for other in devices if other is not device and other.ids == device.ids]
        if lookalikes:
            command += _selection_options(program, device, lookalikes)
        return cls(board, device, command)

    def load(self, bitstream: Path) -> None:
        """Load `bitstream`, and remember a nameless device so that `--on board` finds it."""
        status, lines = run_program([*self.command, str(bitstream.absolute())], Path())
        if status:
            said = " ".join(lines[-3:]) or f"status {status}"
            raise BitneuronError(f"{self.board.programmer[0]} could not load {bitstream}: {said}")
        if self.device and not self.device.is_named(self.board.usb):
            self.device.remember(self.board)


def _only_candidate(board: Board, devices: list[Device]) -> Device:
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
    (device,) = found
    last_flashed_as = None if named else device.flashed
    if last_flashed_as and last_flashed_as.usb != board.usb:
        raise BitneuronError(
            f"{device} was last flashed as {last_flashed_as.name}: "
            f"if it is the {board.name}, name it with --port"
        )
    return device


def _device_with_port(board: Board, devices: list[Device], port: str) -> Device:
    """The device that has `port`, unless it calls itself another board."""
    names = {port, os.path.realpath(port)}
    owners = [device for device in devices if any(each.device in names for each in device.ports)]
    if not owners:
        raise BitneuronError(f"{port} is not the serial port of an attached {board.name}")
    device = owners[0]
    has_a_name = any(device.is_named(known.usb) for known in known_boards().values())
    is_another_board = has_a_name and not device.is_named(board.usb)
    if is_another_board or device.ids != (board.usb.vendor, board.usb.product):
        raise BitneuronError(f"{port} is {device.ports[0].product}, not the {board.name}")
    return device


def _selection_options(program: str, device: Device, lookalikes: list[Device]) -> tuple[str, ...]:
    """The options that make a programmer take `device`, and none of its `lookalikes`."""
    serial = device.serial_number
    if serial and all(other.serial_number != serial for other in lookalikes):
        vendor, product = device.ids
        if program == "iceprog":
            return "-d", f"s:{vendor:#06x}:{product:#06x}:{serial}"
        if program == "openFPGALoader":
            return (f"--ftdi-serial={serial}",)
    elif device.address:
        bus, number = device.address
        if program == "iceprog":
            return "-d", f"d:{bus:03}/{number:03}"
        if program == "openFPGALoader":
            return (f"--busdev-num={bus}:{number}",)
    others = ", ".join(map(str, lookalikes))
    raise BitneuronError(f"{program} cannot tell {device} from {others}: unplug the others")
