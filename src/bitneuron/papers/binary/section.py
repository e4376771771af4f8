"""The report's last section: whether streams are worth it, against fixed point."""

from collections.abc import Callable, Mapping, Sequence

import msgspec
import numpy as np

from bitneuron.analyses.faults.report import Harm
from bitneuron.papers.binary.contests import INPUT_WIDTH, LADDER, MARGIN, RATES, Side
from bitneuron.papers.report.content import Picture, Section
from bitneuron.papers.report.pictures import drawn
from bitneuron.sim.plot import log_scales, styled
from bitneuron.support.text import TextTable, percent, significant

Contest = tuple[Side, Side]
"""Streams, and their fixed-point baseline."""

MEASURES: Mapping[str, Callable[[Side], float]] = {
    "logic cells": lambda x: x.row.cells,
    "LUTs of the core alone": lambda x: x.row.parts["core"]["luts"],
    "clocks": lambda x: x.row.clocks,
    "cells times clocks": lambda x: x.row.cell_clocks,
    "toggles": lambda x: x.row.toggles,
    "harm from upsets": lambda x: _harm(x, (x.whole or x.core)[0]),
    "harm from upsets of the core alone": lambda x: _harm(x, x.core[0]),
}
"""What a side takes of something. Less is better."""


def _harm(side: Side, harm: Harm) -> float:
    return harm.error if side.float_error is None else harm.changed


def _struck(streams: Side, baseline: Side) -> dict[str, list[Harm]]:
    return {
        "streams, core alone": streams.core,
        "streams, all": streams.whole,
        "binary": baseline.core,
    }


def _pairs(measure: str, found: Sequence[Contest]) -> dict[str, tuple[float, float]]:
    return {a.row.design: (MEASURES[measure](a), MEASURES[measure](b)) for a, b in found}


def outcome(measure: str, found: Sequence[Contest]) -> str:
    """A sentence on who wins where, and by what factor."""
    pairs = _pairs(measure, found)
    wins = {
        "binary wins": {name: (a, b) for name, (a, b) in pairs.items() if b < a},
        "streams win": {name: (b, a) for name, (a, b) in pairs.items() if a < b},
    }
    clauses = [
        f"{side} on "
        + ", ".join(
            f"{x} ({significant(a / b, 2)} times)" if b else x for x, (a, b) in some.items()
        )
        for side, some in wins.items()
        if some
    ]
    return f"In {measure}, {'; '.join(clauses) or 'neither wins'}."


def _costs(found: Sequence[Contest]) -> TextTable:
    rows = [
        [
            streams.row.design,
            f"streams of {row.bits}" if row.bits else f"binary, {row.parameters['width']} bits",
            significant(row.error),
            *(
                f"{x:,}"
                for x in (row.cells, row.luts, row.parts["core"]["luts"], row.ffs, row.clocks)
            ),
            f"{row.cell_clocks:,}",
            significant(row.toggles),
            f"{row.clock_edges:,}",
        ]
        for streams, baseline in found
        for row in (streams.row, baseline.row)
    ]
    headers = ["error", "cells", "LUTs", "core LUTs", "flip-flops", "clocks"]
    caption = (
        "The cost of one result on an iCE40. The error is root-mean-square, or for the network "
        "the share of test images that it gets wrong"
    )
    return TextTable(
        caption,
        ["design", "as", *headers, "cells x clocks", "toggles", "clock edges"],
        rows,
        labels=2,
    )


def _upsets(found: Sequence[Contest]) -> TextTable:
    rows = []
    for streams, baseline in found:
        for label, (harm, *_) in _struck(streams, baseline).items():
            numbers = significant(_harm(streams, harm)), f"{harm.hangs:,}", f"{harm.runs:,}"
            rows.append([streams.row.design, label, *numbers])
    caption = (
        f"Every flip-flop flips at random, once in {1 / RATES[0]:,.0f} clocks. The harm is the "
        "root-mean-square change of the result, or for the network the share of classes that change"
    )
    return TextTable(caption, ["design", "struck", "harm", "hangs", "runs"], rows, labels=2)


def _picture(found: Sequence[Contest]) -> Picture:
    with styled(11.0, 3.2) as figure:
        row = figure.subplots(1, len(found), squeeze=False)[0]
        for axes, (streams, baseline) in zip(row, found, strict=True):
            for label, struck in _struck(streams, baseline).items():
                harms = [_harm(streams, harm) or np.nan for harm in struck]
                axes.plot(1000 * np.array(RATES), harms, ".-", label=label)
            axes.set(title=streams.row.design, xlabel="flips in 1,000 clocks")
            log_scales(axes)
        row[0].set_ylabel("harm")
        figure.legend(*row[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
        return drawn("The harm at each rate of upsets, which is for each flip-flop.", figure)


def written(found: Sequence[Contest]) -> Section:
    """The section, from the network's contest and then the circuits'."""
    (streams, baseline), whole = found[0], [name for name in MEASURES if "alone" not in name]
    pairs = [pair for name in whole for pair in _pairs(name, found).values()]
    errors = streams.float_error, streams.row.error, baseline.row.error
    right = [percent(1 - (error or 0)) for error in errors]
    return Section(
        "Beside binary",
        [
            "A network for handwritten digits and three example circuits, each beside the same "
            "formula in fixed point, at the narrowest width that is as accurate. The circuits' "
            f"streams are made from inputs of {INPUT_WIDTH} bits. Of {len(pairs)} comparisons, in "
            f"{', '.join(whole[:-1])} and {whole[-1]}, binary wins "
            f"{sum(b < a for a, b in pairs)} and streams win {sum(a < b for a, b in pairs)}.",
            _costs(found),
            f"The network's streams are lengthened, up to {LADDER[-1]:,} bits, and its baseline's "
            f"words are widened, until each is within {100 * MARGIN:g} points of the float model "
            "on the test images. That gets "
            f"{right[0]} of them right, streams {right[1]} and binary {right[2]}.",
            f"{outcome('logic cells', found)} The core is what is left without the generators and "
            "counters, which is the cost where data comes and goes as streams. "
            + outcome("LUTs of the core alone", found),
            f"{outcome('clocks', found)} {outcome('cells times clocks', found)} Nothing is routed "
            "here, so time is in clocks, and a baseline with few registers needs a slower one. "
            "The network's baseline shares no adders between neurons and "
            "is not tuned on the data, so a compiler of binary networks can make a smaller one.",
            f"{outcome('toggles', found)} Toggles are those of every net of the netlist, sampled "
            "once a clock. They stand in for energy, and are not joules.",
            _upsets(found),
            _picture(found),
            "The rate is for each flip-flop and clock, since a stream is exposed for all its "
            "length. Its generators and counters hold binary numbers, and runs in which they hang "
            f"count towards no harm. {outcome('harm from upsets', found)} "
            + outcome("harm from upsets of the core alone", found),
        ],
    )


def section(measured: Sequence[tuple[bytes, bytes]]) -> Section:
    """The same, from what `side` gives."""
    decode = msgspec.json.Decoder(Side).decode
    return written([(decode(streams), decode(baseline)) for streams, baseline in measured])
