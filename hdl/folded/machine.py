"""A folded machine's parts, the descriptor of a layer, and the clocks that a layer takes."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum
from math import ceil, prod
from typing import Literal, Self

from bitneuron.hdl.folded.array import Array

LEVEL_WIDTH = 14
"""The bits of an output, and the most that an activation or a weight's magnitude may have."""
MIN_PRECISION = 5
"""Fetching a round's activations takes longer than shorter streams would."""
QUARTERS = (0, 1, 2)
"""A sum is scaled by a power of two times 1 + q / 4, for one of these q."""
SATURATION_MARGIN = 2**LEVEL_WIDTH // 64
"""A sum counts as saturated only this far outside the levels. Rounding noise may take it nearer."""
WEIGHT_BUFFER_DEPTH, DEPTHWISE_BUFFER_DEPTH = 256, 512
"""The words of block RAM into which weights are copied from SPRAM. A depthwise layer's words are
narrow, so their part of it is cheap to deepen."""
COPY_LATENCY = 4
"""The clocks that copying a round's weights takes, beside one for each slice."""

type WeightMemory = Literal["rom", "ram", "spram"]
"""Weights are part of the bitstream, or are loaded afterwards into block RAM or into SPRAM."""
type ActivationMemory = Literal["ram", "spram"]


class Loop(IntEnum):
    """The loops of every layer, from the innermost. The first three make one sum.

    A tile is the set of outputs that the lanes compute together. `LAYER` stands for the end of all
    the loops.
    """

    CHANNEL = 0
    KERNEL_X = 1
    KERNEL_Y = 2
    POOL_X = 3
    POOL_Y = 4
    TILE = 5
    X = 6
    Y = 7
    LAYER = 8


@dataclass(frozen=True)
class AccessPattern:
    """An affine function of the loop indices: `origin`, plus each index times its stride."""

    origin: int
    strides: tuple[int, ...]

    @classmethod
    def of(cls, origin: int, **strides: int) -> Self:
        """With strides by the names of their loops. The others are 0."""
        return cls(origin, tuple(strides.get(Loop(k).name, 0) for k in range(Loop.LAYER)))

    def beside(self, lower: Self, width: int) -> Self:
        """One number with this pattern in its upper bits, and `lower` in `width` bits below."""
        strides = zip(self.strides, lower.strides, strict=True)
        origin = (self.origin << width) + lower.origin
        return type(self)(origin, tuple((high << width) + low for high, low in strides))

    def last(self, trip_counts: Sequence[int]) -> int:
        """Its value in the last iteration of loops that run `trip_counts` times."""
        travels = zip(self.strides, trip_counts, strict=True)
        return self.origin + sum(stride * (count - 1) for stride, count in travels)

    def increments(self, trip_counts: Sequence[int]) -> list[int]:
        """What it gains when each loop advances and the inner ones restart."""
        increments, inner_travel = [], 0
        for stride, count in zip(self.strides, trip_counts, strict=True):
            increments.append(stride - inner_travel if count > 1 else 0)
            inner_travel += stride * (count - 1)
        return increments


@dataclass(frozen=True, kw_only=True)
class LayerDescriptor:
    """How the machine runs one layer.

    The patterns of weights and constants step once a round. For them, `Loop.KERNEL_Y` stands for
    the rounds of a sum: see `round_trip_counts`.
    """

    trip_counts: tuple[int, ...]
    """How often each `Loop` runs."""
    precision: int
    fetches: int
    """The fetches in a round."""
    words: int
    """The words of weights in a round."""
    lanes: int
    """The lanes whose sums are taken."""
    depthwise: bool
    input_address: AccessPattern
    """The activation that each iteration reads."""
    input_y: AccessPattern
    input_x: AccessPattern
    input_height: int
    input_width: int
    pad_level: int
    """Is read in place of an activation whose y or x lies outside the height or width."""
    weight_address: AccessPattern
    """The first word of each round's weights, in block RAM."""
    spram_address: AccessPattern
    """The first slice of those, if they are copied from SPRAM."""
    weights_stay: bool
    """Whether the weight buffer holds the whole layer, so that only its first position copies."""
    constants_address: AccessPattern
    """The bias and scale of each sum's first lane."""
    table: int | None
    """Which activation table its levels go through, if any."""
    output_address: int
    """Where its activations are written, one after another."""
    flags_underflow: bool
    """Whether clipping a sum at the lowest level is an error. For a ReLU it is not."""
    flags_overflow: bool
    """The same at the highest level. It is no error where the activation function is flat."""

    @property
    def rounds_per_sum(self) -> int:
        """The last of them may have fewer inputs than fetches."""
        return ceil(prod(self.trip_counts[: Loop.POOL_X]) / self.fetches)

    @property
    def round_trip_counts(self) -> tuple[int, ...]:
        """`trip_counts`, with one loop over rounds in place of the three that make a sum."""
        return (1, 1, self.rounds_per_sum, *self.trip_counts[Loop.POOL_X :])

    @property
    def pads(self) -> bool:
        """Whether it ever reads outside its input."""
        axes = (self.input_y, self.input_height), (self.input_x, self.input_width)
        return any(axis.origin < 0 or axis.last(self.trip_counts) >= size for axis, size in axes)

    @property
    def pools(self) -> bool:
        """Whether it takes the maximum of several sums."""
        return prod(self.trip_counts[Loop.POOL_X : Loop.TILE]) > 1


@dataclass(frozen=True)
class Machine:
    """An array, and the kinds of memory around it."""

    array: Array
    weight_memory: WeightMemory = "rom"
    activation_memory: ActivationMemory = "ram"

    @property
    def is_loadable(self) -> bool:
        """Whether its memory image is loaded after configuration."""
        return self.weight_memory != "rom"

    def round_clocks(self, layer: LayerDescriptor) -> int:
        """The clocks of one round: those of the slowest of the jobs that overlap."""
        # SPRAM has one port, so each result that is written holds up a fetch.
        fetching = layer.fetches + layer.lanes * (self.activation_memory == "spram")
        requantising = ceil(layer.lanes / layer.rounds_per_sum)
        # The register that says which loop follows a round is overwritten when the next one ends.
        pipeline = self.array.latency - 2
        return max(self.array.multiply_clocks(layer.precision), fetching, requantising, pipeline)

    def layer_clocks(self, layer: LayerDescriptor) -> int:
        """The clocks from the request for a layer's first round to the end of its last."""
        trip_counts = layer.round_trip_counts
        rounds = copies = prod(trip_counts)
        if self.weight_memory != "spram":
            copies = 0
        elif layer.weights_stay:
            # The end of the first position is known a round late.
            copies = min(prod(trip_counts[: Loop.X]) + 1, rounds)
        copy_clocks = COPY_LATENCY + layer.words * self.array.slices(depthwise=layer.depthwise)
        return rounds * self.round_clocks(layer) + copies * copy_clocks
