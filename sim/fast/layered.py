"""Runs a network of stochastic neurons layer by layer, without elaborating it whole.

The layers are feed-forward, and each repeats one circuit at every place. So each layer has one
kernel, with a lane for every pair of a place and a row. Streams pass between the layers still
packed, a bit for each row, a few steps at a time. The generators do not depend on the place, nor
on the row but for its seed. So they are one more kernel, of 64 lanes, whose outputs are broadcast.
The counts are those of the whole rig.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from itertools import pairwise

import numpy as np
from numpy.typing import ArrayLike

from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.stochastic.layers import Layer
from bitneuron.hdl.stochastic.network import AllGenerators, OnePlace, StochasticRig, place_seed
from bitneuron.sim.fast.kernel import Kernel
from bitneuron.sim.fast.layout import TILE
from bitneuron.sim.fast.machine import Machine, cores
from bitneuron.sim.fast.transfers import Gather, Packed, pack_lanes, unpack_lanes
from bitneuron.sim.runners.runner import RowNumbers, Runner, Table
from bitneuron.support.aliases import Integers
from bitneuron.support.errors import ParameterError
from bitneuron.support.progress import Progress, quiet

_WORD = 64
_ROWS_AT_ONCE, _MOST_STEPS_AT_ONCE = 1024, 256
_FEW_PLACES = 16
"""A network with fewer places than this takes more rows at once, to make up for them."""
_BYTES_AT_ONCE = 1 << 23
"""About what one layer's streams take, which sets how many steps are passed on at a time."""


class _LayerMachine:
    """One layer at all its places, for `rows` rows, which is a multiple of 64."""

    def __init__(self, kernel: Kernel, layer: Layer, rows: int) -> None:
        self.rows, self._channels = rows, layer.channels
        outside = layer.windows < 0
        self._is_padded = bool(outside.any())
        # The padding is a stream of zeros, which is put before the others.
        self._wiring = np.ascontiguousarray(layer.windows + self._is_padded, np.int64)
        places = range(len(layer.windows))
        self._machine = machine = Machine(kernel, len(places) * rows, threads=1)
        if self._is_padded:
            machine.set("outside", outside.astype(np.uint8).repeat(rows, axis=0))
        machine.set("place_seed", np.repeat([place_seed(place) for place in places], rows))

    def restart(self, seeds: Integers) -> None:
        machine, zero = self._machine, np.uint64(0)
        machine.set("seed", np.resize(seeds, machine.lanes))
        machine.set("reset", 1)
        machine.step(1, {"i": zero, "shared": zero}, packed=True)
        machine.set("reset", 0)

    def step(self, streams: Packed, shared: Packed) -> Packed:
        """From the previous layer's streams to this one's, both as [steps, wires, words]."""
        steps, _, words = streams.shape
        if self._is_padded:
            streams = np.pad(streams, [(0, 0), (1, 0), (0, 0)])
        inputs: dict[str, Gather | Packed] = {"i": Gather(streams, self._wiring), "shared": shared}
        return self._machine.step(steps, inputs, packed=True)["o"].reshape(steps, -1, words)

    def counts(self) -> Integers:
        """The last layer's, with a row for each run."""
        by_place = self._machine.get("counts").reshape(-1, self.rows, self._channels)
        return by_place.transpose(1, 2, 0).reshape(self.rows, -1)


class LayeredRunner(Runner):
    """Runs batches of rows through the layers, a batch on each of `threads` cores."""

    rig: StochasticRig

    def __init__(self, rig: Rig, *, threads: int | None = None) -> None:
        super().__init__(rig)
        self.threads = threads or cores()
        self._spare: list[list[_LayerMachine]] = []  # Their memory is slow to allocate again.

    @cached_property
    def _kernels(self) -> list[Kernel]:
        blocks = (OnePlace(self.rig, index) for index in range(len(self.rig.layers)))
        return [Kernel(x, streamed="i", broadcast="shared", recorded="o") for x in blocks]

    @cached_property
    def _generators(self) -> Kernel:
        outputs = [f"shared{index}" for index in range(len(self.rig.layers))]
        return Kernel(AllGenerators(self.rig), recorded=outputs)

    def _measure(self, settings: Table, progress: Progress) -> Iterator[tuple[RowNumbers, Table]]:
        lengths, length_of_row = np.unique(settings["bits"], return_inverse=True)
        counts = self._counts(settings, lengths.tolist(), progress)
        rows = np.arange(len(length_of_row))
        yield rows, {"counts": counts[length_of_row, rows]}

    def at_lengths(
        self, settings: Mapping[str, ArrayLike], lengths: Sequence[int], progress: Progress = quiet
    ) -> Iterator[Table]:
        for counts in self._counts(self._table(settings), lengths, progress):
            yield {"counts": counts}

    def ones(self, settings: Mapping[str, ArrayLike], progress: Progress) -> list[Integers]:
        """For each layer, the sum of each of its outputs, with a row for each run."""
        table = self._table(settings)
        rows = len(table["bits"])
        if np.ptp(table["seed"]):
            raise ParameterError("the layers' sums are for rows that have one seed")
        totals: dict[int, Integers] = {}

        def count(index: int, streams: Packed) -> None:
            ones = unpack_lanes(streams, rows).sum(axis=0, dtype=np.min_scalar_type(len(streams)))
            totals[index] = totals.get(index, 0) + ones.T.astype(np.int64)

        bits = int(table["bits"].max())
        self._expect(rows, bits, 1, progress)
        (last,) = self._run(self._machines(rows), table, [bits], count)
        return [*(totals[index] for index in range(len(self.rig.layers) - 1)), last]

    def _counts(self, settings: Table, lengths: Sequence[int], progress: Progress) -> Integers:
        """The counts after each of the rising `lengths`, as [lengths, rows, outputs]."""
        rows = len(settings["bits"])
        most_places = max(len(layer.windows) for layer in self.rig.layers)
        size = min(_ROWS_AT_ONCE * max(1, _FEW_PLACES // most_places), -(-rows // self.threads))
        size += -size % _WORD
        if np.ptp(settings["seed"]):
            size = _WORD  # Each row needs a lane of the generators.
        starts = range(0, rows, size)
        self._expect(rows, lengths[-1], len(starts), progress)
        spare = self._spare = [each for each in self._spare if each[0].rows == size]
        spare += [self._machines(size) for _ in range(len(spare), min(self.threads, len(starts)))]

        def batch(start: int) -> Integers:
            machines, part = spare.pop(), slice(start, start + size)
            try:
                return self._run(machines, {k: v[part] for k, v in settings.items()}, lengths)
            finally:
                spare.append(machines)

        parts, pool = [], ThreadPoolExecutor(len(spare))
        try:
            for part in pool.map(batch, starts):
                parts.append(part)
                progress("simulating", len(parts) / len(starts))
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return np.concatenate(parts, axis=1)

    def _expect(self, rows: int, bits: int, batches: int, progress: Progress) -> None:
        """Have each kernel compiled now, if the whole job pays for that."""
        for index, (kernel, layer) in enumerate(zip(self._kernels, self.rig.layers, strict=True)):
            progress("compiling", index / len(self._kernels))
            kernel.expect(rows * len(layer.windows), bits, packed=True)
        self._generators.expect(_WORD, bits * batches, packed=True)

    def _machines(self, rows: int) -> list[_LayerMachine]:
        pairs = zip(self._kernels, self.rig.layers, strict=True)
        return [_LayerMachine(kernel, layer, rows + -rows % _WORD) for kernel, layer in pairs]

    def _run(
        self,
        machines: Sequence[_LayerMachine],
        settings: Table,
        lengths: Sequence[int],
        watch: Callable[[int, Packed], None] | None = None,
    ) -> Integers:
        """One batch. `watch` is shown each layer's streams as they pass."""
        rows = len(settings["bits"])
        filled = np.arange(machines[0].rows) % rows
        for machine in machines:
            machine.restart(settings["seed"][filled])
        generators = Machine(self._generators, _WORD, threads=1)
        generators.set("seed", settings["seed"][filled[:_WORD]])
        for load in (1, 0):
            generators.set("load", load)
            generators.step(1, packed=True)
        width = self.settings["features"].element_width
        features = settings["features"][filled].T.astype(
            np.min_scalar_type(2**width - 1), order="C"
        )
        by_bit = np.stack([pack_lanes(features >> bit & 1) for bit in range(width)], axis=1)
        codes = by_bit.reshape(len(features) * width, -1)
        widest = max(len(layer.windows) * layer.channels for layer in self.rig.layers)
        tiles = -(-_BYTES_AT_ONCE * 8 // (widest * len(filled) * TILE))
        at_once = min(tiles * TILE, _MOST_STEPS_AT_ONCE)
        counts = []
        for done, length in pairwise([0, *lengths]):
            for start in range(done, length, at_once):
                steps = min(at_once, length - start)
                shared = generators.step(steps, packed=True)
                streams = np.broadcast_to(codes, (steps, *codes.shape))
                for index, machine in enumerate(machines):
                    streams = machine.step(streams, shared[f"shared{index}"])
                    if watch:
                        watch(index, streams)
            counts.append(machines[-1].counts()[:rows])
        return np.array(counts)
