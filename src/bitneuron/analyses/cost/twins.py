"""The narrowest binary twin that is as accurate as a circuit or a network."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

import numpy as np

from bitneuron.analyses.cost.accuracy import Score, Trial
from bitneuron.circuits.circuit import Circuit
from bitneuron.circuits.tracing import trace
from bitneuron.circuits.twin import MAX_TWIN_WIDTH, MIN_TWIN_WIDTH, BinaryTwin
from bitneuron.designs.design import FIXED, Design
from bitneuron.networks.backends.network import Network
from bitneuron.networks.graph.functions import Function
from bitneuron.networks.graph.graph import Graph
from bitneuron.sim.runners.runner import Table
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError

_FIRST_WIDTH = 6


@dataclass(frozen=True, kw_only=True)
class _NetworkTwin(BinaryTwin):
    """Takes and gives what `network` does. The host applies the model's last activation."""

    network: Network = field(metadata=FIXED, repr=False)
    ending: Function = field(metadata=FIXED, repr=False)
    labels: tuple[str, ...] = field(metadata=FIXED)

    def encode(self, rows: Floats) -> Table:
        return super().encode(self.network.features.clipped(rows))

    def decode(self, results: Table, bits: int) -> Floats:
        return self.network.relative(self.ending(super().decode(results, bits)))

    def reference(self, rows: Floats) -> Floats:
        return self.network.reference(rows)


def twin_of(design: Design) -> BinaryTwin | None:
    """A twin of any width, for a circuit or a network of dense layers and ReLUs."""
    if isinstance(design, Circuit):
        return design.twin()
    if not isinstance(design, Network) or not isinstance(m := getattr(design, "model", 0), Graph):
        return None
    body, ending = m.split_last_activation()
    if not body.chain:
        return None

    def scores(x: Any) -> Any:
        for k, layer in enumerate(body.chain):
            x = (np.maximum(x, 0) if k else x) @ layer.weights + layer.biases
        return x

    formula = trace(scores, {"x": np.c_[design.features.low, design.features.high]}, {})
    return _NetworkTwin(formula=formula, network=design, ending=ending, labels=design.labels)


def no_twin(title: str) -> BitneuronError:
    """The error for a design that `twin_of` has nothing for."""
    return BitneuronError(
        f"{title} has no binary twin: only a circuit has, or a network of dense layers and ReLUs"
    )


class Twins:
    """The twins like `first` of every width, each scored on `trial` when that is first needed."""

    def __init__(self, first: BinaryTwin, trial: Trial) -> None:
        if trial.wanted is None:
            raise BitneuronError("a circuit has no binary twin unless its blocks have an ideal")
        self.at: Callable[[int], BinaryTwin] = cache(lambda width: replace(first, width=width))
        self.score: Callable[[int], Score] = cache(lambda width: trial.score(self.at(width), 1))

    def narrowest(self, error: float | None) -> int:
        """The width at which the twin errs no more than `error`, and one bit less would."""

        def suffices(width: int) -> bool:
            return (self.score(width).error or 0) <= (error or 0)

        width = _FIRST_WIDTH
        while width < MAX_TWIN_WIDTH and not suffices(width):
            width += 1
        while MIN_TWIN_WIDTH < width <= _FIRST_WIDTH and suffices(width - 1):
            width -= 1
        return width


def as_accurate(design: Design, trial: Trial, bits: int) -> BinaryTwin:
    """The narrowest twin that errs no more on `trial` than the design does at `bits`."""
    if (first := twin_of(design)) is None:
        raise no_twin(design.title)
    twins = Twins(first, trial)
    return twins.at(twins.narrowest(trial.score(design, bits).error))
