"""A self-checking Verilog test bench for a core."""

import re
from dataclasses import dataclass
from math import ceil

import numpy as np

from bitneuron.cores.core import Core
from bitneuron.cores.templates import render
from bitneuron.designs.design import on_ports
from bitneuron.sim.fast import FastRunner
from bitneuron.support.aliases import Integers
from bitneuron.support.progress import Progress, quiet

_MOST_ROWS = 24
_BUDGET_SECONDS = 20
"""A bench has as many rows as Icarus should run in this time, and at least one."""
_SECONDS_PER_SQUARE_BIT = 2.5e-9
"""Icarus passes on a whole vector for each bit of it that changes, so its time for a clock goes
with the sum of the squares of the wires' widths. Eight cores took from 11% to 80% of this."""
_LOADING_SHARE = 0.1
"""A clock that loads the image, while the rest is idle, takes at most this share of that time."""
_DECLARATION = re.compile(r"^ *(?:wire|reg) (?:\[(\d+):0\])?", re.MULTILINE)
_LONGEST_WATCH = 10_000
"""After its last answer, a bench looks out for one too many for at most this many clocks."""


def answers(core: Core, codes: Integers, progress: Progress = quiet) -> list[list[int]]:
    """The rows that `core` must give for rows of `codes`, from the design's rig without a core."""
    settings = on_ports(dict(zip(core.takes, codes.T, strict=True)))
    with FastRunner(core.design.rig()) as runner:
        results = runner.run({**settings, "bits": core.bits, "seed": core.seed}, progress)
    counts = np.column_stack([each.column(results) for each in core.gives]).tolist()
    flags = [[int(results[name][row]) for name in core.flags] for row in range(len(counts))]
    winners = [[row.index(max(row))] if core.labels else [] for row in counts]
    return [[*a, *b, *c] for a, b, c in zip(winners, counts, flags, strict=True)]


@dataclass(frozen=True)
class Bench:
    """A test of `core` with some `rows`, which takes about so many `clocks`.

    `seconds` is a generous estimate of its time under Icarus Verilog.
    """

    core: Core
    rows: int
    clocks: int
    seconds: float

    @classmethod
    def of(cls, core: Core, verilog: str) -> Bench:
        """The bench that suits a core whose text is `verilog`."""
        widths = [int(top or 0) + 1 for top in _DECLARATION.findall(verilog)]
        clock_seconds = _SECONDS_PER_SQUARE_BIT * sum(width**2 for width in widths)
        loading = 8 * len(core.image_file.data) if core.image_file else 0
        first_and_last_clocks = core.latency - core.interval + min(core.latency, _LONGEST_WATCH)
        fixed_seconds = (_LOADING_SHARE * loading + first_and_last_clocks) * clock_seconds
        # Gaps double the time of the beats that go in, and back-pressure stretches the others more.
        row = core.interval + core.inputs.beats + 8 * core.outputs.beats
        row_seconds = row * clock_seconds
        rows = min(max(int((_BUDGET_SECONDS - fixed_seconds) / row_seconds), 1), _MOST_ROWS)
        return cls(
            core,
            rows,
            loading + first_and_last_clocks + rows * row,
            fixed_seconds + rows * row_seconds,
        )

    @property
    def warning(self) -> str | None:
        """How long it needs, if that may be over a minute."""
        if self.seconds <= 60:
            return None
        return (
            f"The test bench runs for about {self.clocks:,} clocks, which may take Icarus "
            f"up to {ceil(self.seconds / 60):,} minutes. Verilator is far faster."
        )

    def text(self, module: str, progress: Progress = quiet) -> str:
        """The module `<module>_tb`. Its rows are random, and then the lowest and the highest."""
        core = self.core
        levels = np.array([each.levels for each in core.takes])
        codes = np.random.default_rng(core.seed).integers(levels, size=(self.rows, len(levels)))
        if self.rows > 2:
            codes[-2:] = 0 * levels, levels - 1
        sent = (codes - [each.offset for each in core.takes]).tolist()
        wanted = answers(core, codes, progress)
        return render(
            "bench.v",
            module=module,
            core=core,
            bench=self,
            watch=min(core.latency, _LONGEST_WATCH),
            image=np.frombuffer(core.image_file.data, "<u4") if core.image_file else [],
            sent=[beat for row in sent for beat in core.inputs.pack(row)],
            wanted=[beat for row in wanted for beat in core.outputs.pack(row)],
        )
