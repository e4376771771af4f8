"""A counter neuron whose threshold distribution was fitted to a curve, and its stored form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from bitneuron.designs.design import FIXED
from bitneuron.designs.stream import Curve, Ideal, StreamDesign, independent
from bitneuron.hdl.modulator import WIDTH
from bitneuron.hdl.rigs.neuron import ShapedNeuronRig
from bitneuron.hdl.threshold import MAX_FAN_IN, SHARE_WIDTH
from bitneuron.sim.theory import neuron
from bitneuron.support.aliases import Floats
from bitneuron.support.documents import require_version, write_document
from bitneuron.support.files import PathLike
from bitneuron.support.schema import checking, from_fields, require, require_array, to_fields
from bitneuron.support.text import TextTable

SHAPE_FORMAT = "bitneuron-shape"
SHAPE_VERSION = 1
_END = 2 / 2**WIDTH
"""A target is a sweep's ideal only if its inputs come this near to both 0 and 1."""
_SEGMENTS = 1024


def interpolated(p: Floats, target: Floats) -> tuple[Floats, Floats, Floats]:
    """The curve of straight lines through a target's points: inputs, outputs and weights.

    The weights add up to 1, and give a mean over the inputs' span by the trapezium rule.
    """
    fine = np.union1d(p, np.linspace(p[0], p[-1], _SEGMENTS + 1))
    spans = np.convolve(np.diff(fine), [1, 1]) if len(fine) > 1 else np.ones(1)
    return fine, np.interp(fine, p, target), spans / spans.sum()


@dataclass(frozen=True, kw_only=True, eq=False)
class ShapedNeuron(StreamDesign):
    """Draws threshold t with chance `shares[t]` / 2^16, to follow `target` at the rising `p`."""

    name = "shaped"
    shares: tuple[int, ...] = field(metadata=FIXED)
    p: Floats = field(metadata=FIXED)
    target: Floats = field(metadata=FIXED)
    stem: str = field(default="shaped", metadata=FIXED)
    width: int = WIDTH
    source: str = "lfsr"

    @property
    def title(self) -> str:
        return self.stem

    @property
    def chances(self) -> Floats:
        """The chance of each threshold, from 0 (always fires) to the fan-in plus 1 (never)."""
        return np.array(self.shares) / 2**SHARE_WIDTH

    def activation(self, p: Floats) -> Floats:
        """The function that the thresholds select."""
        return neuron.activation(p, self.chances)

    @property
    def error(self) -> float:
        """The root-mean-square distance of `activation` from the target's curve, in probability."""
        p, wanted, weights = interpolated(self.p, self.target)
        return float(np.sqrt(weights @ (self.activation(p) - wanted) ** 2))

    @property
    def worst_error(self) -> float:
        """The largest distance."""
        p, wanted, _ = interpolated(self.p, self.target)
        return float(np.abs(self.activation(p) - wanted).max())

    def table(self) -> TextTable:
        """The threshold distribution, for people."""
        rows = [[str(t), f"{chance:.4f}"] for t, chance in enumerate(self.chances)]
        return TextTable(f"Thresholds for {len(rows) - 2} inputs", ["t", "chance"], rows)

    def rig(self) -> ShapedNeuronRig:
        return ShapedNeuronRig(shares=self.shares, **self.parameters)

    def curves(self) -> list[Curve]:
        whole = self.p[0] <= _END and self.p[-1] >= 1 - _END
        ideal = Ideal("the target", lambda p: np.interp(p, self.p, self.target))
        return [Curve("output", law=independent(self.activation), ideal=ideal if whole else None)]

    def save(self, path: PathLike) -> None:
        """Write the design as one JSON file."""
        stored = _Stored(self.shares, self.p, self.target)
        write_document(path, SHAPE_FORMAT, SHAPE_VERSION, to_fields(stored))


class _Stored(msgspec.Struct):
    shares: tuple[int, ...]
    p: Floats
    target: Floats

    def __post_init__(self) -> None:
        require_array("shares", self.shares, [None], 0, 2**SHARE_WIDTH)
        whole = 3 <= len(self.shares) <= MAX_FAN_IN + 2 and sum(self.shares) == 2**SHARE_WIDTH
        require(whole, "shares", f"3 to {MAX_FAN_IN + 2} numbers that add up to 2^16")
        require_array("p", self.p, [None], 0, 1)
        require((np.diff(self.p) > 0).all(), "p", "rising")
        require_array("target", self.target, self.p.shape)


def from_document(path: Path, document: Mapping[str, Any]) -> ShapedNeuron:
    """The design in a document, with every field checked."""
    require_version(path, document, SHAPE_VERSION)
    with checking(path):
        stored = from_fields(document, _Stored)
    return ShapedNeuron(**msgspec.structs.asdict(stored), stem=path.stem)
