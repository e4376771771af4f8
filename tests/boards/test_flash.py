"""Which device is programmed, among made-up USB ports and with stand-ins for the programmers."""

import time
from pathlib import Path

import pytest

from bitneuron import BitneuronError
from bitneuron.boards.board import find_board
from bitneuron.boards.flow.flash import Programmer
from bitneuron.boards.host.usb import find_port
from tests.boards.usb import ICEBREAKER, ICESTICK, STRANGER, TANG, ULX3S


@pytest.fixture(autouse=True)
def programs(tmp_path, monkeypatch, attach):
    """The only folder on the PATH, so that no real programmer can run."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("BITNEURON_CACHE", str(tmp_path / "cache"))
    for name in ("iceprog", "openFPGALoader"):
        Path(name).write_text('#!/bin/sh\necho "$@" > called\n')
        Path(name).chmod(0o755)


def flash(board, port=None):
    """The options that the programmer is given."""
    Programmer.find(find_board(board), port).load(Path("it.bin"))
    return " ".join(Path("called").read_text().split()[:-1])


@pytest.mark.parametrize("board", ["icebreaker", "icestick"])
def test_a_nameless_board_is_found_from_its_flashing_until_it_is_unplugged(board, attach):
    Path("port1").touch()
    attach("port0", STRANGER, "1-2:1.0")
    attach("port1", STRANGER, "1-2:1.1")
    with pytest.raises(BitneuronError, match="not recognised: port1"):
        find_port()
    flash(board)
    attach("port3", STRANGER, "1-3:1.1")
    assert find_port() == "port1"
    time.sleep(0.02)
    Path("port1").unlink()
    Path("port1").touch()
    with pytest.raises(BitneuronError, match="no board is attached"):
        find_port()


def test_a_serial_number_is_known_in_any_socket(attach):
    port = attach("port1", STRANGER, "1-2:1.1", "FT1")
    flash("icestick")
    port.device, port.location = "port7", "3-1:1.1"
    attach("port1", STRANGER, "1-2:1.1", "FT2")
    assert find_port() == "port7"


def test_a_programmer_that_fails_is_quoted_and_its_device_stays_unknown(attach):
    attach("port1", STRANGER, "1-2:1.1")
    Path("iceprog").write_text("#!/bin/sh\necho no flash found >&2; exit 1")
    with pytest.raises(BitneuronError, match=r"could not load .*: no flash found"):
        flash("icestick")
    with pytest.raises(BitneuronError, match="no board is attached"):
        find_port()


@pytest.mark.parametrize(
    ("kinds", "port", "message"),
    [
        ([ICESTICK], None, "no icebreaker is attached .port0 is Lattice"),
        ([TANG, ULX3S], None, "no icebreaker is attached"),
        ([(0x6014, "FTDI", "Single RS232-HS")], None, "no icebreaker is attached"),
        ([STRANGER, STRANGER], None, "2 devices might be the icebreaker: name one of port0, port1"),
        ([ICEBREAKER, ICEBREAKER], None, "2 devices might be"),
        ([ICEBREAKER, TANG], None, "iceprog cannot tell port0 from port1: unplug"),
        ([ICESTICK], "port0", "port0 is Lattice FTUSB Interface Cable, not the icebreaker"),
        ([], "port0", "port0 is not the serial port of"),
    ],
)
def test_what_might_be_another_device_is_never_programmed(kinds, port, message, attach):
    for k, kind in enumerate(kinds):
        attach(f"port{k}", kind, f"1-{k}:1.1")
    with pytest.raises(BitneuronError, match=message):
        flash("icebreaker", port)
    assert not Path("called").exists()


def test_a_nameless_board_is_not_taken_for_another_later(attach):
    attach("port1", STRANGER, "1-2:1.1")
    flash("icestick")
    with pytest.raises(BitneuronError, match="port1 was last flashed as icestick"):
        flash("icebreaker")
    assert flash("icebreaker", "port1") == flash("icebreaker") == ""


def test_the_programmer_is_told_which_of_several_devices_to_take(attach):
    attach("port1", ICEBREAKER, "1-1:1.1", "ib1")
    attach("port2", TANG, "1-2:1.1", "tn")
    attach("port3", STRANGER, "1-3:1.1").usb_device_path = "."
    Path("busnum").write_text("1\n")
    Path("devnum").write_text("23\n")
    assert flash("icebreaker") == "-d s:0x0403:0x6010:ib1"
    assert flash("tangnano9k") == "-b tangnano9k --ftdi-serial=tn"
    assert flash("icestick") == "-d d:001/023"
    assert flash("tangnano9k", "port3") == "-b tangnano9k --busdev-num=1:23"
