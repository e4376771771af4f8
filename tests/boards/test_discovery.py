"""Finding a board among made-up USB ports."""

import pytest

from bitneuron import BitneuronError, open_runner
from bitneuron.boards.host.usb import find_port
from bitneuron.hdl.rigs.neuron import NeuronRig
from tests.boards.rigs import virtual_board
from tests.boards.terminal import Terminal
from tests.boards.usb import ICEBREAKER, ICESTICK, STRANGER, TANG, ULX3S


@pytest.mark.parametrize("kind", [ICEBREAKER, ICESTICK, TANG])
@pytest.mark.parametrize("locations", [("1-2:1.0", "1-2:1.1"), ("20-2", "20-2")])
def test_the_uart_is_the_second_of_two_ports(kind, locations, attach):
    attach("port9", kind, locations[0])
    attach("port10", kind, locations[1])
    attach("port11", STRANGER, "1-3:1.1")
    assert find_port() == "port10"


@pytest.mark.parametrize("location", ["1-2", "1-2:1.0"])
def test_the_ulx3s_has_one_port(location, attach):
    attach("port0", ULX3S, location)
    assert find_port() == "port0"


def test_a_programming_port_alone_is_not_a_board(attach):
    attach("port0", ICEBREAKER, "1-2:1.0")
    with pytest.raises(BitneuronError, match="no board is attached"):
        find_port()


def test_two_boards_need_a_choice(attach):
    attach("port0", ULX3S, "1-2")
    attach("port2", ICESTICK, "1-3:1.1")
    with pytest.raises(BitneuronError, match="2 boards are attached: name one of port0, port2"):
        find_port()


def test_without_a_board_compare_names_the_virtual_one(attach, refused):
    assert "make compare PORT=virtual" in refused("compare", "neuron")


def test_an_unknown_port_is_written_to_only_when_it_is_named(attach, refused):
    with Terminal(virtual_board(NeuronRig, 3, name="neuron")) as terminal:
        attach(terminal.name, STRANGER, "1-2:1.1")
        assert f"not recognised: {terminal.name}" in refused("sweep", "neuron", "--on", "board")
        assert terminal.heard == b""
        with open_runner(NeuronRig(), terminal.name) as runner:
            assert runner.identity.copies == 3


def test_a_known_board_is_found_and_compared(attach, cli):
    with Terminal(virtual_board(NeuronRig, 3, name="neuron")) as terminal:
        attach(terminal.name, ICEBREAKER, "1-2:1.1")
        status, output, _ = cli("compare", "neuron", "--bits", 100, "--values", "3,64")
    assert status == 0
    assert "all 12 counts on board equal those on fast" in output


def test_a_mistyped_runner_lists_the_choices(refused):
    assert "fast, amaranth, virtual, board" in refused("sweep", "neuron", "--on", "vritual")


def test_a_file_is_not_a_port_and_is_left_alone(refused, tmp_path):
    (path := tmp_path / "notes").write_text("mine")
    assert "not a serial port" in refused("sweep", "neuron", "--on", path)
    assert path.read_text() == "mine"
