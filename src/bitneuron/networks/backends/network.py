"""What every network has, whatever its architecture."""

from abc import abstractmethod
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitneuron.boards.board import Board
from bitneuron.designs.design import FIXED, Design, Mismatch, Quantity
from bitneuron.hdl.integrator import LENGTH_WIDTH
from bitneuron.networks.acceptance import checks
from bitneuron.networks.acceptance.criteria import SCORE_ERROR, VALUE_ERROR, Criteria
from bitneuron.networks.data.encoding import Encoding
from bitneuron.networks.data.features import Features, in_chunks, predicted_classes
from bitneuron.networks.data.samples import Data, Label
from bitneuron.networks.graph.functions import Function, X
from bitneuron.sim.runners.runner import Runner, Table, point_seed
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.defaults import RUN_BITS
from bitneuron.support.errors import BitneuronError, ParameterError, require_range
from bitneuron.support.progress import Progress
from bitneuron.support.schema import require_array


class Scale(msgspec.Struct, frozen=True, eq=False):
    """Output k is `activation`(`offsets[k]` + `gains[k]` r), where r is its count for each bit."""

    offsets: Floats
    gains: Floats
    activation: Function = X

    def __post_init__(self) -> None:
        require_array("offsets", self.offsets, [None])
        require_array("gains", self.gains, self.offsets.shape)

    def __call__(self, rates: Floats) -> Floats:
        with np.errstate(all="ignore"):
            return self.activation(self.offsets + self.gains * rates)


@dataclass(frozen=True, kw_only=True, eq=False)
class Network(Design):
    """A trained model as a rig, with the array setting `features` and the array result `counts`.

    Where a layer can saturate, the rig also has the one-bit result `saturated`.
    A classifier has `labels`: the class with the highest count wins, and the first of equals. Any
    other network has none. `scale` makes counts into the model's outputs; without one they are
    rates. `bits` is the default stream length, and `label_column` the heading that the labels had
    in the calibration data. `row_shape` is the shape of the model's input, if it declared one.
    An architecture is a subclass, listed in `bitneuron.networks.backends.BACKENDS`.
    """

    name = "network"
    is_calibrated = True
    architecture: ClassVar[str]
    Stored: ClassVar[type[msgspec.Struct]]
    """The schema of the fields that this architecture adds to a stored network."""
    fixed_length: ClassVar[bool] = False
    """Whether `bits` was built in, so that no other length can be asked for."""
    is_random: ClassVar[bool] = False
    """Whether its counts depend on the seed."""

    features: Features = field(metadata=FIXED)
    labels: tuple[str, ...] = field(metadata=FIXED)
    scale: Scale | None = field(default=None, metadata=FIXED)
    bits: int = field(default=RUN_BITS, metadata=FIXED)
    label_column: str | None = field(default=None, metadata=FIXED)
    encoding: Encoding | None = field(default=None, metadata=FIXED)
    row_shape: tuple[int, ...] = field(default=(), metadata=FIXED)
    stem: str = field(default="network", metadata=FIXED)

    @property
    def title(self) -> str:
        return self.stem

    @property
    def description(self) -> str:
        """A few words on the hardware, which start the line of `compile` that gives its size."""
        return self.architecture.capitalize()

    @property
    def arithmetic(self) -> str:
        """How it multiplies: with "streams", or in "binary"."""
        return "streams"

    @property
    def precision(self) -> str:
        """What `bits` means, in words."""
        operands = "streams" if self.arithmetic == "streams" else "activations"
        return f"{operands} of {self.bits:,} bits"

    def in_other_arithmetic(self, board: Board) -> Network | None:
        """Roughly the same network with the other kind of multiplier, if there is one."""
        return None

    def refitted(self) -> Self:
        """A network of format 3 or before, on hardware that suits the board it was made for."""
        return self

    def modelled_counts(self, rows: Floats) -> Integers | None:
        """The counts that the RTL will give, if the architecture has a bit-exact NumPy model."""
        return None

    @property
    def columns(self) -> Encoding:
        """How the host makes the features from the data's columns."""
        return self.encoding or Encoding.plain(len(self.features), self.features.names)

    @property
    def length(self) -> int:
        return self.bits

    @cached_property
    def takes(self) -> tuple[Quantity, ...]:
        features = self.features
        names = features.names or [f"input[{k}]" for k in range(len(features))]
        ranges = zip(names, features.low.tolist(), features.high.tolist(), strict=True)
        return tuple(
            Quantity(
                name, "features", k, low, high, 2**features.width - 1, offset=features.port_offset
            )
            for k, (name, low, high) in enumerate(ranges)
        )

    @cached_property
    def gives(self) -> tuple[Quantity, ...]:
        """The ranges are those before `scale.activation`, which only `decode` applies."""
        scale = self.scale or Scale(np.zeros(len(self.labels)), np.ones(len(self.labels)))
        ends = np.c_[scale.offsets, scale.offsets + scale.gains].tolist()
        unnamed = [f"output[{k}]" for k in range(len(ends))] if len(ends) > 1 else ["output"]
        names = self.labels or unnamed
        return tuple(Quantity(name, "counts", k, *ends[k]) for k, name in enumerate(names))

    def encode(self, rows: Floats) -> Table:
        """The settings nearest to rows of features. A value outside its range saturates."""
        return {"features": self.features.codes(rows) - self.features.port_offset}

    def classifier(self) -> Self:
        if not self.labels:
            raise BitneuronError(
                f"{self.title} gives values, not classes: use run. "
                "If its model is a classifier, compile that with --label or --classes"
            )
        return self

    def read_rows(self, data: Data) -> Floats:
        from bitneuron.networks.classify import batches_for

        (samples,) = batches_for(self, data, whole=True)
        return samples.rows

    def read_labelled_rows(self, data: Data, label: Label) -> tuple[Floats, Integers]:
        from bitneuron.networks.classify import batches_for

        (samples,) = batches_for(self, data, label, whole=True)
        self.check_rows(samples.rows)
        truth = samples.classes(self.labels)
        assert truth is not None
        checks.raise_unless_forced(checks.check_labels(samples, self.labels), anyway=False)
        return samples.rows, truth

    def check_rows(self, rows: Floats, *, anyway: bool = False) -> None:
        from bitneuron.networks.classify import check_ranges

        if not np.isfinite(rows).all():
            raise BitneuronError(f"{self.title} takes finite numbers only")
        checks.raise_unless_forced(check_ranges(self, rows), anyway=anyway)

    def check_results(self, rows: Floats, outputs: Floats, bits: int) -> Mismatch | None:
        """Refuse outputs that are far from the float model's, in rows that saturate a layer."""
        with np.errstate(all="ignore"):
            expected = in_chunks(self.reference, self.features.clipped(rows))
        tolerance = (SCORE_ERROR if self.labels else VALUE_ERROR) * np.ptp(expected, axis=0)
        is_far = (np.abs(outputs - expected) > tolerance).any(axis=1)
        message = None
        if wrong := int(self.saturates_among(rows, is_far).sum()):
            message = checks.saturation_message(wrong, "outputs far from")
        elif self.labels:
            wanted, predicted = expected.argmax(axis=1), outputs.argmax(axis=1)
            is_wrong = self.saturates_among(rows, wanted != predicted)
            sizes = np.bincount(wanted, minlength=len(self.labels))
            message = checks.check_saturated_classes(wanted[is_wrong], predicted[is_wrong], sizes)
        return Mismatch(f"{message}; or add --anyway to go on") if message else None

    def saturates(self, rows: Floats) -> NDArray[np.bool_]:
        """For each row, whether a layer clips a value that the float model does not clip."""
        return np.zeros(len(rows), bool)

    def saturates_among(self, rows: Floats, chosen: NDArray[np.bool_]) -> NDArray[np.bool_]:
        """Which rows are `chosen` and saturate. The others are not computed."""
        result = chosen.copy()
        if chosen.any():
            result[chosen] = self.saturates(rows[chosen])
        return result

    def require_length(self, bits: int) -> None:
        """Refuse a stream length that the rig would not heed."""
        if self.fixed_length and bits != self.bits:
            raise ParameterError(
                f"{self.title} is {self.architecture}, so it has {self.precision} "
                f"built in: for {bits:,}, compile it again with --bits"
            )

    def decode(self, results: Table, bits: int) -> Floats:
        self.require_length(bits)
        rates = results["counts"] / bits
        return self.relative(self.scale(rates)) if self.scale else rates

    @property
    def output_note(self) -> str:
        if self.labels:
            return "Only the differences between scores have a meaning."
        if self.scale is None or self.scale.activation == X:
            return ""
        return f"The model's output is {_spelt(self.scale.activation)}, which is left to you."

    def relative(self, outputs: Floats) -> Floats:
        """Only differences between a classifier's scores count, so each is less the first."""
        return outputs - outputs[:, :1] if self.labels else outputs

    @abstractmethod
    def reference(self, rows: Floats) -> Floats:
        """What `decode` would give if the RTL were the float model."""

    def answers(self, rows: Floats) -> Integers:
        """The float model's class for each row."""
        return predicted_classes(self.reference, rows)

    def lossiest_layer(self, criteria: Criteria, bits: int, progress: Progress) -> str | None:
        """Where most accuracy is lost at this length, if the architecture can measure that."""
        return None

    def layer_errors(
        self, rows: Floats, bits: int, seed: int, progress: Progress, runner: Runner | None = None
    ) -> dict[str, float]:
        """The RMS error that each layer adds to the outputs, over their standard deviation."""
        return {}

    def longest_calibration(self, rows: int) -> int:
        """The longest streams that calibration can afford to try on so many rows."""
        return 2**LENGTH_WIDTH - 1

    @abstractmethod
    def stored(self) -> Any:
        """The architecture's own fields, as an instance of its schema, the class `Stored`."""

    @classmethod
    @abstractmethod
    def from_stored(cls, stored: Any, **shared: Any) -> Self:
        """The inverse of `stored`, with this base class's fields. Damage raises ValueError."""

    def settings(self, rows: Floats, bits: int, seed: int) -> dict[str, ArrayLike]:
        """A run of each of `rows`. They share one seed, so equal rows give equal counts."""
        self.require_length(bits)
        require_range("bits", bits, 1, 2**LENGTH_WIDTH - 1)
        return {**self.encode(rows), "bits": bits, "seed": point_seed(seed, "network")}


def _spelt(function: Function | float) -> str:
    if not isinstance(function, Function):
        return f"{function + 0:.12g}"
    if function == X:
        return "value"
    return f"{function.name}({', '.join(map(_spelt, function.arguments))})"
