"""What every network has, whatever its architecture."""

from abc import abstractmethod
from dataclasses import dataclass, field
from typing import Any, ClassVar, Self

import numpy as np

from bitneuron.networks.data.encoding import Encoding
from bitneuron.networks.data.features import Features, Floats, Integers, in_chunks
from bitneuron.networks.data.gates import Gates
from bitneuron.sim.designs.design import FIXED, Design
from bitneuron.sim.experiments.sweep import point_seed
from bitneuron.sim.runners.runner import Runner, RunnerFactory
from bitneuron.support.progress import Progress


@dataclass(frozen=True, kw_only=True, eq=False)
class Network(Design):
    """A classifier as a rig, with the array setting `features` and the array result `counts`.

    The class with the highest count wins, and the first of equals. `bits` is the default stream
    length, and `label_column` the heading that the labels had in the calibration data.
    An architecture is a subclass, listed in `bitneuron.networks.stored.ARCHITECTURES`.
    """

    name = "network"
    architecture: ClassVar[str]

    features: Features = field(metadata=FIXED)
    labels: tuple[str, ...] = field(metadata=FIXED)
    bits: int = field(default=256, metadata=FIXED)
    label_column: str | None = field(default=None, metadata=FIXED)
    encoding: Encoding | None = field(default=None, metadata=FIXED)
    stem: str = field(default="network", metadata=FIXED)

    @property
    def title(self) -> str:
        return self.stem

    @property
    def columns(self) -> Encoding:
        """How the host makes the features from the data's columns."""
        return self.encoding or Encoding.plain(len(self.features), self.features.names)

    @abstractmethod
    def reference(self, rows: Floats) -> Floats:
        """The float model's score for each class, from rows of features as the user has them."""

    def answers(self, rows: Floats) -> Integers:
        """The float model's class for each row."""
        with np.errstate(all="ignore"):
            return in_chunks(lambda part: self.reference(part).argmax(axis=1), rows)

    def stored(self) -> Any:
        """The architecture's own fields, as an instance of its schema, the class `Stored`."""
        raise NotImplementedError

    @classmethod
    def from_stored(cls, stored: Any, **shared: Any) -> Self:
        """The inverse of `stored`, with this base class's fields. Damage raises ValueError."""
        raise NotImplementedError

    def weakest_stage(
        self, gates: Gates, open_runner: RunnerFactory, progress: Progress
    ) -> str | None:
        """Where most is lost of what the `gates` measure, if it can be told."""
        return None

    def counts(
        self, runner: Runner, rows: Floats, bits: int, seed: int, progress: Progress
    ) -> Integers:
        """Each row's count for each class, from `runner`, which holds this network's rig."""
        codes, seed = self.features.codes(rows), point_seed(seed, "network")
        return runner.run({"features": codes, "bits": bits, "seed": seed}, progress)["counts"]
