"""The linear neuron as a re-randomiser, which the 1995 paper suggests but does not measure."""

import numpy as np

from bitneuron.analyses.correlation import autocorrelation, scc
from bitneuron.analyses.recording import record_run
from bitneuron.designs.rerandomiser import Rerandomiser
from bitneuron.papers.report.content import Finding, Section
from bitneuron.papers.report.pictures import drawn
from bitneuron.sim.plot import styled
from bitneuron.support.text import TextTable

RECORDED_BITS = 100_000
VALUE = 48
LAGS = range(1, 81)
KEPT = 0.02
"""How far the value may move: over 4 spreads of the mean of so correlated a stream."""


def section(seed: int) -> Section:
    """Record the stream on both sides of the neuron."""
    design = Rerandomiser()
    settings = {"value": VALUE, "hold": design.hold}
    streams = record_run(design.rig(), ["before", "after"], settings, bits=RECORDED_BITS, seed=seed)
    rows, worst = [], {}
    with styled(9.0, 3.2) as figure:
        own, cross = figure.subplots(1, 2, sharey=True)
        for name, stream in streams.items():
            alike = [autocorrelation(stream, lag) for lag in LAGS]
            shared = [scc(streams["before"], stream, lag) for lag in (0, *LAGS)]
            own.plot(LAGS, alike, ".-", label=name)
            cross.plot((0, *LAGS), shared, ".-", label=name)
            worst[name] = max(np.abs(alike))
            figures = stream.mean(), alike[0], shared[0], max(shared)
            rows.append([name, *(f"{number:.3f}" for number in figures)])
        own.set(title="autocorrelation", xlabel="lag (bits)")
        cross.set(title="SCC with the input stream", xlabel="lag (bits)")
        own.legend()
        picture = drawn("The stream before and after the neuron.", figure)
    moved = abs(streams["after"].mean() - streams["before"].mean())
    left = worst["after"] / worst["before"]
    return Section(
        "Re-randomising a stream with the linear neuron",
        [
            f"The input has the value {VALUE}/128 but repeats its last bit {design.hold} times "
            f"in 128. A linear neuron reads {design.inputs} of its past bits, {design.spacing} "
            f"apart. The value moves by {moved:.3f}. The largest autocorrelation at any lag up to "
            f"{LAGS[-1]} goes from {worst['before']:.3f} to {worst['after']:.3f}.",
            picture,
            TextTable(
                f"Correlation before and after, on {RECORDED_BITS:,} bits",
                ["stream", "value", "autocorrelation, lag 1", "SCC with input", "SCC, worst lag"],
                rows,
            ),
        ],
        findings=[
            Finding(
                "1995: a linear neuron re-randomises a stream",
                f"autocorrelation halves, and the value moves under {KEPT}",
                f"it falls to {left:.0%}, and the value moves {moved:.3f}",
                bool(left <= 0.5 and moved <= KEPT),
            )
        ],
    )
