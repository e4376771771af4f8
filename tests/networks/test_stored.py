"""Each fixture keeps the counts that it gave when its version of the format was new."""

import json
import random

import numpy as np
import pandas
import pytest

from bitneuron.boards.board import find_board
from bitneuron.networks.backends import BACKENDS
from bitneuron.networks.board_fit import BoardFit
from bitneuron.networks.classify import batches_for
from bitneuron.networks.stored import NETWORK_VERSION, load_network, save_network
from bitneuron.sim.fast import FastRunner
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.errors import BitneuronError
from tests.networks.iris import FIXTURES

RECORDED = json.loads((FIXTURES / "network-counts.json").read_text())
CURRENT = [max(each for each in RECORDED if each.startswith(f"{x}-network")) for x in BACKENDS]
"""Each architecture has a fixture of the version that last changed it."""
JUNK = [None, -1, 3, 10**30, 0.5, float("nan"), "x", [], [[1], 2], {}]


def rows_for(network, name):
    (samples,) = batches_for(network, pandas.DataFrame(RECORDED[name]["data"]))
    return samples.rows


def test_this_version_has_a_fixture():
    assert any(name.endswith(f"-v{NETWORK_VERSION}") for name in CURRENT)


@pytest.mark.parametrize("name", RECORDED)
def test_a_file_of_any_version_gives_its_counts_and_so_does_its_copy(name, tmp_path):
    original = load_network(FIXTURES / f"{name}.json")
    save_network(original, tmp_path / "copy")
    assert json.loads((tmp_path / "copy").read_text())["version"] == NETWORK_VERSION
    for network in (original, load_network(tmp_path / "copy")):
        rows = rows_for(network, name)
        with FastRunner(network.rig()) as runner:
            counts = runner.run(network.settings(rows, network.bits, DEFAULT_SEED))["counts"]
        assert counts.tolist() == RECORDED[name]["counts"]
        np.testing.assert_equal(network.reference(rows), original.reference(rows))


def test_an_array_that_filled_its_board_in_an_earlier_version_still_fits_it(tmp_path):
    document = json.loads((FIXTURES / "folded-network-v3.json").read_text())
    assert load_network(FIXTURES / "folded-network-v3.json").taps == document["taps"]
    (tmp_path / "full").write_text(json.dumps(document | {"taps": 22, "lanes": 16}))
    assert not BoardFit.of(load_network(tmp_path / "full"), find_board("icebreaker"))[0].shortage


def places(value, path=()):
    """The path of each field of a document, of each object in a list, and of a list's first."""
    keys = value if isinstance(value, dict) else []
    if isinstance(value, list):
        keys = [k for k, each in enumerate(value) if k == 0 or isinstance(each, dict)]
    for key in keys:
        yield (*path, key)
        yield from places(value[key], (*path, key))


@pytest.mark.parametrize("name", ["rate-network-v1", "rate-network-v2", *CURRENT])
def test_a_damaged_file_is_refused_or_harmless(name, tmp_path):
    chooser = random.Random(0)
    text = (FIXTURES / f"{name}.json").read_text()
    rows, refusals = rows_for(load_network(FIXTURES / f"{name}.json"), name), 0
    for *parents, last in places(json.loads(text)):
        for junk in chooser.sample(JUNK, 3):
            document = part = json.loads(text)
            for key in parents:
                part = part[key]
            part[last] = junk
            (tmp_path / "net").write_text(json.dumps(document))
            try:
                network = load_network(tmp_path / "net")
            except BitneuronError as error:
                refusals += "\n" not in str(error)
            else:
                assert (len(rows), len(network.rig().counts)) == network.reference(rows).shape
    assert refusals > 50


def test_a_later_version_is_refused(tmp_path):
    document = json.loads((FIXTURES / "rate-network-v2.json").read_text())
    (tmp_path / "net").write_text(json.dumps(document | {"version": NETWORK_VERSION + 1}))
    with pytest.raises(BitneuronError, match="upgrade"):
        load_network(tmp_path / "net")
