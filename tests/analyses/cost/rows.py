"""A made-up row, to vary."""

from bitneuron.analyses.cost.rows import PART_NAMES, Row

ROW = Row(
    **dict.fromkeys(("design", "title", "board"), "x"),
    **dict.fromkeys(("bits", "luts", "ffs", "ram_bits", "clocks", "latency", "clock_edges"), 1),
    **dict.fromkeys(("error", "accuracy", "fmax_mhz", "toggles"), 0.5),
    cells=1,
    cell_clocks=1,
    parameters={},
    parts={part: {"luts": 1, "ffs": 1, "ram_bits": 0} for part in PART_NAMES},
)
