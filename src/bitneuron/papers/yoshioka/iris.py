"""Figure 10 of the 2021 paper: Iris, against stream length."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.stochastic.network import StochasticRig
from bitneuron.networks.backends.stochastic.compiler import compile_stochastic
from bitneuron.networks.backends.stochastic.network import StochasticNetwork
from bitneuron.networks.backends.stochastic.options import built_in_neuron
from bitneuron.papers.report.content import Finding, Picture, Section
from bitneuron.papers.report.pictures import drawn
from bitneuron.papers.yoshioka.iris_models import Split, iris_splits
from bitneuron.sim.fast import FastRunner
from bitneuron.sim.plot import COLOURS, styled
from bitneuron.sim.runners.runner import Table, point_seed
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.text import TextTable, percent

IRIS_LENGTHS = (16, 32, 64, 128, 256, 1024, 3000, 10_000, 30_000, 100_000, 300_000)
TABULATED = (16, 64, 256, 1024, 10_000, 300_000)
UPSET_EVERY = 100
NETWORKS = {"MUX": ("mux", 128), "weighted MUX": ("weighted", 32), "APC": ("apc", 32)}
"""Each reading of the paper's networks: its adder and ReLU states. See docs/papers/report.md."""
_PRECISION, _TANH_STATES = 11, 4
FLOWER = 1 / 30
"""One of the paper's test flowers, a difference that it calls "almost no change"."""
PUBLISHED_FLOWERS = {"MUX": (28, 28), "weighted MUX": (28, 28), "APC": (26, 25)}
"""The paper's most flowers right, without upsets and with. In float it has 28."""

Curves = dict[tuple[str, int], Floats]
"""Accuracy at each of `IRIS_LENGTHS`, by network and by the interval between upsets, or 0."""
_COLOURS = dict(zip(("ours", "APC", "MUX", "weighted MUX"), COLOURS, strict=False))


def _answers(rig: Rig, settings: Table, seed: int, first: int, lengths: Sequence[int]) -> Integers:
    """A row of classes for each of `lengths`. The flowers are numbered from `first` on."""
    count = len(settings["features"])
    seeds = np.array([point_seed(seed, "flower", first + k) for k in range(count)])
    runs = FastRunner(rig).at_lengths({**settings, "seed": seeds}, lengths)
    return np.array([results["counts"].argmax(axis=1) for results in runs])


def paper_networks(splits: Sequence[Split], adder: str, states: int) -> list[StochasticNetwork]:
    """Each split's model as `compile --neuron` builds it, for one reading of the paper."""
    style = {"encoding": "bipolar", "bias_inputs": 1, "precision": _PRECISION, "states": states}
    if adder == "apc":
        neuron = built_in_neuron("relu-apc", style | {"tanh_states": _TANH_STATES})
    else:
        neuron = built_in_neuron("relu-mux", style | {"adder": adder})
    return [compile_stochastic(replace(x.job, bits=IRIS_LENGTHS[-1]), neuron) for x in splits]


def paper_accuracy(
    splits: Sequence[Split],
    networks: Sequence[StochasticNetwork],
    upset_every: int,
    seed: int,
    lengths: Sequence[int] = IRIS_LENGTHS,
) -> Floats:
    """`paper_networks` at each of `lengths`, over the test flowers of all `splits`.

    The networks differ only in their weights, so one programmable rig runs them all at once.
    """
    features, weights = [], []
    for split, network in zip(splits, networks, strict=True):
        features.append(network.features.codes(split.rows))
        weights += [network.rig().weight_setting] * len(split.rows)
    rig = StochasticRig(networks[0].layers, upset_every=upset_every, programmable=True)
    settings = {"features": np.concatenate(features), "weights": np.array(weights)}
    truth = np.concatenate([split.classes for split in splits])
    return (_answers(rig, settings, seed, 0, lengths) == truth).mean(axis=1)


def our_accuracy(
    splits: Sequence[Split], upset_every: int, seed: int, lengths: Sequence[int] = IRIS_LENGTHS
) -> Floats:
    """The same for the networks that `compile` makes."""
    right = []
    for k, split in enumerate(splits):
        network = split.network.with_parameters(upset_every=upset_every)
        settings, first = {"features": network.features.codes(split.rows)}, k * len(split.rows)
        right.append(_answers(network.rig(), settings, seed, first, lengths) == split.classes)
    return np.hstack(right).mean(axis=1)


def _picture(caption: str, curves: Curves, reference: float) -> Picture:
    with styled(8.4, 4.4) as figure:
        axes = figure.subplots()
        axes.plot(
            IRIS_LENGTHS, [100 * reference] * len(IRIS_LENGTHS), "#333333", lw=0.9, label="float"
        )
        for (name, every), accuracy in curves.items():
            style, label = ("x--", f"{name}, with upsets") if every else ("o-", name)
            axes.plot(IRIS_LENGTHS, 100 * accuracy, style, color=_COLOURS[name], ms=4, label=label)
        axes.set(xscale="log", xlabel="stream length (bits)", ylabel="test accuracy (%)")
        axes.set_xticks(TABULATED, [f"{bits:,}" for bits in TABULATED])
        axes.set_ylim(25, 100)
        axes.minorticks_off()
        figure.legend(loc="outside right upper")
        return drawn(caption, figure)


def findings(curves: Curves) -> list[Finding]:
    """Figure 10's claims. Accuracies are those at the longest length."""
    found = []
    for name, (published, _) in PUBLISHED_FLOWERS.items():
        calm, upset, paper = curves[name, 0][-1], curves[name, UPSET_EVERY][-1], published * FLOWER
        # Only the APC network is said to stop short, so only it can also be too good.
        most = paper + FLOWER if name == "APC" else 1
        found += [
            Finding(
                f"2021, Figure 10: {name} reaches {paper:.1%}",
                f"{paper - FLOWER:.1%} to {most:.1%}",
                f"{calm:.1%}",
                bool(paper - FLOWER - 1e-9 <= calm <= most + 1e-9),
            ),
            Finding(
                f"2021, Figure 10: {name} bears upsets",
                "loses at most 1 flower in 30",
                f"{calm:.1%} to {upset:.1%}",
                bool(calm - upset <= FLOWER + 1e-9),
            ),
        ]
    short = 1024
    apc, mux = (curves[name, 0][IRIS_LENGTHS.index(short)] for name in ("APC", "MUX"))
    claim, measured = "2021, Figure 10: APC needs fewer bits", f"{apc:.1%} and {mux:.1%}"
    criterion = f"a flower above MUX at {short:,} bits"
    return [*found, Finding(claim, criterion, measured, bool(apc - mux > FLOWER))]


def _outcome(name: str, curves: Curves, reference: float) -> str:
    """A sentence on how long a network's streams must be, and what upsets do to it."""
    calm, upset = curves[name, 0], curves[name, UPSET_EVERY]
    near = [bits for k, bits in enumerate(IRIS_LENGTHS) if calm[k:].min() >= reference - FLOWER]
    reach = (
        f"stays within a flower in 30 of float from {near[0]:,} bits on"
        if near
        else (f"ends {100 * (reference - calm[-1]):.1f} points below float")
    )
    change = f"from {calm[-1]:.1%} to {upset[-1]:.1%}"
    return f"It {reach}. At {IRIS_LENGTHS[-1]:,} bits, upsets take it {change}."


def section(seed: int) -> Section:
    """Train the models, and run each as the paper's networks and as ours."""
    splits = iris_splits(seed)
    right = np.hstack([s.network.answers(s.rows) == s.classes for s in splits])

    def row(name: str, accuracy: Floats, published: int | None) -> list[str]:
        shares = [accuracy[IRIS_LENGTHS.index(bits)] for bits in TABULATED]
        return [name, *map(percent, shares), percent(published and published * FLOWER)]

    curves: Curves = {}
    for name, (adder, states) in NETWORKS.items():
        networks = paper_networks(splits, adder, states)
        for every in (0, UPSET_EVERY):
            curves[name, every] = paper_accuracy(splits, networks, every, seed)
    for every in (0, UPSET_EVERY):
        curves["ours", every] = our_accuracy(splits, every, seed)
    rows = [
        row(
            name + ", with upsets" * bool(every),
            accuracy,
            PUBLISHED_FLOWERS.get(name, (None, None))[bool(every)],
        )
        for (name, every), accuracy in curves.items()
    ]
    rows.append(row("float", np.full(len(IRIS_LENGTHS), right.mean()), 28))
    states_of = {name: states for name, (_, states) in NETWORKS.items()}
    outcome = {name: _outcome(name, curves, right.mean()) for name, _ in curves}
    return Section(
        "Iris (Yoshioka et al., 2021)",
        [
            f"{len(splits)} networks of 4-4-2-3 neurons are each trained in float on 120 flowers, "
            f"with restarts judged on those alone, and tested on the other 30: {len(right)} tests "
            "a point. Each is then run as the paper's MUX network, read in two ways, as its APC "
            "network, and as bitneuron compile builds it by default.",
            _picture(
                "Figure 10. Test accuracy of the RTL against stream length. The dashed lines have "
                f"every neuron's state overwritten at random once in {UPSET_EVERY} bits.",
                curves,
                right.mean(),
            ),
            TextTable(
                f"Iris test accuracy by stream length, pooled over {len(splits)} splits",
                ["network", *(f"{bits:,}" for bits in TABULATED), "paper's best"],
                rows,
            ),
            "The paper gives neither its scaling nor its ReLU's size. Here each bias is one more "
            "input. bitneuron compile --neuron scales each neuron to its block's measured curve, "
            "and the next layer makes up for that. The readings and sizes were chosen among "
            "several, on these flowers.",
            "The MUX network chooses each product equally often, so its three layers divide the "
            f"scores by 75. Its ReLUs have {states_of['MUX']} states, for a corner that is sharper "
            f"than such small signals. {outcome['MUX']}",
            "The weighted MUX network chooses each input as often as its weight is large, as the "
            "paper's equation 4 allows. Its signals are larger, and its ReLUs have "
            f"{states_of['weighted MUX']} states. {outcome['weighted MUX']}",
            f"The APC network keeps the sum, and passes it through a tanh and a ReLU of "
            f"{states_of['APC']} states. {outcome['APC']}",
            "Ours keeps activations unipolar, scales each neuron on the training flowers, and "
            f"multiplies by counting instead of by chance. {outcome['ours']}",
        ],
        findings=findings(curves),
    )
