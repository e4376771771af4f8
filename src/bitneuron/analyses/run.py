"""Rows of inputs through any design, in its own units."""

from dataclasses import dataclass

import numpy as np

from bitneuron.designs.accuracy import evenly_spaced
from bitneuron.designs.design import Design, Mismatch
from bitneuron.hdl.source import SEED_WIDTH
from bitneuron.sim.runners.runner import Runner, Table, point_seed
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import BitneuronError, require_range
from bitneuron.support.progress import Progress, quiet

_VALUES_AT_ONCE = 1 << 22
_SEARCH_ROWS = 256


def settings_for(design: Design, rows: Floats, bits: int, seed: int, first: int = 0) -> Table:
    """A run for each of `rows`, each with its own seed. `first` is the number of the first row."""
    rng = np.random.default_rng(point_seed(seed, "rows", first))
    seeds = rng.integers(1 << SEED_WIDTH, size=len(rows))
    return {**design.encode(rows), "seed": seeds, "bits": np.full(len(rows), bits)}


def run_rows(
    design: Design,
    runner: Runner,
    rows: Floats,
    *,
    bits: int,
    seed: int,
    progress: Progress = quiet,
) -> Floats:
    """The outputs of `runner`, which holds the design's rig, for each row of inputs."""
    require_range("bits", bits, 1, runner.rig.max_bits)
    outputs, size = np.empty((len(rows), len(design.gives))), _VALUES_AT_ONCE // (rows.shape[1] + 1)
    for first in range(0, len(rows), size):
        settings = settings_for(design, rows[first : first + size], bits, seed, first)
        outputs[first : first + size] = design.decode(runner.run(settings, progress), bits)
    return outputs


@dataclass(frozen=True)
class Outputs:
    """A row of `values` for each row of inputs, from streams of `bits`."""

    values: Floats
    bits: int


def run_checked(
    design: Design,
    runner: Runner,
    rows: Floats,
    *,
    bits: int | None,
    seed: int,
    anyway: bool = False,
    progress: Progress = quiet,
) -> Outputs:
    """`run_rows`, refused unless the design accepts the results, or `anyway`.

    Without `bits` the streams are as long as that needs. With it, the user has accepted the error
    of that length, and only a mismatch that no length could mend is refused.
    """
    length = design.length if bits is None else bits
    while True:
        values = run_rows(design, runner, rows, bits=length, seed=seed, progress=progress)
        mismatch = None if anyway else design.check_results(rows, values, length)
        if mismatch is None or (mismatch.longer_may_help and bits is not None):
            return Outputs(values, length)
        longer = _longer(length, mismatch, runner)
        length = sufficient_length(design, rows, seed=seed, shortest=longer, progress=progress)


def sufficient_length(
    design: Design,
    rows: Floats,
    *,
    seed: int,
    shortest: int | None = None,
    progress: Progress = quiet,
) -> int:
    """The stream length at which the design accepts its results for a sample of `rows`.

    The search doubles the length from `shortest`, or from the design's default, and is refused if
    the longest stream will not do. It is simulated, since every runner gives the same counts.
    """
    from bitneuron.sim.fast import FastRunner

    rows, length = evenly_spaced(rows, _SEARCH_ROWS), shortest or design.length
    with FastRunner(design.rig()) as runner:
        while True:
            values = run_rows(design, runner, rows, bits=length, seed=seed, progress=progress)
            if (mismatch := design.check_results(rows, values, length)) is None:
                return length
            length = _longer(length, mismatch, runner)


def _longer(length: int, mismatch: Mismatch, runner: Runner) -> int:
    """The length to try after one that gave `mismatch`, which is raised if there is none."""
    if not mismatch.longer_may_help or 2 * length > runner.rig.max_bits:
        raise BitneuronError(mismatch.reason)
    return 2 * length


def typical_rows(design: Design, count: int, seed: int) -> Floats:
    """Rows drawn evenly from the inputs' ranges, but for the settings that curves hold fixed."""
    rng = np.random.default_rng(point_seed(seed, "typical"))
    places = rng.random((count, len(design.takes)))
    curves = design.curves()
    for k, each in enumerate(design.takes):
        if held := [c.settings[each.port] / each.full for c in curves if each.port in c.settings]:
            places[:, k] = np.resize(held, count)
    return [each.low for each in design.takes] + places * [each.span for each in design.takes]
