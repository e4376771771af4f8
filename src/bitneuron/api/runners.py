"""Runners by name. A runner's modules are imported only when it is chosen."""

from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.runners.runner import Runner
from bitneuron.support.defaults import DEFAULT_RUNNER
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike


def open_runner(
    rig: Rig, on: str = DEFAULT_RUNNER, *, vcd: PathLike | None = None, title: str | None = None
) -> Runner:
    """A runner for `rig`: `"fast"`, `"amaranth"`, `"virtual"`, `"board"` or a serial port's name.

    Only `"amaranth"` can write waveforms to `vcd`. `title` names the rig if a board holds another.
    """
    if on == "amaranth":
        from bitneuron.sim.runners.reference import AmaranthRunner

        return AmaranthRunner(rig, vcd=vcd)
    if vcd is not None:
        raise BitneuronError(f"only the amaranth runner writes waveforms, not {on}")
    if on == "fast":
        from bitneuron.sim.fast.runner import fast_runner

        return fast_runner(rig)
    if on == "virtual":
        from bitneuron.boards.host.virtual import VirtualRunner

        return VirtualRunner(rig)
    from bitneuron.boards.host.driver import BoardRunner
    from bitneuron.boards.host.serial_line import SerialLine
    from bitneuron.boards.host.usb import find_port

    return BoardRunner(rig, SerialLine(find_port() if on == "board" else on), title)
