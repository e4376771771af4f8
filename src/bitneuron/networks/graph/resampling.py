"""Builds crops, padding and per-position scaling of an image from convolutions.

Causal convolutions crop, `Pad` may repeat or mirror the border, and an average pool divides its
edge windows by less than the others. Each is a `Select` that is *separable*: a linear map of the
rows, then one of the columns, then a scaling of each channel.

Along one axis, such a map is a strided shift at almost every position, and that is a convolution.
The few positions that differ get a low-rank correction from two more convolutions. The first moves
each of their errors into a channel of its own. The second is padded so widely that every output
position meets another weight, and so it can put each error back in its place.
"""

from statistics import mode
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from bitneuron.networks.graph.draft import Draft, Select, places
from bitneuron.networks.graph.graph import MAX_WEIGHTS, require_limit
from bitneuron.networks.graph.layers import Activation, Add, Conv, Layer, Window
from bitneuron.support.aliases import Floats, Integers


class _AxisMap(NamedTuple):
    """Along one axis, output position i is `gains[i]` times input position `picks[i]`."""

    picks: Integers
    gains: Floats


def lower_resampling(draft: Draft, layer: Layer) -> int | None:
    """A separable selection becomes convolutions, and a selection of whole channels."""
    if not isinstance(layer, Select) or len(layer.inputs) > 1 or not layer.gain.any():
        return None
    (tensor,) = layer.inputs
    source_shape = draft.shapes[tensor]
    if source_shape[1:] == (1, 1) or layer.pick.shape[1:] == (1, 1):
        return None
    if (maps := _separated(layer, source_shape)) is None:
        return None
    channels, rows, columns = maps
    is_own = draft.readers[tensor] <= 1
    for axis, axis_map in ((0, rows), (1, columns)):
        size = source_shape[1 + axis]
        if not (np.array_equal(axis_map.picks, np.arange(size)) and np.allclose(axis_map.gains, 1)):
            tensor = _resample(draft, tensor, axis, axis_map, layer.name, is_own=is_own)
    if tensor == layer.inputs[0]:
        return None
    pick = places(draft.shapes[tensor])[channels.picks]
    gain = channels.gains[:, None, None]
    return draft.add(Select.of(tensor, pick, gain, layer.offset, layer.name))


def _separated(select: Select, source_shape: tuple[int, ...]) -> list[_AxisMap] | None:
    """The maps of the channels, rows and columns that make up `select`, if there are such."""
    if (select.offset != select.offset[:, :1, :1]).any():
        return None
    # Each map is read along a line through one element, which has the commonest gain.
    usual_gain = mode(select.gain[select.gain != 0].tolist())
    centre = np.argwhere(select.gain == usual_gain)[0].tolist()
    coordinates = np.unravel_index(select.pick, source_shape)
    maps = []
    for axis in range(3):
        line: Any = (*centre[:axis], slice(None), *centre[axis + 1 :])
        scale = 1 if axis == 0 else usual_gain
        maps.append(_AxisMap(coordinates[axis][line], select.gain[line] / scale))
    pick = places(source_shape)[np.ix_(*(each.picks for each in maps))]
    gain = np.einsum("c,y,x->cyx", *(each.gains for each in maps))
    same_gains = np.allclose(gain, select.gain, rtol=1e-9, atol=0)
    return maps if same_gains and ((pick == select.pick) | (gain == 0)).all() else None


def _resample(
    draft: Draft, tensor: int, axis: int, axis_map: _AxisMap, name: str, *, is_own: bool
) -> int:
    """Apply `axis_map` to the rows (axis 0) or columns (axis 1) of `tensor`.

    `is_own` says that nothing else reads the tensor.
    """
    channels, size = draft.shapes[tensor][0], draft.shapes[tensor][1 + axis]
    picks, gains = axis_map
    outputs = np.arange(len(picks))
    wanted = np.zeros((len(picks), size))
    wanted[outputs, picks] = gains

    # The shift: output i reads input start + stride i, which is 0 outside the input.
    steps = np.diff(picks[gains != 0])
    stride = mode(steps[steps > 0].tolist() or [1])
    start = mode((picks - stride * outputs)[gains != 0].tolist())
    overhang = start + stride * (len(picks) - 1) - (size - 1)
    errors = wanted - (start + stride * outputs[:, None] == np.arange(size))
    wrong = np.flatnonzero(np.abs(errors).max(axis=1) > 1e-9)

    def convolve(source: int, kernels: Floats, padding: tuple[int, int], stride: int = 1) -> int:
        """`kernels[output, input, position]` along the axis, on each channel alone."""
        require_limit(channels * kernels.size, MAX_WEIGHTS, "weights in one layer")
        weights = np.expand_dims(np.tile(kernels, (channels, 1, 1)), 3 - axis)
        pads, strides = [0, 0, 0, 0], [1, 1]
        pads[axis], pads[axis + 2], strides[axis] = *padding, stride
        top, left, bottom, right = pads
        window = Window(weights.shape[2:], (strides[0], strides[1]), (top, left, bottom, right))
        return draft.add(Conv(weights, np.zeros(len(weights)), window, channels, name=name), source)

    shifted: int | None = None
    if stride == 1 and start == overhang == 0:
        shifted = tensor
    elif stride == 1 and is_own and not len(wrong):
        shifted = _with_less_padding(draft, tensor, axis, start, -overhang)
    if shifted is None:
        before, after = max(start, 0), max(-overhang, 0)
        one_hot = np.pad(np.ones((1, 1, 1)), [(0, 0), (0, 0), (before, after)])
        shifted = convolve(tensor, one_hot, (max(-start, 0), max(overhang, 0)), stride)
    if not len(wrong):
        return shifted
    gathered = convolve(tensor, errors[wrong, np.newaxis], (0, 0))
    reach = len(picks) - 1
    scatter = (outputs[::-1] == wrong[:, None]) * 1.0
    correction = convolve(gathered, scatter[np.newaxis], (reach, reach))
    return draft.add(Add(name=name), shifted, correction)


def _with_less_padding(draft: Draft, tensor: int, axis: int, before: int, after: int) -> int | None:
    """`tensor` without its first and last positions, if a convolution's padding alone made them.

    That is how a causal convolution is usually written, and it then costs no layer.
    """
    producer = draft.producers[tensor]
    if min(before, after) < 0 or producer is None:
        return None
    if isinstance(producer, Activation) and draft.exclusive_producer(producer):
        cropped = _with_less_padding(draft, producer.inputs[0], axis, before, after)
        return cropped and draft.add(producer, cropped)
    if not isinstance(producer, Conv):
        return None
    padding = list(producer.window.padding)
    padding[axis] -= before * producer.window.stride[axis]
    padding[axis + 2] -= after * producer.window.stride[axis]
    if min(padding) < 0:
        return None
    return draft.add(replace(producer, window=replace(producer.window, padding=tuple(padding))))
