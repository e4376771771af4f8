"""Exporting a design as Verilog: its rig, or a core to build into other hardware."""

from pathlib import Path
from typing import Any

from bitneuron.api.designs import DesignLike, load_design
from bitneuron.cores.core import AxiCore, Core
from bitneuron.hdl.export import module_name, to_verilog
from bitneuron.sim.runners.runner import point_seed
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike, require_writable, write_atomic
from bitneuron.support.progress import Progress, quiet

_TRIED_ROWS = 256


def export_verilog(design: DesignLike, path: PathLike, /, **parameters: Any) -> str:
    """Write a design's rig as one Verilog file, and return the name of its top module."""
    found = load_design(design, **parameters)
    require_writable(path, inputs=getattr(found, "files", ()))
    write_atomic(path, to_verilog(found.rig(), found.title))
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
    """Write `core(design, **options)` as Verilog, and its test bench at `bench_path(path)`.

    Returns the name of the top module, which follows the file's.
    """
    from bitneuron.cores.bench import bench, is_bench
    from bitneuron.cores.header import header

    made, name = core(design, **options), Path(path).stem
    require_writable(path, beside := bench_path(path), inputs=getattr(made.design, "files", ()))
    if beside.exists() and not is_bench(beside):
        raise BitneuronError(f"cannot write {beside}: it is a file that bitneuron did not write")
    module = module_name(name)
    checks = bench(made, module, progress)
    progress("writing Verilog", 0)
    write_atomic(path, header(made, module) + to_verilog(AxiCore(made), name))
    write_atomic(beside, checks)
    return module


def bench_path(path: PathLike) -> Path:
    """`NAME_tb.v`, beside `NAME.v`."""
    return Path(path).parent / f"{Path(path).stem}_tb{Path(path).suffix}"
