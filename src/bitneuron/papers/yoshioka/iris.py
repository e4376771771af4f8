"""Figure 10 of the 2021 paper: Iris, against stream length."""

from collections.abc import Sequence

import numpy as np

from bitneuron.networks.data.features import Floats, Integers
from bitneuron.papers.report.content import Picture, Section
from bitneuron.papers.yoshioka.bipolar_network import BipolarNetworkRig
from bitneuron.papers.yoshioka.bipolar_weights import bipolar_settings
from bitneuron.papers.yoshioka.iris_models import Split, iris_splits
from bitneuron.sim.experiments.sweep import point_seed
from bitneuron.sim.fast import FastRunner
from bitneuron.sim.plot import COLOURS, render, styled
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.text import TextTable, percent

LENGTHS = (16, 32, 64, 128, 256, 1024, 3000, 10_000, 30_000, 100_000, 300_000)
TABULATED = (16, 64, 256, 1024, 10_000, 300_000)
UPSET_EVERY = 100
STATES = {"MUX": 128, "APC": 32}
PUBLISHED = {("MUX", 0): 28, ("MUX", UPSET_EVERY): 28, ("APC", 0): 26, ("APC", UPSET_EVERY): 25}
"""The most flowers that each network gets right in the paper, of 30. In float it is 28."""

_COLOURS = dict(zip(("ours", "APC", "MUX"), COLOURS, strict=False))


def _seeds(seed: int, first: int, count: int) -> Integers:
    return np.array([point_seed(seed, "flower", k) for k in range(first, first + count)])


def paper_accuracy(
    splits: Sequence[Split], rig: BipolarNetworkRig, seed: int, lengths: Sequence[int] = LENGTHS
) -> Floats:
    """One of the paper's networks at each of `lengths`, over the test flowers of all `splits`."""
    parts = [bipolar_settings(rig, s.network.model, s.network.features, s.rows) for s in splits]
    truth = np.concatenate([split.classes for split in splits])
    settings = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
    settings["seed"] = _seeds(seed, 0, len(truth))
    table = {name: np.concatenate([column] * len(lengths)) for name, column in settings.items()}
    with FastRunner(rig) as runner:
        counts = runner.run({**table, "bits": np.repeat(lengths, len(truth))})["counts"]
    return (counts.argmax(axis=1).reshape(len(lengths), -1) == truth).mean(axis=1)


def our_accuracy(
    splits: Sequence[Split],
    upset_every: int,
    seed: int,
    lengths: Sequence[int] = LENGTHS,
    progress: Progress = quiet,
) -> Floats:
    """The same for the networks that `compile` makes."""
    right: list[Integers] = []
    for k, split in enumerate(splits):
        network, flowers = split.network.with_parameters(upset_every=upset_every), len(split.rows)
        settings = {
            "features": np.tile(network.features.codes(split.rows), (len(lengths), 1)),
            "seed": np.tile(_seeds(seed, k * flowers, flowers), len(lengths)),
            "bits": np.repeat(lengths, flowers),
        }
        with FastRunner(network.rig()) as runner:
            classes = runner.run(settings)["counts"].argmax(axis=1)
        right.append(classes.reshape(len(lengths), flowers) == split.classes)
        progress("our networks", (k + 1) / len(splits))
    return np.hstack(right).mean(axis=1)


def _picture(curves: dict[tuple[str, int], Floats], reference: float) -> bytes:
    with styled(8.4, 4.4) as figure:
        axes = figure.subplots()
        axes.axhline(100 * reference, color="#333333", linewidth=0.9, label="float")
        for (name, every), accuracy in curves.items():
            style, label = ("x--", f"{name}, with upsets") if every else ("o-", name)
            axes.plot(LENGTHS, 100 * accuracy, style, color=_COLOURS[name], ms=4, label=label)
        axes.set(xscale="log", xlabel="stream length (bits)", ylabel="test accuracy (%)")
        ticks = (16, 64, 256, 1024, 10_000, 300_000)
        axes.set_xticks(ticks, [f"{bits:,}" for bits in ticks])
        axes.set_ylim(25, 100)
        axes.minorticks_off()
        figure.legend(loc="outside right upper")
        return render(figure)


def section(seed: int, progress: Progress) -> Section:
    """Train the models, and run each as the paper's two networks and as ours."""
    progress("training", 0)
    splits = iris_splits(seed)
    right = np.hstack([s.network.answers(s.rows) == s.classes for s in splits])

    def paper(name: str, every: int, states: int) -> Floats:
        progress(f"the {name} network", 0.5 * bool(every))
        rig = BipolarNetworkRig(adder=name.lower(), states=states, upset_every=every)
        return paper_accuracy(splits, rig, seed)

    def row(name: str, accuracy: Floats, published: int | None) -> list[str]:
        shares = [accuracy[LENGTHS.index(bits)] for bits in TABULATED]
        return [name, *map(percent, shares), percent(published and published / 30)]

    curves = {(name, every): paper(name, every, STATES[name]) for name, every in PUBLISHED}
    for every in (0, UPSET_EVERY):
        curves["ours", every] = our_accuracy(splits, every, seed, progress=progress)
    rows = [
        row(name + ", with upsets" * bool(every), accuracy, PUBLISHED.get((name, every)))
        for (name, every), accuracy in curves.items()
    ]
    few = STATES["APC"]
    rows[2:2] = [
        row(f"MUX, {few} states" + ", with upsets" * bool(every), paper("MUX", every, few), None)
        for every in (0, UPSET_EVERY)
    ]
    rows.append(row("float", np.full(len(LENGTHS), right.mean()), 28))
    return Section(
        "Iris (Yoshioka et al., 2021)",
        [
            f"{len(splits)} networks of 4-4-2-3 neurons are each trained in float on 120 flowers, "
            f"with restarts judged on those alone, and tested on the other 30: {len(right)} tests "
            "a point. Each is then run as the paper's MUX network, as its APC network, and as "
            "bitneuron compile builds it.",
            Picture(
                "Figure 10. Test accuracy of the RTL against stream length. The dashed lines have "
                f"every neuron's state overwritten at random once in {UPSET_EVERY} bits.",
                _picture(curves, right.mean()),
            ),
            TextTable(
                f"Iris test accuracy by stream length, pooled over {len(splits)} splits",
                ["network", *(f"{bits:,}" for bits in TABULATED), "paper's best"],
                rows,
            ),
            "Each MUX divides its sum by its number of inputs, so after three layers the scores "
            "are a seventy-fifth of their size and need very long streams to stand out. The APC "
            "keeps the sum, but its first stage is a tanh, which no length straightens. The paper "
            "gives neither its scaling nor its ReLU's size. Here each bias is one more input, each "
            "neuron's largest weight is scaled to 1, and the next layer makes up for the adder's "
            "gain.",
            f"The APC network's ReLUs have {few} states, a size that fits the paper's Figure 7. In "
            f"the MUX network their rounded corner is as wide as the signals, so it has "
            f"{STATES['MUX']}. Those take more than {UPSET_EVERY} bits to forget an upset: neither "
            "size gives both the paper's accuracy and its immunity to upsets.",
            "Ours keeps activations unipolar, scales each neuron on the training flowers, and "
            "multiplies by counting instead of by chance. An upset adds or drops a burst of "
            "output pulses, and is then forgotten.",
        ],
    )
