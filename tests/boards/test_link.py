"""The gateware and the driver together, on the virtual board, where time is exact."""

import subprocess
import sys
import zlib
from functools import cache, partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitneuron import BitneuronError, load_design, open_runner
from bitneuron.api.designs import BUILT_IN
from bitneuron.boards import protocol
from bitneuron.boards.gateware.chip import Gateware
from bitneuron.boards.host import timing
from bitneuron.boards.host.driver import BoardRunner
from bitneuron.boards.host.fingerprint import design_hash
from bitneuron.boards.host.virtual import Rack, kernel_of
from bitneuron.boards.protocol import Identity, RegisterMap
from bitneuron.hdl.image_loader import salt
from bitneuron.hdl.rigs.neuron import NeuronRig
from bitneuron.sim.fast import FastRunner, Kernel, Machine
from tests.agreement import any_settings
from tests.boards.rigs import EchoRig, LoadedRig, StuckRig, virtual_board
from tests.networks.iris import IRIS_NET

SMALL = partial(EchoRig, 5, 3)


def assert_agrees(make_rig, board, lengths, seed=0):
    rows = any_settings(make_rig(), lengths, seed)
    runner = BoardRunner(make_rig(), board)
    np.testing.assert_equal(runner.run(rows), FastRunner(make_rig()).run(rows))
    assert runner.retries == 0


@cache
def used_board():
    return virtual_board(SMALL, 2)


@pytest.mark.parametrize("name", BUILT_IN)
def test_every_built_in_design_counts_as_on_fast(name):
    design = load_design(name)
    assert_agrees(design.rig, virtual_board(design.rig), [150, 0, 1, 64, 150, 200])


@settings(max_examples=10)
@given(st.lists(st.integers(0, 511), min_size=1, max_size=60))
def test_rows_that_are_shared_among_virtual_boards_come_back_in_their_places(lengths):
    rig = LoadedRig((5, 30), clocks_per_bit=20)
    rows = any_settings(rig, lengths)
    np.testing.assert_equal(open_runner(rig, "virtual").run(rows), FastRunner(rig).run(rows))


@settings(max_examples=10)
@given(
    st.integers(1, 70),
    st.integers(1, 6),
    st.integers(1, 4),
    st.sampled_from([18, 21, 24, 54, 135]),
    st.lists(st.sampled_from([0, 1, 40, 511]), min_size=1, max_size=30),
)
def test_any_ports_on_any_number_of_copies_arrive_whole(width, length, copies, clock, lengths):
    rig = partial(EchoRig, width, length)
    assert_agrees(rig, virtual_board(rig, copies, clock_mhz=clock), lengths)


def test_a_request_may_be_larger_than_the_queue():
    rig = partial(LoadedRig, (8, 500))
    assert RegisterMap(rig(), 1).request_bytes > RegisterMap(rig(), 1).queue_bytes
    assert_agrees(rig, virtual_board(rig), [511, 9])


@settings(max_examples=10)
@given(
    st.lists(st.tuples(st.integers(1, 60), st.integers(1, 40)), min_size=1, max_size=2),
    st.integers(1, 3),
    st.binary(max_size=50),
)
def test_loaded_words_arrive_in_order_and_between_runs_after_any_garbage(shapes, copies, garbage):
    rig = partial(LoadedRig, *shapes, clocks_per_bit=20)
    board = virtual_board(rig, copies)
    board.write(b"\x7f" * 99 + b"\x80" + garbage)
    assert_agrees(rig, board, [0, 30, 30, 30, 100, 1, 30])


@pytest.mark.parametrize(
    ("rig", "copies", "clock_mhz", "bits", "rows"),
    [
        (lambda: load_design(IRIS_NET).rig(), 2, 18, 256, 4000),
        (NeuronRig, 1, 18, 100, 3000),
        (partial(LoadedRig, (5, 784), clocks_per_bit=240, scores=10), 1, 24, 100, 80),
        (partial(LoadedRig, (5, 784), clocks_per_bit=240, scores=10), 1, 24, 165, 80),
        (partial(LoadedRig, (8, 784), clocks_per_bit=240, scores=10), 1, 24, 250, 80),
    ],
)
def test_rows_go_nearly_as_fast_as_the_line_or_the_chip_allows(rig, copies, clock_mhz, bits, rows):
    """The line's limit counts the ports' own bits, at ten bauds to eight."""
    board = virtual_board(rig, copies, clock_mhz=clock_mhz, delay=timing.FTDI_DELAY)
    runner, table = BoardRunner(rig(), board), any_settings(rig(), [bits] * rows)
    greeted = board.now()
    np.testing.assert_equal(runner.run(table), FastRunner(rig()).run(table))
    assert runner.retries == 0

    ports = runner.registers
    widest = max(ports.loaded_width + ports.held_width, ports.results_width)
    ideal = max(widest * 1.25 / protocol.BAUD, rig().clocks(bits) / (clock_mhz * 1e6))
    each = timing.pace(rig(), ports, clock_mhz, bits)
    seconds = (-(-rows // copies) - 1) * each.period + each.latency + timing.FTDI_DELAY
    assert greeted + seconds == pytest.approx(board.now(), rel=0.01)
    assert ideal * rows / copies > 0.8 * (board.now() - 2 * timing.FTDI_DELAY)


@settings(max_examples=12)
@given(
    st.sampled_from([(3, 1), (4, 300), (5, 810), (9, 900)]),
    st.lists(st.integers(0, 511), min_size=1, max_size=3),
    st.sampled_from([-0.02, 0.02]),
)
def test_no_pace_overflows_the_queue(shape, lengths, baud_error):
    rig = partial(LoadedRig, shape, clocks_per_bit=shape[1] // 4 + 1, scores=shape[0])
    board = virtual_board(rig, baud_error=baud_error, delay=0.004)
    assert_agrees(rig, board, lengths * (8 + 400 // shape[1]))


@pytest.mark.parametrize("bits", [1, 60, 110, 130, 2000])
@pytest.mark.parametrize("baud_error", [-0.02, 0.02])
def test_the_queue_never_overflows_whether_the_line_or_the_rigs_are_slower(bits, baud_error):
    board = virtual_board(NeuronRig, 4, baud_error=baud_error)
    assert_agrees(NeuronRig, board, [bits] * 1200 if bits < 1000 else [bits] * 120)


@settings(max_examples=60)
@given(st.binary(max_size=700), st.integers(0, 3000), st.integers(0, 99))
def test_one_greeting_recovers_from_any_garbage_at_any_moment(garbage, clocks, seed):
    board = used_board()
    board.write(garbage)
    board.rack.run(clocks)
    board.rack.run(60 * len(garbage))
    began = board.now()
    assert_agrees(SMALL, board, [20] * 5, seed)
    assert board.now() - began < 2 * board.patience


@pytest.mark.parametrize(("rig", "bits"), [(NeuronRig, 900), (partial(EchoRig, 8, 16), 1)])
def test_a_run_that_was_interrupted_does_not_spill_into_the_next(rig, bits):
    def interrupt(stage, fraction):
        if fraction > 0:
            raise KeyboardInterrupt

    runner = BoardRunner(rig(), virtual_board(rig))
    with pytest.raises(KeyboardInterrupt):
        runner.run(any_settings(rig(), [bits] * 500), interrupt)
    rows = any_settings(rig(), [30] * 9, seed=1)
    np.testing.assert_equal(runner.run(rows), FastRunner(rig()).run(rows))
    assert runner.retries == 0


def test_a_rig_that_never_finishes_is_named():
    with pytest.raises(BitneuronError, match="StuckRig did not raise done"):
        open_runner(StuckRig(1, 1), "virtual").run(any_settings(StuckRig(1, 1), [5]))


def test_the_bytes_are_those_of_the_documented_example():
    rows = {"bits": 1000, "seed": 0x12345678, "value": 64, "preload": 5, "uniform": 0}
    request = bytes.fromhex("68 07 00 3c 56 68 48 00 2c 80")
    table = {name: np.array([value]) for name, value in rows.items()}
    word = 1000 | 0x12345678 << 20 | 64 << 52 | 5 << 59
    assert request[:-1] == bytes(word >> 7 * k & 0x7F for k in range(9))
    assert RegisterMap(NeuronRig(), 1).request(table) == request

    board, fingerprint = virtual_board(NeuronRig, name="neuron"), design_hash(NeuronRig())
    board.write(b"\xff\xff\x81" + request[:4] + b"\xfe" + request[4:])
    board.rack.run(20_000)
    identity = b"BN\x02\x01\x12" + fingerprint + b"\x06neuron"
    payload = int(FastRunner(NeuronRig()).run(rows)["count"][0]).to_bytes(3, "little")
    start = int.from_bytes(fingerprint[:4], "little")
    assert board.read(99) == b"".join(
        reply + zlib.crc32(asked + reply, start).to_bytes(4, "little")
        for asked, reply in ((b"\x81", identity), (request, payload))
    )


@given(st.binary(max_size=50), st.text(max_size=100), st.binary(min_size=8, max_size=8))
def test_an_identity_is_found_after_any_noise_and_is_safe_to_print(noise, name, fingerprint):
    payload = Identity(name, fingerprint, 3, 54).payload()
    reply = noise + payload + protocol.checksum(salt(fingerprint), b"asked", payload)
    found = Identity.ending(reply, b"asked")
    assert (found.design_hash, found.copies, found.clock_mhz) == (fingerprint, 3, 54)
    assert found.name.isprintable()
    assert Identity.ending(reply, b"other") is None


def test_another_version_of_the_protocol_is_refused():
    gateware = Gateware([SMALL()], name="old", design_hash=design_hash(SMALL()), clock_mhz=18)
    gateware.identity = Identity("old", design_hash(SMALL()), 1, 18, version=1)
    with pytest.raises(BitneuronError, match=r"speaks protocol version 1, .* bitneuron flash"):
        BoardRunner(SMALL(), Rack(kernel_of(gateware), 18).boards[0])


def test_the_led_glows_for_a_while_after_a_request():
    machine = Machine(Kernel(Gateware([SMALL()], name="x", design_hash=bytes(8), clock_mhz=18)))
    seen = []
    for level, clocks in [(1, 999), (0, 6 * 8), (1, 18_000 * 40), (1, 18_000 * 10)]:
        machine.set("rx", level)
        machine.step(clocks)
        seen.append(int(machine.get("led")[0]))
    assert seen == [0, 0, 1, 0]


def test_the_hash_is_the_same_in_another_process_and_tells_designs_apart():
    script = (
        "from bitneuron import load_design; "
        "from bitneuron.boards.host.fingerprint import design_hash; "
        "print(design_hash(load_design('neuron').rig()).hex())"
    )
    other = subprocess.check_output([sys.executable, "-c", script], cwd="/", text=True)
    assert other.strip() == design_hash(NeuronRig()).hex()
    rigs = [load_design(name).rig() for name in BUILT_IN if name.startswith("relu")]
    rigs += [NeuronRig(), NeuronRig(leap=1)]
    assert len(set(map(design_hash, rigs))) == len(rigs)
