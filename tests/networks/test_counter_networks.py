import json
from dataclasses import replace
from itertools import pairwise, product

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.datasets import load_iris
from sklearn.model_selection import train_test_split

from bitneuron import BitneuronError, classify, load_design, train
from bitneuron.hdl.delay import DelayLine
from bitneuron.hdl.rigs.counter_network import longest_delay
from bitneuron.networks.backends.counter import CounterNetwork
from bitneuron.networks.data.features import Features
from bitneuron.networks.data.samples import read_samples
from bitneuron.networks.training import fit
from bitneuron.sim.fast import FastRunner, Kernel, Machine
from bitneuron.sim.theory.counter_layer import LayerLaw
from bitneuron.sim.theory.law import Binomial
from bitneuron.sim.theory.verdict import Judge
from tests.agreement import assert_simulators_agree

XOR = "a,b,y\n0,0,same\n0,1,differ\n1,0,differ\n1,1,same\n"


@given(st.integers(1, 6), st.integers(0, 2**32))
def test_the_law_is_the_sum_over_every_pattern_and_its_slopes_are_its_own(slots, seed):
    rng = np.random.default_rng(seed)
    x, w = rng.integers(0, 5, (2, 1, slots)) / 4
    t = rng.integers(1, slots + 1, 1) * 1.0
    q, bits = x * (1 - w) + w * (1 - x), np.array(list(product([0, 1], repeat=slots)))
    exact = np.where(bits, q, 1 - q).prod(axis=1) @ (bits.sum(axis=1) >= t)
    law = LayerLaw(x, w, t)
    assert law.rates[0, 0] == pytest.approx(exact, abs=1e-12)

    # The law is linear in each argument, so a whole difference is exact.
    slopes, one = law.slopes(np.ones((1, 1))), np.eye(slots)[0]
    differences = [
        LayerLaw(x + one * (1 - x), w, t).rates - LayerLaw(x - one * x, w, t).rates,
        LayerLaw(x, w + one * (1 - w), t).rates - LayerLaw(x, w - one * w, t).rates,
        LayerLaw(x, w, t + 1).rates - law.rates,
    ]
    found = [slopes.inputs[0, 0], slopes.weights[0, 0], slopes.thresholds[0]]
    np.testing.assert_allclose(found, np.ravel(differences), atol=1e-9)


def random_network(sizes, slots):
    """Strong weights that are alike in an input's slots, so that any correlation would show."""
    rng = np.random.default_rng(0)
    weights = [
        np.tile(rng.choice([3, 20, 110, 125], (neurons, inputs + 1)), slots)[:, :slots]
        for inputs, neurons in pairwise(sizes)
    ]
    return CounterNetwork(
        features=Features(None, np.zeros(sizes[0]), np.full(sizes[0], 127.0), 7),
        labels=tuple(map(str, range(sizes[-1]))),
        weights=tuple(weights),
        thresholds=tuple(slots // 2 + rng.integers(0, 2, len(layer)) for layer in weights),
    )


def verdicts(network, rig):
    """For each neuron, its first counted bit over many seeds, against its law at 8 rows."""
    rng, seeds = np.random.default_rng(1), 4096
    rows = rng.integers(0, 128, (8, len(network.features)))
    probes = {f"layer{k}": layer.o for k, layer in enumerate(rig.layers)}
    machine = Machine(Kernel(rig, probes=probes | {"sample": rig.sequencer.sample}), 8 * seeds)
    machine.state = rng.integers(0, 2, machine.state.shape, np.uint8)
    machine.set("features", rows.repeat(seeds, axis=0))
    machine.set("seed", rng.integers(0, 2**32, 8 * seeds))
    machine.set("bits", 1)
    machine.set("start", 1)
    machine.step()
    machine.set("start", 0)
    machine.step(rig.clocks(1) - 3)
    assert machine.get("sample").all()
    for depth, name in enumerate(probes, 1):
        cut = {"weights": network.weights[:depth], "thresholds": network.thresholds[:depth]}
        rates = replace(network, **cut).reference(rows)
        for k, rate in enumerate(rates.T):
            counts = (machine.get(name) >> k & 1).reshape(8, seeds).sum(axis=1)
            yield Judge({name: Binomial(rate, seeds)}).verdict({name: counts}, np.arange(8)).outcome


@pytest.mark.parametrize(("sizes", "slots"), [((1, 2), 2), ((4, 6, 3), 31), ((2, 2, 3, 2), 8)])
def test_each_neuron_fires_at_the_rate_of_its_law(sizes, slots):
    network = random_network(sizes, slots)
    assert list(verdicts(network, network.rig())) == ["pass"] * sum(sizes[1:])


def test_without_the_delays_the_next_layers_law_breaks():
    network = random_network((4, 6, 3), 31)
    rig = network.rig()
    rig.delays[0] = [DelayLine([0] * len(line.o)) for line in rig.delays[0]]
    assert list(verdicts(network, rig)) == ["pass"] * 6 + ["fail"] * 3


def test_counts_add_up_to_the_law_over_a_long_run():
    network, bits = random_network((4, 6, 3), 31), 200_000
    rows = np.random.default_rng(0).integers(0, 128, (50, 4))
    counts = FastRunner(network.rig()).run({"features": rows, "bits": bits, "seed": 5})["counts"]
    # Outputs more than 31 cycles apart are independent, which bounds the spread.
    assert np.abs(counts / bits - network.reference(rows)).max() < 4 * 0.5 * (63 / bits) ** 0.5


def test_iris_at_256_bits_over_4_splits():
    accuracies = []
    for split in range(4):
        x, y = load_iris(return_X_y=True)
        a, b, c, d = train_test_split(x, y, test_size=30, stratify=y, random_state=split)
        accuracies.append(classify(fit(read_samples(a, c)), b, d, bits=256).accuracy)
    print(f"Iris on counter neurons: {np.mean(accuracies):.1%}")
    assert np.mean(accuracies) >= 0.93


def test_xor_from_the_command_line(cli, tmp_path):
    (data := tmp_path / "xor.csv").write_text(XOR)
    assert cli("train", data, "--label", "y", "-o", tmp_path / "net")[0] == 0
    for on in ("fast", "virtual"):
        result = json.loads(cli("classify", tmp_path / "net", data, "--on", on, "--json")[1])
        assert result["predictions"] == ["same", "differ", "differ", "same"]


def test_one_hidden_layer_may_be_given_as_a_number():
    network = fit(read_samples(np.eye(2), ["a", "b"]), hidden=3, steps=1)
    assert list(map(len, network.weights)) == [3, 2]


def test_a_later_attempt_is_kept_when_the_first_loses_a_row():
    rows, classes = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]), [0, 1, 1, 0]
    stages = set()
    network = fit(read_samples(rows, classes), progress=lambda stage, _: stages.add(stage))
    assert "training again" in stages
    assert network.answers(rows).tolist() == classes


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (XOR.replace("differ", "same"), [], "number of different labels must be from 2"),
        (XOR.replace(",y", ",z"), [], "no column 'y'"),
        (XOR, ["--set", "hidden=4,4,4"], "hidden layers must be from 0 to 2"),
        (XOR, ["--set", "slots=2"], "slots must be from 7"),
        (XOR, ["--set", "hidden=100,100"], "use fewer neurons"),
        (XOR, ["--set", "hidden=4,4", "--set", "slots=127"], "use at most 80 slots"),
        (XOR, ["--classes", "same,differ,both"], "no row has the label 'both'"),
        (XOR.replace("1,1,", "1,2,"), [], "4 rows are too few"),
        (XOR, ["--set", "rate=1"], "unknown parameter 'rate'"),
    ],
)
def test_what_cannot_be_trained_is_refused(refused, text, options, cause, tmp_path):
    (data := tmp_path / "xor.csv").write_text(text)
    assert cause in refused("train", data, "--label", "y", "-o", tmp_path / "net", *options)


def test_a_version_1_file_opens_and_runs_on_every_simulator(root, tmp_path):
    network = load_design(root / "tests/fixtures/counter-network-v1.json")
    assert classify(network, [[0, 0], [0, 1], [1, 1]]).predictions == ["0", "1", "0"]
    assert_simulators_agree(network.rig(), tmp_path, lengths=(30, 0, 1, 12))


def test_two_wild_cells_do_not_swamp_their_features():
    x, y = load_iris(return_X_y=True)
    spoilt = x.copy()
    spoilt[[3, 77], [2, 3]] = 9999
    assert classify(fit(read_samples(spoilt, y)), x, y, bits=1024).accuracy > 0.95


def test_the_longest_delay_is_foreseen():
    for sizes, slots in [((2, 3), 5), ((2, 4, 2), 31), ((2, 4, 4, 2), 80), ((2, 2, 7, 2), 13)]:
        lines = [line for layer in random_network(sizes, slots).rig().delays for line in layer]
        longest = max((line.latency for line in lines), default=0)
        assert longest_delay(sizes[1:-1], slots) == longest


def test_a_rare_class_is_learnt_whatever_its_spelling():
    rows = np.random.default_rng(0).normal(size=(1000, 2))
    rare = rows.sum(axis=1) > 3
    labels = np.where(rare, np.resize(["yes", "Yes", "yes"], 1000), "no")
    network = fit(read_samples(rows, labels), steps=300)
    figures = classify(network, rows, labels, bits=4096).by_class()
    assert list(figures) == ["no", "yes"]
    assert figures["yes"]["true"] == rare.sum() < 20
    assert min(each["rtl_right"] / each["true"] for each in figures.values()) > 0.9


def test_a_network_that_learns_nothing_is_refused():
    rows, labels = np.resize([[0.0], [1.0]], (200, 1)), np.resize([1, 1, *[0] * 18], 200)
    with pytest.raises(BitneuronError, match=r"never learnt|near chance"):
        train(rows, labels, steps=30)


def test_labels_are_neither_merged_nor_invented():
    assert len(read_samples(np.eye(3), ["1,000", "1", "1.0"]).distinct_labels()) == 2
    with pytest.raises(BitneuronError, match=r"label\[1\] is missing"):
        read_samples(np.eye(3), ["a", None, "b"])
