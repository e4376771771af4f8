"""Measuring a design, and working out its theory."""

from collections.abc import Sequence
from typing import Any

from numpy.typing import ArrayLike

from bitneuron.analyses.sweep import Points, Sweep, run_sweep
from bitneuron.analyses.transfer import Transfer, transfers
from bitneuron.api.designs import DesignLike, load_design, load_stream_design
from bitneuron.api.runners import open_runner
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.runners.runner import Table
from bitneuron.support.defaults import DEFAULT_RUNNER, DEFAULT_SEED, SWEEP_BITS
from bitneuron.support.files import PathLike
from bitneuron.support.progress import Progress, quiet


def sweep(
    design: DesignLike,
    /,
    *,
    bits: int = SWEEP_BITS,
    values: Points = None,
    seed: int = DEFAULT_SEED,
    seeds: int = 1,
    lengths: bool = False,
    on: str = DEFAULT_RUNNER,
    vcd: PathLike | None = None,
    progress: Progress = quiet,
    **parameters: Any,
) -> Sweep:
    """Measure a design's transfer curves on the runner `on`, with `bits` output bits a point.

    `seeds` pools that many seeds from `seed` on, and `lengths` also gives the error at each shorter
    power of two. Other keywords are the design's parameters. If the runner breaks off,
    `SweepFailed` carries the points that were measured.
    """
    found = load_stream_design(design, **parameters)
    with open_runner(found.rig(), on, vcd=vcd, title=found.full_title) as runner:
        return run_sweep(
            found,
            runner,
            bits=bits,
            seed=seed,
            seeds=seeds,
            lengths=lengths,
            values=values,
            progress=progress,
        )


def exact_transfer(
    design: DesignLike, *, bits: int, p: ArrayLike | None = None
) -> dict[str, Transfer]:
    """What theory gives for each of a design's curves, by name, with no simulation.

    The streams are `bits` independent bits. `p` is the inputs' probabilities, 128 by default.
    """
    return transfers(load_stream_design(design), bits, p)


def record(
    design: DesignLike,
    signals: str | Sequence[str],
    *,
    bits: int = SWEEP_BITS,
    seed: int = DEFAULT_SEED,
    every_clock: bool = False,
    **settings: ArrayLike,
) -> Table:
    """Each signal's value at each of the `bits` counted steps of one run, or on `every_clock`.

    A signal is named by its path, as in a waveform, and one bit of it by an index:
    `"block.i[2]"`. The keywords are the rig's other settings.
    """
    from bitneuron.analyses.recording import record_run

    rig = design if isinstance(design, Rig) else load_design(design).rig()
    names = [signals] if isinstance(signals, str) else signals
    return record_run(rig, names, settings, bits=bits, seed=seed, every_clock=every_clock)
