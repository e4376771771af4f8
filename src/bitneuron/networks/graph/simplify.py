"""Exact graph rewrites, which merge reshaping, scaling and batch normalisation into weights.

Readers express all such steps as `Select` layers. Each rule below is a peephole optimisation, and
they run to a fixed point. What cannot be merged is lowered to a layer of its own.
"""

from functools import reduce
from math import prod

import numpy as np
from msgspec.structs import replace

from bitneuron.networks.data.encoding import Encoding
from bitneuron.networks.graph.draft import Draft, Rule, Select, places, rewritten
from bitneuron.networks.graph.functions import RELU, Function, X, apply
from bitneuron.networks.graph.graph import MAX_WEIGHTS, Graph, require_limit
from bitneuron.networks.graph.layers import Activation, Add, Conv, Dense, Layer
from bitneuron.networks.graph.resampling import lower_resampling
from bitneuron.support.aliases import Floats, Integers
from bitneuron.support.errors import BitneuronError
from bitneuron.support.tables.cells import is_missing
from bitneuron.support.text import shown


def fold_linear(graph: Graph) -> Graph:
    """`graph` with all that is linear folded into as few layers as it can be."""
    folding = (merge_selects, drop_identities, fold_back, fold_forward, merge_dense)
    graph = _to_fixed_point(graph, *folding)
    graph = _to_fixed_point(rewritten(graph, split_joins), *folding)
    graph = _to_fixed_point(rewritten(graph, lower_resampling), *folding)
    graph = _to_fixed_point(graph, scale_within_quantisers, merge_activations)
    return _to_fixed_point(graph, lower_selects, merge_dense, merge_activations)


def _to_fixed_point(graph: Graph, *rules: Rule) -> Graph:
    while (changed := reduce(rewritten, rules, graph)) is not graph:
        graph = changed
    return graph


def merge_selects(draft: Draft, layer: Layer) -> int | None:
    """A selection from selections is one selection."""
    inner = {
        k: producer for k in layer.inputs if isinstance(producer := draft.producers[k], Select)
    }
    if not (isinstance(layer, Select) and inner):
        return None
    source, pick = layer.source.copy(), layer.pick.copy()
    gain, offset = layer.gain.copy(), layer.offset.copy()
    for tensor, producer in inner.items():
        own = layer.source == tensor
        at = layer.pick[own]
        source[own], pick[own] = producer.source.flat[at], producer.pick.flat[at]
        offset[own] += gain[own] * producer.offset.flat[at]
        gain[own] *= producer.gain.flat[at]
    return draft.add(Select.of(source, pick, gain, offset, layer.name))


def reshape_first(draft: Draft, layer: Layer) -> int | None:
    """A vector becomes an image before its activation, so that the input can be that image."""
    producer = draft.exclusive_producer(layer)
    if not (isinstance(layer, Select) and isinstance(producer, Activation)):
        return None
    if _is_vector(layer.pick.shape) or not _is_vector(draft.shapes[producer.inputs[0]]):
        return None
    image = draft.add(
        producer, draft.add(Select.of(producer.inputs[0], layer.pick, name=layer.name))
    )
    scale = Select.of(image, places(layer.pick.shape), layer.gain, layer.offset, layer.name)
    draft.readers[image] = 1
    return draft.add(scale)


def order_features(graph: Graph, encoding: Encoding) -> tuple[Graph, Encoding]:
    """Have the host give an image channel-first, and leave out features that it need not make."""
    graph = _to_fixed_point(graph, merge_selects, reshape_first)
    readers = [layer for layer in graph.layers if 0 in layer.inputs]
    selects: list[Select] = [layer for layer in readers if isinstance(layer, Select)]
    if len(selects) < len(readers) or not readers:
        return graph, encoding
    used = np.unique(np.concatenate([layer.pick[layer.source == 0] for layer in selects]))
    # A category such as `?` stays though it is unused, or the host would fill it in as missing.
    kept = [k for k, x in enumerate(encoding.features) if x.category and is_missing(x.category)]
    order: Integers = places(graph.input) if encoding.is_plain else np.union1d(used, kept)
    order = order.astype(np.int64).reshape(-1, 1, 1)
    for layer in selects:
        whole = layer.inputs == (0,) and np.array_equal(np.unique(layer.pick), used)
        if whole and not _is_vector(layer.pick.shape):
            order = layer.pick
            if order.size > len(used) and layer.gain.all():
                # Padding has repeated rows or columns, which the host need give only once.
                order = np.unique(np.unique(order, axis=1), axis=2)
    back = np.zeros(graph.inputs, np.int64)
    back[order] = places(order.shape)
    draft = Draft((order.shape[0], order.shape[1], order.shape[2]))
    start = draft.add(Select.of(0, back.reshape(graph.input)))
    features = tuple(encoding.features[k] for k in order.flat)
    graph = rewritten(graph, merge_selects, (draft, start))
    return graph, replace(encoding, features=features)


def drop_identities(draft: Draft, layer: Layer) -> int | None:
    """A selection that changes nothing is left out."""
    if not (isinstance(layer, Select) and draft.keeps_order(layer)):
        return None
    return layer.inputs[0] if np.abs([layer.gain - 1, layer.offset]).max() < 1e-14 else None


def fold_back(draft: Draft, layer: Layer) -> int | None:
    """A selection goes into the weights of the layer that makes its input."""
    producer = draft.exclusive_producer(layer)
    if not (isinstance(layer, Select) and isinstance(producer, Dense | Conv)):
        return None
    if isinstance(producer, Dense) and _is_vector(layer.pick.shape):
        pick, gain, offset = layer.pick.ravel(), layer.gain.ravel(), layer.offset.ravel()
        weights = producer.weights[:, pick] * gain
    elif isinstance(producer, Conv) and (scaling := _channel_scaling(draft, layer)):
        pick, (gain, offset) = np.arange(len(producer.biases)), scaling
        weights = producer.weights * gain.reshape(-1, 1, 1, 1)
    else:
        return None
    return draft.add(
        replace(producer, weights=weights, biases=producer.biases[pick] * gain + offset)
    )


def fold_forward(draft: Draft, layer: Layer) -> int | None:
    """A selection goes into the weights of a layer that reads it."""
    producer = draft.producers[layer.inputs[0]]
    if not (isinstance(layer, Dense | Conv) and isinstance(producer, Select)):
        return None
    if isinstance(layer, Dense):
        parts = [_dense_part(draft, layer, producer, tensor) for tensor in producer.inputs]
        return reduce(lambda a, b: draft.add(Add(name=layer.name), a, b), parts)
    scaling = _channel_scaling(draft, producer)
    # An offset would reach the padding too, which must stay 0.
    if not scaling or (any(layer.window.padding) and scaling[1].any()):
        return None
    outputs = len(layer.biases) // layer.groups
    gain, offset = (x.reshape(layer.groups, -1, 1, 1).repeat(outputs, axis=0) for x in scaling)
    biases = layer.biases + (layer.weights * offset).sum(axis=(1, 2, 3))
    return draft.add(replace(layer, weights=layer.weights * gain, biases=biases), *producer.inputs)


def _dense_part(draft: Draft, layer: Dense, select: Select, tensor: int) -> int:
    """The share of `layer` that comes through `select` from `tensor`. The first has the biases."""
    size, own = prod(draft.shapes[tensor]), select.source.ravel() == tensor
    require_limit(size * len(layer.biases), MAX_WEIGHTS, "weights in one layer")
    weights = np.zeros((size, len(layer.biases)))
    np.add.at(weights, select.pick.ravel()[own], (select.gain.reshape(-1, 1) * layer.weights)[own])
    biases = layer(select.offset)[0] * (tensor == select.inputs[0])
    return draft.add(replace(layer, weights=weights, biases=biases), tensor)


def merge_dense(draft: Draft, layer: Layer) -> int | None:
    """Two dense layers in a row are one, unless a narrow one between them saves many weights."""
    producer = draft.exclusive_producer(layer)
    if not (isinstance(layer, Dense) and isinstance(producer, Dense)):
        return None
    apart = producer.weights.size + layer.weights.size
    if len(producer.weights) * len(layer.biases) > max(apart, MAX_WEIGHTS // 8):
        return None
    name, weights = producer.name or layer.name, producer.weights @ layer.weights
    return draft.add(
        replace(producer, weights=weights, biases=layer(producer.biases)[0], name=name)
    )


def merge_activations(draft: Draft, layer: Layer) -> int | None:
    """Two activations in a row are one."""
    producer = draft.exclusive_producer(layer)
    if not (isinstance(layer, Activation) and isinstance(producer, Activation)):
        return None
    if layer.function == producer.function == RELU:
        return layer.inputs[0]
    function = layer.function.after(producer.function)
    return draft.add(replace(producer, function=function)) if function.is_short else None


def scale_within_quantisers(draft: Draft, layer: Layer) -> int | None:
    """A scaling of a whole tensor, just before or after a step function, becomes part of it."""
    producer = draft.exclusive_producer(layer)
    for select, step in ((producer, layer), (layer, producer)):
        if not (isinstance(step, Activation) and step.function.has_jumps):
            continue
        if isinstance(select, Select) and (line := _as_function(draft, select)) and producer:
            function = (
                step.function.after(line) if select is producer else line.after(step.function)
            )
            if function.is_short:
                return draft.add(replace(step, function=function), *producer.inputs)
    return None


def _as_function(draft: Draft, select: Select) -> Function | None:
    """`select` as a function of each value, if it scales and shifts them all alike."""
    if not draft.keeps_order(select) or np.ptp(select.gain) or np.ptp(select.offset):
        return None
    return apply("add", apply("multiply", X, select.gain.flat[0]), select.offset.flat[0])


def split_joins(draft: Draft, layer: Layer) -> int | None:
    """A selection from several tensors is the sum of one from each, with 0 in the other places."""
    if not isinstance(layer, Select) or len(layer.inputs) == 1:
        return None
    parts = []
    for tensor in layer.inputs:
        own = layer.source == tensor
        part = Select.of(tensor, layer.pick * own, layer.gain * own, layer.offset * own, layer.name)
        parts.append(draft.add(part))
    return reduce(lambda a, b: draft.add(Add(name=layer.name), a, b), parts)


def lower_selects(draft: Draft, layer: Layer) -> int | None:
    """A selection that would not fold is a dense layer, or a convolution of 1 by 1."""
    if not isinstance(layer, Select):
        return None
    (tensor,), outputs = layer.inputs, len(layer.pick)
    channels, *plane = draft.shapes[tensor]
    scaling = _channel_scaling(draft, layer)
    if _is_vector(layer.pick.shape) and not (scaling and channels**2 > MAX_WEIGHTS // 8):
        require_limit(channels * prod(plane) * outputs, MAX_WEIGHTS, "weights in one layer")
        weights = (places((channels * prod(plane), 1)) == layer.pick.ravel()) * layer.gain.ravel()
        return draft.add(Dense(weights, layer.offset.ravel(), name=layer.name), tensor)
    if scaling:
        weights, biases = scaling[0].reshape(-1, 1, 1, 1), scaling[1]
        return draft.add(Conv(weights, biases, groups=channels, name=layer.name), tensor)
    channel = layer.pick[:, :1, :1] // prod(plane)
    planes = channel * prod(plane) + places(plane)
    whole = planes.shape == layer.pick.shape and ((planes == layer.pick) | (layer.gain == 0)).all()
    if whole and (scaling := _by_channel(layer)):
        weights = (channel[:, None] == places((channels, 1, 1))) * layer.gain[:, None, :1, :1]
        return draft.add(Conv(weights, scaling[1], name=layer.name), tensor)
    raise BitneuronError(
        f"node {shown(layer.name)} is not supported: it takes an image whose pixels were "
        "rearranged, or scaled one by one, and only whole channels, rows and columns may be"
    )


def _is_vector(shape: tuple[int, ...]) -> bool:
    return shape[1:] == (1, 1)


def _by_channel(select: Select) -> tuple[Floats, Floats] | None:
    """Each channel's gain and offset, if all of its elements share them."""
    alike = all((x == x[:, :1, :1]).all() for x in (select.gain, select.offset))
    return (select.gain[:, 0, 0], select.offset[:, 0, 0]) if alike else None


def _channel_scaling(draft: Draft, select: Select) -> tuple[Floats, Floats] | None:
    return _by_channel(select) if draft.keeps_order(select) else None
