"""A self-checking Verilog test bench for a core."""

from importlib.resources import files
from pathlib import Path

import numpy as np
from jinja2 import Environment, StrictUndefined

from bitneuron.cores.core import Core
from bitneuron.designs.design import on_ports
from bitneuron.sim.fast import FastRunner
from bitneuron.support.aliases import Integers
from bitneuron.support.progress import Progress, quiet

_FEWEST_ROWS, _MOST_ROWS = 3, 24
_CLOCKS = 50_000
"""A bench has as many rows as fit in this many clocks, from `_FEWEST_ROWS` to `_MOST_ROWS`."""


def answers(core: Core, codes: Integers, progress: Progress = quiet) -> list[list[int]]:
    """The rows that `core` must give for rows of `codes`, from the design's rig without a core."""
    settings = on_ports(dict(zip(core.takes, codes.T, strict=True)))
    with FastRunner(core.design.rig()) as runner:
        results = runner.run({**settings, "bits": core.bits, "seed": core.seed}, progress)
    counts = np.column_stack([each.column(results) for each in core.gives]).tolist()
    flags = [[int(results[name][row]) for name in core.flags] for row in range(len(counts))]
    winners = [[row.index(max(row))] if core.labels else [] for row in counts]
    return [[*a, *b, *c] for a, b, c in zip(winners, counts, flags, strict=True)]


def bench(core: Core, module: str, progress: Progress = quiet) -> str:
    """The module `<module>_tb`, with random rows and then the lowest and the highest."""
    count = min(max(_CLOCKS // core.interval, _FEWEST_ROWS), _MOST_ROWS)
    levels = np.array([each.levels for each in core.takes])
    codes = np.random.default_rng(core.seed).integers(levels, size=(count, len(levels)))
    codes[-2:] = 0 * levels, levels - 1
    sent = (codes - [each.offset for each in core.takes]).tolist()
    source = files(__package__).joinpath("bench.v.jinja").read_text("utf-8")
    environment = Environment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True, keep_trailing_newline=True
    )
    return environment.from_string(source).render(
        module=module,
        core=core,
        rows=count,
        sent=[beat for row in sent for beat in core.inputs.pack(row)],
        wanted=[beat for row in answers(core, codes, progress) for beat in core.outputs.pack(row)],
    )


def is_bench(path: Path) -> bool:
    """Whether a file is one that `bench` wrote, and so may be replaced."""
    with path.open("rb") as file:
        return b"written by bitneuron" in file.readline(1000)
