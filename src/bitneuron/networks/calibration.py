"""Choosing a network's stream length, by measuring its RTL against the float model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np

from bitneuron.hdl.rigs.network import RateLayer
from bitneuron.networks.backends.network import Network
from bitneuron.networks.backends.rate import RateNetwork
from bitneuron.networks.classify import Classification
from bitneuron.networks.data.gates import Figures, Gates
from bitneuron.networks.data.samples import Samples
from bitneuron.networks.fit import Fit
from bitneuron.networks.passes.unroll import as_chain
from bitneuron.sim.fast import FastRunner, Kernel, Machine
from bitneuron.sim.fast.runner import start_run
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.text import TextTable, percent

LENGTHS = tuple(2**k for k in range(4, 17))
SHOWN = 4
"""The fewest lengths in the table, so that it shows a trend."""
_HEADINGS = {
    "accuracy": "accuracy",
    "agreement": "agreement",
    "blend_agreement": "on blends",
    "border_agreement": "worst border",
    "typical_error": "typical error",
    "worst_error": "worst error",
}


@dataclass(frozen=True)
class Calibration:
    """A network with its default length set, and the `trials` of each length that chose it.

    `checked` is what a classifier gave on the calibration `rows` that they ran. `saturating`
    counts each feature's values that were left out of range. `warning` is None unless no length
    keeps the float model's answers, and `doubt` unless the data seems not to be the model's.
    `fits` says what it would take of the board that it was made for, or else of every board.
    """

    network: Network
    trials: dict[int, Figures]
    rows: int
    checked: Classification | None
    saturating: dict[str, int]
    warning: str | None = None
    doubt: str | None = None
    fits: Sequence[Fit] = ()

    @property
    def fitting(self) -> list[Fit]:
        """Those of `fits` for which there is room."""
        return [fit for fit in self.fits if not fit.lack]

    @property
    def saturated(self) -> int:
        """How many calibration values are out of range."""
        return sum(self.saturating.values())

    def table(self) -> TextTable:
        """The trials, for people."""
        shares = self.trials[self.network.bits].shares
        caption = f"The RTL against the float model, on {self.rows:,} calibration rows"
        if shares.get("float_accuracy") is not None:
            caption += f" (float accuracy {percent(shares['float_accuracy'])})"
        shown = [name for name in _HEADINGS if name in shares]
        rows = [
            [
                f"{bits:,}",
                *(percent(figures.shares[name]) for name in shown),
                "<- default" * (bits == self.network.bits),
            ]
            for bits, figures in self.trials.items()
        ]
        return TextTable(caption, ["bits", *(_HEADINGS[name] for name in shown), ""], rows, 0)

    def as_json(self) -> dict[str, Any]:
        """What `--json` prints."""
        return {
            "architecture": self.network.architecture,
            "parameters": self.network.parameters,
            "estimate": next((fit.as_json() for fit in (*self.fitting, *self.fits)), None),
            "boards": [fit.board.name for fit in self.fitting],
            "bits": self.network.bits,
            "labels": self.network.labels,
            "classes": self.network.labels,
            "by_class": self.checked and self.checked.by_class(),
            "saturated": self.saturated,
            "saturating": self.saturating,
            "warning": self.warning,
            "doubt": self.doubt,
            "features": self.network.features.names,
            "lengths": [{"bits": bits, **figures.shares} for bits, figures in self.trials.items()],
        }


def counts_at(
    network: Network, rows: Floats, lengths: Sequence[int], seed: int, progress: Progress
) -> Iterator[Integers]:
    """The RTL's counts for `rows` at each of the rising `lengths`, simulated as they are asked for.

    A run's counts pass through those of every shorter run, so one run serves them all.
    """
    rig, settings = network.rig(), network.settings(rows, lengths[-1], seed)
    if len(lengths) == 1:
        yield FastRunner(rig).run(settings, progress)["counts"]
        return

    def report(before: int, after: int, clocks: int) -> None:
        progress("simulating", (before + clocks) / after)

    machine = Machine(Kernel(rig, progress=progress), len(rows))
    start_run(machine, rig, settings)
    # The last bit is counted a clock before `done` would rise, and the start has taken one clock.
    for before, after in pairwise([1, *(rig.clocks(bits) - 1 for bits in lengths)]):
        machine.step(after - before, on_progress=partial(report, before, after))
        yield machine.get("counts")


def calibrate(
    network: Network,
    gates: Gates,
    samples: Samples,
    lengths: Sequence[int] = LENGTHS,
    *,
    seed: int = DEFAULT_SEED,
    progress: Progress = quiet,
) -> Calibration:
    """`network` at the first of `lengths` where its RTL passes the `gates`, or else at the best.

    The next length must pass too, if there is one, so that a lucky one is not taken.
    """
    counts, trials, good = {}, {}, None
    lengths = [network.bits] if network.fixed_length else lengths
    for bits, found in zip(
        lengths, counts_at(network, gates.rows, lengths, seed, progress), strict=True
    ):
        counts[bits], trials[bits] = found, gates.judge(network.decode({"counts": found}, bits))
        keeps = [figures.keeps for figures in trials.values()]
        good = next((n for k, n in enumerate(trials) if all(keeps[k : k + 2])), None)
        if good and good < bits and len(trials) >= SHOWN:
            break
    best, warning = good or min(trials, key=lambda n: trials[n].strain), None
    if not (good or trials[best].tolerable):
        figures = ", ".join(
            f"{_HEADINGS[name]} {percent(share)}"
            for name, share in trials[best].shares.items()
            if name in _HEADINGS and share is not None
        )
        warning = (
            f"no stream length up to {bits:,} bits keeps the float model's answers: "
            f"the best, {best:,}, has {figures}"
        )
        if isinstance(network, RateNetwork):
            warning += f", and most is lost in {_weakest_stage(network, gates, bits, progress)}"

    features, rows, checked = network.features, samples.rows[gates.chosen], None
    if network.labels:
        truth = samples.classes(network.labels)
        checked = Classification(
            labels=network.labels,
            bits=best,
            counts=counts[best][: len(rows)],
            expected=network.answers(rows),
            truth=None if truth is None else truth[gates.chosen],
            saturating=features.named(features.beyond(rows)),
        )
    saturating = features.named(features.beyond(samples.rows))
    return Calibration(replace(network, bits=best), trials, len(rows), checked, saturating, warning)


def _weakest_stage(network: RateNetwork, gates: Gates, bits: int, progress: Progress) -> str:
    """Run ever more layers in RTL and the rest in float, and see where the loss grows most."""
    model, ending = as_chain(network.model, gates, classifier=bool(network.labels))
    assert model is not None
    quantised, scores = network.quantised, [network.model(network.features.rounded(gates.rows))]

    def counts(layers: list[RateLayer]) -> Integers:
        cut = replace(network, quantised=replace(quantised, layers=layers))
        return next(counts_at(cut, gates.rows, [bits], DEFAULT_SEED, progress))

    for depth, (floors, scales) in enumerate(
        zip(quantised.floors, quantised.scales, strict=True), 1
    ):
        # A last layer of plain wires counts how often each neuron before it fires.
        wires = np.eye(len(floors), dtype=int) << quantised.precision
        fired = counts([*quantised.layers[:depth], RateLayer(wires.tolist(), [0] * len(wires), [])])
        scores.append(ending(model(floors + fired / bits * scales, 2 * depth)))
    scores.append(network.decode({"counts": counts(quantised.layers)}, bits))
    losses = np.diff([0, *(gates.judge(each).strain for each in scores)])
    if worst := int(losses.argmax()):
        return model.title(2 * (worst - 1))
    return f"rounding the inputs of layer 1 to {network.features.width} bits within their ranges"
