"""The files that a core is shipped as."""

from dataclasses import dataclass
from pathlib import Path

from bitneuron.cores.bench import Bench
from bitneuron.cores.core import AxiCore, Core
from bitneuron.cores.description import FORMAT, Description, describe
from bitneuron.cores.header import header
from bitneuron.cores.templates import render
from bitneuron.hdl.export import module_name, to_verilog
from bitneuron.hdl.image_loader import MAGIC, SUFFIX
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike, require_writable, write_atomic
from bitneuron.support.progress import Progress

_SIGNATURES = b"written by bitneuron", f'"format": "{FORMAT}"'.encode(), MAGIC
"""Each file that is written beside a core has one of these near its start."""


@dataclass(frozen=True)
class CoreFiles:
    """Where a core's `verilog` goes, and the files beside it. Only some cores have an `image`."""

    verilog: Path
    bench: Path
    c_header: Path
    json: Path
    image: Path

    @classmethod
    def at(cls, path: PathLike) -> CoreFiles:
        """For `NAME.v`, they are `NAME_tb.v`, `NAME.h`, `NAME.json` and `NAME.image`."""
        verilog = Path(path)
        endings = f"_tb{verilog.suffix}", ".h", ".json", SUFFIX
        return cls(verilog, *(verilog.parent / f"{verilog.stem}{ending}" for ending in endings))


@dataclass(frozen=True)
class ExportedCore:
    """The top `module`, the `paths` of the other files, and how long the `bench` runs."""

    module: str
    paths: list[Path]
    bench: Bench


def require_ours(*paths: Path) -> None:
    """Refuse to replace a file that the user did not name, unless it was written here."""
    for path in filter(Path.exists, paths):
        with path.open("rb") as file:
            start = file.read(200)
        if not any(signature in start for signature in _SIGNATURES):
            raise BitneuronError(
                f"cannot write {path}: it is a file that bitneuron did not write for a core, "
                "so move it or choose another name"
            )


def write_core(core: Core, path: PathLike, progress: Progress) -> ExportedCore:
    """Write `core` as Verilog at `path`, and its other files beside that."""
    files = CoreFiles.at(path)
    beside = [files.bench, files.c_header, files.json, *[files.image] * bool(core.image_file)]
    require_writable(path, *beside, inputs=getattr(core.design, "files", ()))
    require_ours(*beside)

    progress("writing Verilog", 0)
    name = files.verilog.stem
    verilog = to_verilog(AxiCore(core), name)
    description = describe(core, module_name(name), files.image.name)
    bench = Bench.of(core, verilog)
    contents: dict[Path, str | bytes] = {
        files.verilog: header(description) + verilog,
        files.bench: bench.text(description.module, progress),
        files.c_header: _c_header(description),
        files.json: description.as_json(),
    }
    if core.image_file:
        contents[files.image] = core.image_file.data
    for each, data in contents.items():
        write_atomic(each, data)
    return ExportedCore(description.module, beside, bench)


def _c_header(core: Description) -> str:
    scalings = [(x.low, x.high, x.full, x.top, x.offset) for x in core.inputs]
    # The pixels of a picture share one scaling, and need no table in a small processor's memory.
    return render("core.h", core=core, scalings=scalings if len({*scalings}) > 1 else scalings[:1])
