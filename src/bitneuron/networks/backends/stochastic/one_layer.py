"""One layer of a stochastic network as a design, for `cost` and `faults` on a large one."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import TYPE_CHECKING

import msgspec
import numpy as np

from bitneuron.designs.design import FIXED, Design, Quantity
from bitneuron.hdl.stochastic.layers import Encoder
from bitneuron.hdl.stochastic.network import StochasticRig
from bitneuron.networks.data.samples import Data
from bitneuron.networks.graph.layers import Window
from bitneuron.support.aliases import Floats

if TYPE_CHECKING:
    from bitneuron.networks.backends.stochastic.network import StochasticNetwork

_MOST_WINDOWS = 16_384


@dataclass(frozen=True, kw_only=True, eq=False)
class OneLayer(Design):
    """Step `index` of `network` at one place, with a generator for each input and its counters.

    Its inputs are the values in one window. A pool's are those of its first channel.
    """

    name = "layer"
    network: StochasticNetwork = field(metadata=FIXED)
    index: int = field(metadata=FIXED)

    @property
    def title(self) -> str:
        places = len(self.network.layers[self.index + 1].windows)
        return f"{self.network.title} layer={self.index + 1}" + f", 1 of {places:,}" * (places > 1)

    @property
    def length(self) -> int:
        return self.network.bits

    def rig(self) -> StochasticRig:
        network, inputs = self.network, np.arange(len(self.takes))
        width = network.features.width
        codes = np.arange(len(inputs) * width)[np.newaxis]
        encoder = Encoder(windows=codes, width=width, groups=inputs.tolist())
        layer = replace(network.layers[self.index + 1], windows=inputs[np.newaxis])
        options = {"source": network.style.source, "upset_every": network.upset_every}
        return StochasticRig([encoder, layer], **options)  # type: ignore[arg-type]

    @cached_property
    def takes(self) -> tuple[Quantity, ...]:
        network, full = self.network, 2**self.network.features.width
        before = network.meanings[self.index]
        cells = prod(network.steps[self.index].layer.window.size)
        inputs = network.layers[self.index + 1].windows.shape[1]
        ends = np.c_[before.offsets, before.offsets + before.scales].repeat(cells, axis=0).tolist()
        return tuple(
            Quantity(f"input[{k}]", "features", k, low, high, full, full - 1)
            for k, (low, high) in enumerate(ends[:inputs])
        )

    @cached_property
    def gives(self) -> tuple[Quantity, ...]:
        own = self.network.quantised[self.index]
        ends = np.c_[own.offsets, own.offsets + own.scales].tolist()
        channels = self.network.layers[self.index + 1].channels
        return tuple(Quantity(f"output[{k}]", "counts", k, *ends[k]) for k in range(channels))

    def reference(self, rows: Floats) -> Floats:
        step = self.network.steps[self.index]
        channels, size = step.reads[0], step.layer.window.size
        alone = msgspec.structs.replace(step.layer, window=Window(size))
        windows = np.tile(rows, channels * prod(size) // rows.shape[1])
        outputs = replace(step, layer=alone, reads=(channels, *size))(windows)
        return outputs.reshape(len(rows), -1)[:, : len(self.gives)]

    def read_rows(self, data: Data) -> Floats:
        """The windows that this layer meets on the network's own rows, in float."""
        network = self.network
        step, pooling = network.steps[self.index], network.quantised[self.index].synapses is None
        windows = step.windows(pooling=pooling)[: prod(step.writes[1:])]
        tensor = network.read_rows(data)[: -(-_MOST_WINDOWS // len(windows))]
        for earlier in network.steps[: self.index]:
            tensor = earlier(tensor)
        padded = np.pad(tensor.reshape(len(tensor), -1), [(0, 0), (0, 1)])
        ends = np.sort([(each.low, each.high) for each in self.takes]).T
        return padded[:, windows].reshape(-1, len(self.takes)).clip(*ends)
