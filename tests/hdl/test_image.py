import numpy as np
import pytest

from bitneuron.hdl.image import MemoryImage, Section
from bitneuron.hdl.image_loader import ImageFile, ImageLoader, WithLoader
from bitneuron.sim.fast import FastRunner, Kernel, Machine
from bitneuron.support.errors import ParameterError
from tests.hdl.image_rig import WORDS, ImageRig, random_image, rows_of

HASH = bytes(range(1, 9))


@pytest.fixture(scope="module")
def kernel():
    rig = ImageRig()
    return Kernel(WithLoader(rig, rig.image, HASH), streamed=["image_bit", "image_valid"])


def bits_of(data):
    return np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")


def load(machine, bits, valid=1):
    """`bits` are by clock and lane."""
    machine.step(1, {"image_begin": 1, "image_valid": 0, "image_bit": 0})
    machine.step(len(bits), {"image_begin": 0, "image_bit": bits, "image_valid": valid})
    machine.step(ImageLoader.latency - 1, {"image_valid": 0, "image_bit": 0})


def read_back(machine):
    machine.step(2, {"address": np.arange(WORDS), "image_valid": 0, "image_bit": 0})
    return machine.get("row").tolist()


def test_the_back_door_gives_the_words():
    rig = ImageRig(seed=3)
    found = FastRunner(rig).run({"address": np.arange(WORDS), "bits": 1, "seed": 0})
    assert found["row"].tolist() == rows_of(rig.image)


def test_one_machine_takes_one_image_after_another_at_any_pace(kernel):
    machine = Machine(kernel, WORDS)
    assert not machine.get("image_loaded").any()
    for seed, gaps in ((1, 1), (2, 4)):
        file = ImageFile.of(image := random_image(seed), HASH)
        bits = bits_of(file.data + b"ignored")
        waits = np.random.default_rng(seed).integers(gaps, size=len(bits)) + 1
        valid = np.isin(np.arange(waits.sum()), waits.cumsum() - 1)
        load(machine, np.where(valid, bits.repeat(waits), 1)[:, None], valid[:, None])
        assert machine.get("image_loaded").all()
        assert set(machine.get("image_checksum").tolist()) == {file.checksum}
        assert read_back(machine) == rows_of(image)


def test_every_flipped_bit_and_every_interruption_is_caught(kernel):
    file = ImageFile.of(random_image(1), HASH)
    bits = bits_of(file.data[: file.data.rindex(file.checksum.to_bytes(4, "little")) + 4])
    clocks, lanes = np.indices((len(bits), len(bits) + 1))
    machine = Machine(kernel, len(bits) + 1)
    only_the_last = [0] * len(bits) + [1]
    load(machine, bits[:, None] ^ (clocks == lanes))
    assert machine.get("image_loaded").tolist() == only_the_last
    load(machine, bits[:, None], clocks < lanes)
    assert machine.get("image_loaded").tolist() == only_the_last
    load(machine, bits[:, None])
    assert machine.get("image_loaded").all()
    load(machine, bits_of(ImageFile.of(random_image(1), bytes(8)).data)[:, None])
    assert not machine.get("image_loaded").any()


def test_only_a_run_that_started_on_the_present_image_is_done(kernel):
    machine = Machine(kernel, 1)

    def run():
        machine.step(1, {"start": 1, "bits": 1, "image_valid": 0, "image_bit": 0})
        machine.step(20, {"start": 0, "image_valid": 0, "image_bit": 0})

    run()
    for seed in (1, 2):
        load(machine, bits_of(ImageFile.of(random_image(seed), HASH).data)[:, None])
        assert (machine.get("image_loaded")[0], machine.get("done")[0]) == (1, 0)
        run()
        assert machine.get("done")[0] == 1


def test_an_image_of_version_1_loads_and_is_what_is_written(kernel, root):
    stored = (root / "tests/fixtures/image-v1.bin").read_bytes()
    assert stored[2:8] == b"BNIM\1\0"
    assert ImageFile.of(random_image(7), HASH).data == stored
    machine = Machine(kernel, WORDS)
    load(machine, bits_of(stored)[:, None])
    assert machine.get("image_loaded").all()
    assert read_back(machine) == rows_of(random_image(7))


@pytest.mark.parametrize(
    ("sections", "loadable", "why"),
    [
        ([("a", 3, 4, [8], "block")], True, "unsigned, in 3 bits"),
        ([("a", 3, 4, [-1], "block")], True, "unsigned, in 3 bits"),
        ([("a", 3, 1, [1, 2], "block")], True, "number of words in a"),
        ([("a", 3, 2**16 + 1, [1], "block")], True, "depth of a"),
        ([("a", 3, 4, [1], "block")] * 2, True, "two sections"),
        ([("a", 3, 4, [1], "spram")], False, "cannot fill SPRAM"),
    ],
)
def test_impossible_images_are_refused(sections, loadable, why):
    with pytest.raises(ParameterError, match=why):
        MemoryImage([Section(*section) for section in sections], loadable=loadable)
