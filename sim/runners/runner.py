"""What every runner does: a table of settings in, a table of results out."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.source import SEED_WIDTH
from bitneuron.sim.runners.ports import Port, Values
from bitneuron.support.errors import BitneuronError, ParameterError, require_whole
from bitneuron.support.progress import Progress, quiet

Table = dict[str, Values]
"""An array for each port, by name, with one row per run."""

RowNumbers = NDArray[np.intp]


class RunFailed(BitneuronError):
    """A run broke off. `results` holds what had been measured, in the rows marked `finished`."""

    def __init__(self, cause: str, finished: NDArray[np.bool_], results: Table) -> None:
        super().__init__(cause)
        self.finished, self.results = finished, results


def point_seed(seed: int, *point: object) -> int:
    """The rig's `seed` for one point. Hashing makes any `seed` as good as any other."""
    key = repr((require_whole("seed", seed), *point)).encode()
    return int.from_bytes(hashlib.blake2b(key, digest_size=SEED_WIDTH // 8).digest())


class Runner(ABC):
    """Runs one rig. Use it as a context manager, for the sake of runners that hold a port."""

    def __init__(self, rig: Rig) -> None:
        self.rig = rig
        self.settings = {name: Port.of(name, port.shape) for name, port in rig.settings.items()}
        self.results = {name: Port.of(name, port.shape) for name, port in rig.results.items()}

    def run(self, settings: Mapping[str, ArrayLike], progress: Progress = quiet) -> Table:
        """The results for each row of `settings`. A single value stands for every row."""
        table = self._table(settings)
        finished = np.zeros(len(table["bits"]), bool)
        results = {
            name: port.from_bits(np.zeros((port.width, len(finished)), np.uint8))
            for name, port in self.results.items()
        }
        try:
            for rows, part in self._measure(table, progress) if len(finished) else ():
                finished[rows] = True
                for name, column in results.items():
                    column[rows] = part[name]
        except BitneuronError as error:
            raise RunFailed(str(error), finished, results) from error
        return results

    def at_lengths(
        self, settings: Mapping[str, ArrayLike], lengths: Sequence[int], progress: Progress = quiet
    ) -> Iterator[Table]:
        """The results with `bits` at each of the rising `lengths`, for a rig that only counts.

        A run's counts pass through those of every shorter run, so a simulator needs only one.
        """
        for bits in lengths:
            yield self.run({**settings, "bits": bits}, progress)

    @abstractmethod
    def _measure(self, settings: Table, progress: Progress) -> Iterator[tuple[RowNumbers, Table]]:
        """Yield row numbers with their results as they come, until every row has been given."""

    def _table(self, settings: Mapping[str, ArrayLike]) -> Table:
        if settings.keys() != self.settings.keys():
            raise ParameterError(
                f"the rig's settings are {', '.join(self.settings)}, not {', '.join(settings)}"
            )
        table = {name: port.checked(settings[name]) for name, port in self.settings.items()}
        lengths = {
            column.shape[: column.ndim - len(self.settings[name].axes)]
            for name, column in table.items()
        } - {()}
        rows = lengths.pop() if lengths else (1,)
        if lengths or len(rows) != 1:
            raise ParameterError("each setting must have one value, or one value for every row")
        return {
            name: np.broadcast_to(column, rows + self.settings[name].axes)
            for name, column in table.items()
        }

    def _never_finished(self, bits: int) -> BitneuronError:
        return BitneuronError(
            f"{type(self.rig).__name__} did not raise done "
            f"in the {self.rig.clocks(bits):,} clocks that {bits:,} bits take"
        )

    def close(self) -> None:  # noqa: B027 - most runners hold nothing
        """Let go of whatever the runner holds."""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
