"""Chooses a build's clock and its number of copies, by placing and routing some of them.

One copy is routed first. Its size bounds the number of copies, and its Fmax the clock. The next
try is the fewest copies that reach the board's rate at a clock safely under that Fmax. A try that
does not fit lowers the most copies, and one that misses timing the highest clock, so it ends.
"""

import json
from collections.abc import Callable
from dataclasses import astuple, dataclass
from functools import cache

from bitneuron.boards.board import Board
from bitneuron.boards.flow.toolchain import RoutingReport
from bitneuron.boards.protocol import MAX_COPIES, RegisterMap
from bitneuron.designs.design import Design, Estimate
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.support.cache import cached
from bitneuron.support.errors import BitneuronError, ParameterError, require_range

SMALL_RIG = 1000
"""A rig of more logic cells than this gets one copy, unless `copies` is given."""
MOST_COPIES = 16
_FULLEST_WITH_COPIES = 0.85
_MARGIN = 0.9
"""More copies or another placement may lower Fmax by this factor."""
_CLOSE_MARGIN = 0.96
"""The margin for a large design, when only its clock is changed."""
_HUGE_LUTS, _HUGE_CLOCK = 15_000, 0.4
"""Such a design takes many minutes to route, so it gets only this part of the top clock."""
_ESTIMATE_ERROR = 1.15
"""An estimate may be too high by this factor."""


@dataclass(frozen=True)
class BuildConfiguration:
    """`copies` of a rig at one clock."""

    copies: int
    clock_mhz: int

    def __str__(self) -> str:
        return f"{self.copies} {'copy' if self.copies == 1 else 'copies'} at {self.clock_mhz} MHz"


type Attempt = Callable[[BuildConfiguration], RoutingReport]


def whole_chip(board: Board, design: Design, rig: Rig, copies: int = 1) -> Estimate:
    """What `copies` of a design's `rig` take with the link. With no estimate, the link alone."""
    family, ports = board.family, RegisterMap(rig, copies)
    own = design.estimate(family) or Estimate(0, 0, rig.clocks(design.length))
    link = board.link_size(
        held=ports.held_width,
        loaded=ports.loaded_width,
        results=ports.results_width,
        image_columns=rig.image.columns if rig.image else 0,
    )
    lone_ffs = family.link_ffs + ports.held_width * family.lone_ffs_take_cells
    return Estimate(
        copies * own.luts + link.luts - lone_ffs,
        copies * own.ram_bits + link.ram_blocks * family.block_bits,
        own.clocks_per_row,
        copies * max(own.cells, own.luts) + link.luts,
        copies * own.spram_blocks,
        copies * own.dsp_blocks,
    )


def require_room(board: Board, design: Design, rig: Rig, copies: int) -> None:
    """Refuse a design that cannot fit, by its own estimate or by the size of its ports alone."""
    if board.capacity is None:
        return
    whole, capacity = whole_chip(board, design, rig, copies), board.capacity
    for what, needed, there in (
        ("logic cells", whole.cells, capacity.luts),
        ("bits of RAM", whole.ram_bits, capacity.ram_blocks * board.family.block_bits),
        ("SPRAM blocks", whole.spram_blocks, capacity.spram_blocks),
        ("DSP blocks", whole.dsp_blocks, capacity.dsp_blocks),
    ):
        if needed > _ESTIMATE_ERROR * there:
            about = "about" if design.estimate(board.family) else "over"
            raise BitneuronError(
                f"{design.full_title} does not fit {board.name}: "
                f"it would take {about} {needed:,} of its {there:,} {what}"
            )


class ConfigurationSearch:
    """Looks for the fewest copies, and then the slowest clock, that give the board's rate.

    A rig that cannot reach the rate gets as near as it safely can. `copies` and `clock_mhz`, if
    given, are not searched for. `luts` is an estimate of the design's size, if there is one.
    """

    def __init__(
        self,
        board: Board,
        clocks_per_bit: int,
        copies: int | None,
        clock_mhz: int | None,
        luts: int = 0,
    ) -> None:
        self.board, self.copies, self.clocks = board, copies, board.clocks_mhz
        self.needed_mhz = board.bits_per_second * clocks_per_bit / 1e6
        if copies is not None:
            require_range("copies", copies, 1, MAX_COPIES)
        if clock_mhz is not None:
            if clock_mhz not in self.clocks:
                raise ParameterError(
                    f"{board.name} cannot run at {clock_mhz} MHz: "
                    f"choose from {', '.join(map(str, self.clocks))}"
                )
            self.clocks = [clock_mhz]
        elif luts > _HUGE_LUTS:
            modest = [clock for clock in self.clocks if clock <= _HUGE_CLOCK * board.top_mhz]
            self.clocks = modest or self.clocks

    def run(self, attempt: Attempt, title: str) -> tuple[BuildConfiguration, RoutingReport]:
        """The chosen configuration, which is the last one attempted, and its report."""
        fewest = self.copies or 1
        config = self._at_rate(fewest, self.clocks) or BuildConfiguration(fewest, self.clocks[-1])
        report = attempt(config)
        most = self.copies or self._most_copies(report)
        clocks, fmax = self.clocks, 0.0
        misses = f"{title} misses timing on {self.board.name}"
        while True:
            fmax = report.fmax_mhz or fmax
            if report.fmax_mhz is None:
                most = config.copies - 1
                if most < fewest:
                    raise self._too_big(title, config, report)
            elif fmax < config.clock_mhz:
                clocks = [clock for clock in clocks if clock < config.clock_mhz]
                if not clocks:
                    raise BitneuronError(
                        f"{misses}: {config} is beyond the post-route Fmax of {fmax:.1f} MHz"
                    )
            elif self._reaches_rate(config) or config.copies == most:
                if not report.meets_hold:
                    raise BitneuronError(
                        f"{misses}: {config} violates a hold time in every placement that was tried"
                    )
                return config, report
            config = self._next(range(fewest, most + 1), clocks, fmax, small=report.small)
            report = attempt(config)

    def run_cached(
        self, attempt: Attempt, title: str, key: list[str | bytes]
    ) -> tuple[BuildConfiguration, RoutingReport]:
        """`run`, but a search that has been made before attempts only what it found.

        `key` is all that the reports depend on.
        """
        attempt = cache(attempt)

        def search() -> bytes:
            return json.dumps(astuple(self.run(attempt, title)[0])).encode()

        asked = repr((self.board.name, self.copies, self.clocks, self.needed_mhz, title))
        copies, clock_mhz = json.loads(cached("configuration", [asked, *key], search))
        return ConfigurationSearch(self.board, 1, copies, clock_mhz).run(attempt, title)

    def _next(
        self, counts: range, clocks: list[int], fmax: float, *, small: bool
    ) -> BuildConfiguration:
        margin = _MARGIN if small or len(counts) > 1 else _CLOSE_MARGIN
        safe = [clock for clock in clocks if clock <= margin * fmax] or clocks[:1]
        for copies in counts:
            if config := self._at_rate(copies, safe):
                return config
        # No safe clock reaches the rate. A small design can afford to try one that just may.
        hopeful = [clock for clock in clocks if small and _MARGIN * clock <= fmax]
        return self._at_rate(counts[-1], hopeful) or BuildConfiguration(counts[-1], safe[-1])

    def _reaches_rate(self, config: BuildConfiguration) -> bool:
        return config.copies * config.clock_mhz >= self.needed_mhz

    def _at_rate(self, copies: int, clocks: list[int]) -> BuildConfiguration | None:
        return next(
            filter(self._reaches_rate, (BuildConfiguration(copies, clock) for clock in clocks)),
            None,
        )

    def _most_copies(self, one: RoutingReport) -> int:
        """How many copies there may be, from the report with one."""
        used, total = one.usage[self.board.family.logic_resource]
        link = self.board.link_size(held=0, loaded=0, results=0).luts
        size = max(1, used - link)
        fitting = int((_FULLEST_WITH_COPIES * total - link) / size)
        return max(1, min(fitting, MOST_COPIES)) if size <= SMALL_RIG else 1

    def _too_big(
        self, title: str, config: BuildConfiguration, report: RoutingReport
    ) -> BitneuronError:
        logic = self.board.family.logic_resource
        overfull = [name for name, (used, total) in report.usage.items() if used > total]
        name = logic if logic in overfull or not overfull else overfull[0]
        used, total = report.usage[name]
        return BitneuronError(
            f"{title} does not fit {self.board.name}: {config} would take {used:,} of its "
            f"{total:,} {name} cells" + (", too many to place and route" if used <= total else "")
        )
