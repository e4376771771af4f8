"""Moving pins' values between NumPy arrays and a machine's batches, with no copy in Python.

Python describes each array by a `Transfer`, and the runtime's `load_pin` and `store_pin` read and
write it in place on every clock. An array holds either a number for each lane, which must be
transposed to or from slots, or is *packed*: it has a bit for each lane, as the slots do.
"""

import ctypes
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from ctypes import c_int64, c_void_p
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitneuron.sim.fast.ir import Routine, Value
from bitneuron.sim.fast.layout import ACTIVE_LANES, LIMB, limbs
from bitneuron.sim.fast.target import Target
from bitneuron.sim.runners.ports import Bits, Port, Values
from bitneuron.support.aliases import Integers
from bitneuron.support.errors import ParameterError

Packed = NDArray[np.uint64]
"""A bit for each lane, along the last axis: lane k is bit `k % 64` of word `k // 64`."""


def pack_lanes(bits: ArrayLike) -> Packed:
    """0s and 1s with a last axis of lanes, as 64 lanes to a word. Spare bits are 0."""
    data = np.packbits(np.asarray(bits), axis=-1, bitorder="little")
    words = np.zeros((*data.shape[:-1], -(-data.shape[-1] // 8)), np.uint64)
    words.view(np.uint8)[..., : data.shape[-1]] = data
    return words


def unpack_lanes(words: Packed, lanes: int) -> Bits:
    """The inverse of `pack_lanes`, for the first `lanes`."""
    data = np.ascontiguousarray(words).view(np.uint8)
    return np.unpackbits(data, axis=-1, count=lanes, bitorder="little")


def aligned(size: int) -> Bits:
    """Bytes that start at a cache line."""
    memory = np.empty(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size]


class Gather(NamedTuple):
    """A packed input whose lanes are in equal groups, each wired to some of the same `sources`.

    `sources` has [clocks, sources, words of one group]. Wire w of group g is `wiring[g, w]`.
    """

    sources: Packed
    wiring: Integers


class Transfer(ctypes.Structure):
    """`width` wires at `offset` in a batch, and the `array` of their values. Strides are in bytes.

    The wires are at `buffer_offset` in the clock's buffer instead, if there is a buffer and that is
    not -1. An array of numbers has items of `item_size` bytes, and `sign_bit` is the weight of a
    signed number's top bit. A packed array has an `item_size` of 0, and a `wire_stride`. A packed
    input is a `Gather`, whose `wiring` has rows that are `group_stride` apart.
    """

    _fields_ = (
        ("offset", c_int64),
        ("buffer_offset", c_int64),
        ("width", c_int64),
        ("array", c_void_p),
        ("clock_stride", c_int64),
        ("item_size", c_int64),
        ("lane_stride", c_int64),
        ("sign_bit", c_int64),
        ("wire_stride", c_int64),
        ("wiring", c_void_p),
        ("group_stride", c_int64),
        ("group_words", c_int64),
    )


class Transfers:
    """The transfers of one call, for `lanes`: once, or else on each of `clocks`.

    In its methods, `offsets` are those of the port's limbs in a batch. `in_buffer` has the offsets
    of any ports that the code keeps in the clock's buffer.
    """

    def __init__(
        self, lanes: int, clocks: int | None = None, in_buffer: Mapping[str, int] = {}
    ) -> None:
        self._in_buffer = in_buffer
        self._leading_axes = (lanes,) if clocks is None else (clocks, lanes)
        self._clocks, self._lanes = 1 if clocks is None else clocks, lanes
        self._transfers: list[Transfer] = []
        self._arrays: list[Values] = []  # They must live as long as the pointers to them.

    def __len__(self) -> int:
        return len(self._transfers)

    @property
    def all_in_buffer(self) -> bool:
        """Whether several clocks of these can be moved at a time."""
        return all(transfer.buffer_offset >= 0 for transfer in self._transfers)

    def address(self) -> int:
        """Where the transfers lie as a C array, for as long as this object lives."""
        self._table = (Transfer * len(self))(*self._transfers)
        return ctypes.addressof(self._table)

    def add_input(self, port: Port, offsets: list[int], values: ArrayLike) -> None:
        """Read a pin from numbers."""
        checked = port.checked(values, in_place=True)
        array = _broadcast(port, checked, (*self._leading_axes, *port.axes))
        if array.dtype == object:
            parts = [array >> low & (1 << LIMB) - 1 for low in range(0, port.element_width, LIMB)]
            array = np.stack(parts, axis=-1).astype(np.int64)
        by_limb = array.reshape(self._clocks, self._lanes, len(offsets)).transpose(2, 0, 1)
        self._add_numbers(port, offsets, by_limb)

    def add_output(self, port: Port, offsets: list[int], dtype: np.dtype) -> Callable[[], Values]:
        """Write a pin as numbers. Return a function that gives them, once they are written."""
        limb_type = np.dtype(np.int64) if dtype.hasobject else dtype
        by_limb = _empty((len(offsets), self._clocks, self._lanes), limb_type)
        self._add_numbers(port, offsets, by_limb)

        def values() -> Values:
            elements = by_limb
            if dtype.hasobject:
                count = -(-port.element_width // LIMB)
                elements = np.zeros((len(offsets) // count, self._clocks, self._lanes), object)
                for k in range(count):
                    elements += by_limb[k::count].astype(object) << k * LIMB
            return elements.transpose(1, 2, 0).reshape(*self._leading_axes, *port.axes)

        return values

    def add_packed_input(self, port: Port, offsets: list[int], words: ArrayLike | Gather) -> None:
        """Read a pin from an array of [clocks, wires, words of lanes], or from a `Gather`."""
        count = -(-self._lanes // 64)
        if isinstance(words, Gather):
            sources, wiring = _checked_gather(port, words, self._clocks, count)
            group_stride = wiring.strides[0]
        else:
            sources = checked_words(port, words, (self._clocks, port.width, count))
            if sources.strides[2] == 0:  # One word stands for all.
                sources = sources[..., :1]
            wiring, group_stride = np.arange(port.width, dtype=np.int64), 0
        if not wiring.size:
            return
        if sources.strides[2] != sources.itemsize and sources.shape[2] > 1:
            sources = np.ascontiguousarray(sources)
        self._arrays.append(wiring)
        transfer = self._add_packed(port, offsets, sources)
        transfer.wiring, transfer.group_stride = wiring.ctypes.data, group_stride
        transfer.group_words = sources.shape[2]

    def add_packed_output(self, port: Port, offsets: list[int]) -> Callable[[], Values]:
        """Write a pin as an array of [clocks, wires, words]. Return a function that gives it."""
        array = _empty((self._clocks, port.width, -(-self._lanes // 64)), np.dtype(np.uint64))
        self._add_packed(port, offsets, array)
        return lambda: array

    def _add_packed(self, port: Port, offsets: list[int], array: Values) -> Transfer:
        self._arrays.append(array)
        transfer = self._add(port, offsets, 0, port.width, array.ctypes.data)
        transfer.clock_stride, transfer.wire_stride, _ = array.strides
        return transfer

    def _add_numbers(self, port: Port, offsets: list[int], by_limb: Values) -> None:
        self._arrays.append(by_limb)
        address = by_limb.ctypes.data
        limb_stride, clock_stride, lane_stride = by_limb.strides
        for k, limb in enumerate(limbs(port)):
            transfer = self._add(port, offsets, k, limb.width, address + k * limb_stride)
            transfer.clock_stride, transfer.lane_stride = clock_stride, lane_stride
            transfer.item_size = by_limb.itemsize
            transfer.sign_bit = 1 << limb.width - 1 if limb.signed else 0

    def _add(self, port: Port, offsets: list[int], limb: int, width: int, array: int) -> Transfer:
        offset, buffer_offset = offsets[limb] if offsets else 0, -1
        if port.name in self._in_buffer:
            buffer_offset = self._in_buffer[port.name] + offset - offsets[0]
        self._transfers.append(Transfer(offset, buffer_offset, width, array))
        return self._transfers[-1]


def _checked_gather(port: Port, gather: Gather, clocks: int, words: int) -> Gather:
    sources = checked_words(port, gather.sources, (clocks, *np.shape(gather.sources)[-2:]))
    wiring = np.ascontiguousarray(gather.wiring, np.int64)
    if wiring.shape[1:] != (port.width,) or len(wiring) * sources.shape[2] != words:
        raise ParameterError(f"the wiring of {port.name} must cover its wires and the lanes")
    if wiring.size and wiring.view(np.uint64).max() >= sources.shape[1]:
        raise ParameterError(f"the wiring of {port.name} names a source that is not there")
    return Gather(sources, wiring)


def checked_words(port: Port, words: ArrayLike, shape: tuple[int, ...]) -> Packed:
    """A port's packed `words`, broadcast to `shape`."""
    array = np.asarray(words)
    if array.dtype != np.uint64:
        raise ParameterError(f"{port.name} must be packed as uint64, not {array.dtype}")
    return _broadcast(port, array, shape)


def _empty(shape: Sequence[int], dtype: np.dtype) -> Values:
    return aligned(dtype.itemsize * math.prod(shape)).view(dtype).reshape(shape)


def _broadcast(port: Port, array: Values, shape: tuple[int, ...]) -> Values:
    try:
        return np.broadcast_to(array, shape)
    except ValueError:
        raise ParameterError(f"{port.name} has the shape {array.shape}, not {shape}") from None


def routines(target: Target) -> Iterator[Routine]:
    """`load_pin` and `store_pin`, which do one transfer for one batch on one clock."""
    yield _Mover(target, "load_pin").load()
    yield _Mover(target, "store_pin").store()


class _Mover:
    """A function of `transfer, batch, buffer, is_scalar, first_lane, lanes, clock`.

    The batch has `lanes` in use, from `first_lane` of the machine on. Each special case returns
    when it is done, and the general case comes last.
    """

    ITEM_SIZES = (1, 2, 4, 8)

    def __init__(self, target: Target, name: str) -> None:
        self.f = f = Routine(target, name, "ptr", "ptr", "ptr", "i1", "i64", "i64", "i64")
        pointer, self.batch, buffer, self.is_scalar, first_lane, self.lanes, clock = f.parameters
        self.transfer = transfer = pointer.fields(Transfer)
        in_buffer = transfer.buffer_offset.differs(-1) & buffer.differs(f.null)
        self.slots = in_buffer.choose(buffer + transfer.buffer_offset, self.batch + transfer.offset)
        self.this_clock = transfer.array + clock * transfer.clock_stride
        self.numbers = self.this_clock + first_lane * transfer.lane_stride
        self.first_word = first_lane >> 6
        self.is_packed = transfer.item_size.equals(0)
        # Bytes are turned into masks and back by single instructions, and need no transposition.
        is_bytes = transfer.lane_stride.equals(1) & transfer.item_size.equals(1)
        self.is_whole_bytes = is_bytes & (transfer.width < 9) & (self.lanes & 63).equals(0)

    def load(self) -> Routine:
        f, transfer, lanes, slots = self.f, self.transfer, self.lanes, self.slots
        group_words = transfer.group_words
        is_one_word_for_all = transfer.group_stride.equals(0) & group_words.equals(1)
        with f.when(self.is_packed & is_one_word_for_all, then="ret void"):
            with f.loop(0, transfer.width) as wire:
                source = (transfer.wiring + wire * 8).load() * transfer.wire_stride
                slots[wire] = (self.this_clock + source).load().splat()

        with f.when(self.is_packed, then="ret void"):
            in_one_group = ~(
                group_words < self.first_word.apply("urem", group_words) + f.target.words
            )
            for type, offset in self._packed_pieces(in_one_group):
                word = self.first_word + (offset >> 3)
                wiring = transfer.wiring + word.apply("udiv", group_words) * transfer.group_stride
                sources = self.this_clock + word.apply("urem", group_words) * 8
                with f.loop(0, transfer.width) as wire:
                    source = sources + (wiring + wire * 8).load() * transfer.wire_stride
                    (slots.slot(wire) + offset).store(source.load(type))

        with f.when(self.is_whole_bytes, then="ret void"), f.loop(0, lanes, 64) as lane:
            numbers = f.variable((self.numbers + lane).load("<64 x i8>"))
            with f.loop(0, transfer.width) as wire:
                rest = numbers.load("<64 x i8>")
                (slots.slot(wire) + (lane >> 3)).store(rest.cast("trunc", "<64 x i1>"))
                numbers.store(rest >> 1)

        in_order, interleaved = f.alloca(f.vector, 64), f.alloca(f.vector, 64)
        is_uniform = transfer.lane_stride.equals(0) | lanes.equals(1)
        count, words = is_uniform.choose(f.of(1), lanes), f.target.words
        for size in self.ITEM_SIZES:
            with f.when(transfer.item_size.equals(size)):
                in_vectors = transfer.lane_stride.equals(size).choose(count & -words, 0)
                with f.loop(0, in_vectors, words) as k:
                    vector = (self.numbers + k * size).load(f"<{words} x i{8 * size}>")
                    (in_order + k * 8).store(vector.sized(64))
                with f.loop(in_vectors, count) as k:
                    item = (self.numbers + k * transfer.lane_stride).load(f"i{8 * size}")
                    (in_order + k * 8).store(item.sized(64))
        with f.when(self.is_scalar, then="ret void"):
            slots.store(in_order.load())
        with f.when(is_uniform, then="ret void"):
            f.call("broadcast", slots, transfer.width, in_order.load())
        f.call("interleave", in_order, interleaved)
        f.call("to_slots", slots, transfer.width, interleaved)
        return f

    def store(self) -> Routine:
        f, transfer, lanes, slots = self.f, self.transfer, self.lanes, self.slots
        with f.when(self.is_packed, then="ret void"):
            array = self.this_clock + self.first_word * 8
            for type, offset in self._packed_pieces(f.of(1, "i1")):
                active = (self.batch.slot(ACTIVE_LANES) + offset).load(type)
                with f.loop(0, transfer.width) as wire:
                    piece = (slots.slot(wire) + offset).load(type) & active
                    (array + wire * transfer.wire_stride + offset).store(piece)

        is_unsigned = transfer.sign_bit.equals(0)
        with f.when(self.is_whole_bytes & is_unsigned, then="ret void"):
            with f.loop(0, lanes, 64) as lane:
                numbers = f.variable(f.of(0, "<64 x i8>"))
                with f.loop(0, transfer.width) as k:
                    wire = (slots.slot(transfer.width - k - 1) + (lane >> 3)).load("<64 x i1>")
                    numbers.store((numbers.load("<64 x i8>") << 1) | wire.sized(8))
                (self.numbers + lane).store(numbers.load("<64 x i8>"))

        in_order, interleaved = f.alloca(f.vector, 64), f.alloca(f.vector, 64)
        with f.when(self.is_scalar):
            in_order.store(slots.load())
        with f.when(~self.is_scalar & lanes.equals(1)):
            in_order.store(0)
            with f.loop(0, transfer.width) as k:
                in_order.store(in_order.load() | (slots.slot(k).load() & 1) << k)
        with f.when(lanes.differs(1)):
            f.call("to_numbers", slots, transfer.width, interleaved)
            f.call("deinterleave", in_order, interleaved)

        # `(x ^ sign) - sign` extends a sign.
        mask, sign, words = (f.of(1) << transfer.width) - 1, transfer.sign_bit, f.target.words
        masks, signs, in_vectors = mask.splat(), sign.splat(), lanes & -words
        for size in self.ITEM_SIZES:
            with f.when(transfer.item_size.equals(size)):
                with f.loop(0, in_vectors, words) as k:
                    vector = ((in_order + k * 8).load(f.vector) & masks ^ signs) - signs
                    (self.numbers + k * size).store(vector.sized(8 * size))
                with f.loop(in_vectors, lanes) as k:
                    number = ((in_order + k * 8).load() & mask ^ sign) - sign
                    (self.numbers + k * size).store(number.sized(8 * size))
        return f

    def _packed_pieces(self, is_contiguous: Value) -> Iterator[tuple[str, Value]]:
        """The type and the offset of each piece of a slot: all of it, or the words in use."""
        f = self.f
        is_full = self.lanes.equals(f.target.lanes) & is_contiguous
        with f.when(is_full):
            yield f.vector, f.of(0)
        with f.when(~is_full), f.loop(0, self.lanes, 64) as lane:
            yield "i64", lane >> 3
