"""Exporting a design as Verilog: its rig, or a core to build into other hardware."""

from typing import Any

from bitneuron.api.designs import DesignLike, load_design
from bitneuron.boards.host.fingerprint import image_file
from bitneuron.cores.core import Core
from bitneuron.hdl.export import module_name, to_verilog
from bitneuron.hdl.image_loader import WithLoader
from bitneuron.sim.runners.runner import point_seed
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.files import PathLike, require_writable, write_atomic
from bitneuron.support.progress import Progress, quiet

_TRIED_ROWS = 256


def export_verilog(design: DesignLike, path: PathLike, /, **parameters: Any) -> str:
    """Write a design's rig as one Verilog file, and return the name of its top module.

    A rig that has a memory image gets its loader's ports, and `NAME.image` goes beside `NAME.v`.
    """
    found = load_design(design, **parameters)
    rig, inputs = found.rig(), getattr(found, "files", ())
    require_writable(path, inputs=inputs)
    if rig.image and (file := image_file(rig)):
        from bitneuron.cores.export import CoreFiles, require_ours

        require_writable(path, beside := CoreFiles.at(path).image, inputs=inputs)
        require_ours(beside)
        write_atomic(path, to_verilog(WithLoader(rig, rig.image, file.design_hash), found.title))
        write_atomic(beside, file.data)
    else:
        write_atomic(path, to_verilog(rig, found.title))
    return module_name(found.title)


def core(
    design: DesignLike,
    /,
    *,
    bits: int | None = None,
    seed: int = DEFAULT_SEED,
    **parameters: Any,
) -> Core:
    """A design as an Amaranth component with a stream in and a stream out.

    Unless given, `bits` is the length that `run` would take on typical rows.
    A network gives the counts that `classify` does.
    """
    found = load_design(design, **parameters)
    if bits is None and found.takes and not found.is_calibrated:
        from bitneuron.analyses.run import sufficient_length, typical_rows

        bits = sufficient_length(found, typical_rows(found, _TRIED_ROWS, seed), seed=seed)
    bits = found.length if bits is None else bits
    return Core(found, bits=bits, seed=point_seed(seed, "network"))


def export_core(
    design: DesignLike, path: PathLike, /, *, progress: Progress = quiet, **options: Any
) -> str:
    """Write `core(design, **options)` as Verilog, and return the name of its top module.

    That follows the file's name. Beside `NAME.v` go the test bench `NAME_tb.v`, `NAME.h`,
    `NAME.json`, and `NAME.image` if the design has a memory image.
    """
    from bitneuron.cores.export import write_core

    return write_core(core(design, **options), path, progress).module
