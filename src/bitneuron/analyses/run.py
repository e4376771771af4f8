"""Rows of inputs through any design, in its own units."""

import numpy as np

from bitneuron.designs.design import Design
from bitneuron.hdl.source import SEED_WIDTH
from bitneuron.sim.runners.runner import Runner, Table, point_seed
from bitneuron.support.aliases import Floats
from bitneuron.support.errors import require_range
from bitneuron.support.progress import Progress, quiet

_VALUES_AT_ONCE = 1 << 22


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


def typical_rows(design: Design, count: int, seed: int) -> Floats:
    """Rows drawn evenly from the inputs' ranges, but for the settings that curves hold fixed."""
    rng = np.random.default_rng(point_seed(seed, "typical"))
    places = rng.random((count, len(design.takes)))
    curves = design.curves()
    for k, each in enumerate(design.takes):
        if held := [c.settings[each.port] / each.full for c in curves if each.port in c.settings]:
            places[:, k] = np.resize(held, count)
    return [each.low for each in design.takes] + places * [each.span for each in design.takes]
