"""Driving a design clock by clock."""

from typing import Any

from bitneuron.analyses.replay import replay_fast, replay_on_amaranth
from bitneuron.api.designs import DesignLike, load_design
from bitneuron.designs.plain import PlainPorts
from bitneuron.sim.runners.ports import Values
from bitneuron.support.errors import BitneuronError, require_choice
from bitneuron.support.files import PathLike
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.tables import Data, DataSource, Reading


def replay(
    design: DesignLike,
    data: Data | None = None,
    /,
    *,
    clocks: int | None = None,
    on: str | None = None,
    vcd: PathLike | None = None,
    progress: Progress = quiet,
    **keywords: Any,
) -> dict[str, Values]:
    """Each output port's whole number on each clock, in the narrowest type that holds it.

    `data` has a column for each input port, and a row for each clock after the reset. Outputs are
    read before each edge. `clocks` stops early or, without data, runs the design with its inputs
    idle. `on` is `"fast"`, or `"amaranth"`, which is the default if `vcd` asks for waveforms. Other
    keywords are the design's parameters, or say how to read `data`: `ignore`, `header`, `decimal`.
    """
    on = on or ("fast" if vcd is None else "amaranth")
    require_choice("runner for replay", on, ("fast", "amaranth"))
    if on == "fast" and vcd is not None:
        raise BitneuronError("only the amaranth runner writes waveforms, not fast")
    reading = {name: keywords.pop(name) for name in Reading.__annotations__ if name in keywords}
    ports = PlainPorts(load_design(design, **keywords))
    stimulus = ports.stimulus(None if data is None else DataSource(data, **reading), clocks)
    if on == "fast":
        return replay_fast(ports, stimulus, progress)
    return replay_on_amaranth(ports, stimulus, vcd, progress)
