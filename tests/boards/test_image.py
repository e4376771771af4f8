"""A memory image through the link, on the virtual board."""

from functools import cache

import numpy as np
import pytest

from bitneuron import BitneuronError, open_runner
from bitneuron.boards import protocol
from bitneuron.boards.host import driver
from bitneuron.boards.host.driver import LOADS, BoardRunner
from bitneuron.boards.host.fingerprint import design_hash, image_file
from bitneuron.boards.host.virtual import Rack, VirtualBoard
from bitneuron.hdl.image_loader import salt
from tests.boards.rigs import DAMAGE, virtual_board
from tests.boards.terminal import Terminal
from tests.hdl.image_rig import WORDS, ImageRig, rows_of

ROWS = {"address": np.arange(WORDS), "bits": 1, "seed": 0}
FIRST, RETRAINED = ImageRig(1), ImageRig(2)


@cache
def kernel():
    return virtual_board(ImageRig, 2).rack.machine.kernel


@pytest.fixture
def board():
    return Rack(kernel(), 18).boards[0]


def loads_needed(rig, board):
    runner = BoardRunner(rig, board)
    assert runner.run(ROWS)["row"].tolist() == rows_of(rig.image)
    return runner.loads


def spoil(board, damage, times):
    """Pass the next few loads through `damage`."""
    left = iter(range(times))

    def write(data):
        is_spoilt = data[0] == protocol.LOAD and next(left, None) is not None
        VirtualBoard.write(board, damage(data) if is_spoilt else data)

    board.write = write


def test_an_image_is_loaded_only_when_the_board_holds_another(board):
    assert design_hash(FIRST) == design_hash(RETRAINED)
    rigs = FIRST, FIRST, RETRAINED, RETRAINED, FIRST
    assert [loads_needed(rig, board) for rig in rigs] == [1, 0, 1, 0, 1]


def test_virtual_boards_load_side_by_side_and_show_it():
    stages, rows = set(), {**ROWS, "address": np.arange(600) % WORDS}
    found = open_runner(FIRST, "virtual").run(rows, lambda stage, _: stages.add(stage))
    assert found["row"].tolist() == rows_of(FIRST.image) * (600 // WORDS)
    assert stages == {"loading the memory image", "measuring"}


@pytest.mark.parametrize("kind", DAMAGE)
def test_a_damaged_load_is_repeated_and_then_reported(kind, board):
    spoil(board, DAMAGE[kind], LOADS - 1)
    assert loads_needed(FIRST, board) == LOADS
    spoil(board, DAMAGE[kind], LOADS)
    with pytest.raises(BitneuronError, match=f"image arrived damaged .* {LOADS} times"):
        loads_needed(RETRAINED, board)
    assert loads_needed(FIRST, board) == 1


def test_a_board_that_is_given_another_image_between_rows_gets_the_right_one_again(board):
    runner = BoardRunner(FIRST, board)
    runner.run(ROWS)
    loads_needed(RETRAINED, board)
    assert runner.run(ROWS)["row"].tolist() == rows_of(FIRST.image)
    assert (runner.loads, runner.retries) == (2, 1)


def test_an_image_larger_than_one_write_goes_through_a_serial_port(board, monkeypatch):
    monkeypatch.setattr(driver, "_WRITE_BYTES", 16)
    with Terminal(board) as terminal, open_runner(FIRST, terminal.name) as runner:
        assert runner.run(ROWS)["row"].tolist() == rows_of(FIRST.image)


def test_the_bytes_of_a_load_are_as_documented(board):
    file = image_file(FIRST)
    number, count = int.from_bytes(file.data, "little"), -(-8 * len(file.data) // 7)
    data = bytes(number >> 7 * k & 0x7F for k in range(count))
    board.write(b"\xff\x83" + data + b"\x81\x81")
    board.rack.run(20_000)
    payload = protocol.Identity("test", design_hash(FIRST), 2, 18).payload()
    heard = board.read(999)
    assert heard.startswith(payload + protocol.checksum(salt(design_hash(FIRST)), b"\x83", payload))
    assert heard.endswith(payload + protocol.checksum(file.checksum, b"\x81", payload))
