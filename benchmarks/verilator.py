"""The peer: a rig's exported Verilog under Verilator, as a runner."""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from bitneuron.hdl.export import to_verilog
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.fast.machine import cores
from bitneuron.sim.runners.ports import Port
from bitneuron.sim.runners.runner import RowNumbers, Runner, Table
from bitneuron.support.cache import cached
from bitneuron.support.progress import Progress

OLDEST = 5.048
_HARNESS = Path(__file__).with_name("harness.cpp").resolve()
_FLAGS = (
    *("--cc", "--exe", "--build", "--prefix", "Vrig", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
    *("--top-module", "bitneuron_rig"),
    *("-O3", "--x-assign", "fast", "--x-initial", "fast", "--noassert"),
    *("-CFLAGS", "-O3 -march=native", "-MAKEFLAGS", "OPT_FAST=-O3 OPT_GLOBAL=-O3"),
)


def _bytes(port: Port) -> int:
    return -(-port.width // 8)


@cache
def version() -> str:
    """The version of the Verilator on the PATH. Exits unless it is recent."""
    found = shutil.which("verilator") and subprocess.check_output(["verilator", "-V"], text=True)
    number = re.search(r"Verilator (\d+\.\d+)", found or "")
    if not number or float(number[1]) < OLDEST:
        sys.exit(
            f"The benchmark needs Verilator {OLDEST} or later on the PATH. conda-forge has it: "
            "conda install -c conda-forge verilator"
        )
    return number[1]


@cache
def _workshop() -> tempfile.TemporaryDirectory:
    return tempfile.TemporaryDirectory(prefix="verilator-")


def _build(files: dict[str, str]) -> bytes:
    """The program. All builds share a folder, where Verilator's own library is compiled once."""
    folder = Path(_workshop().name)
    for path in [*folder.glob("Vrig*"), *folder.glob("harness.*")]:
        path.unlink()
    for name, text in files.items():
        (folder / name).write_text(text)
    keep = "-MAKEFLAGS", "--assume-old=Vrig.mk"
    command = ["verilator", *_FLAGS, *keep, "-j", str(cores()), "--Mdir", ".", "rig.v", _HARNESS]
    built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    if built.returncode:
        raise RuntimeError(f"Verilator failed:\n{built.stderr}")
    return (folder / "Vrig").read_bytes()


class VerilatorRunner(Runner):
    """Runs the rows one after another, in one process. Builds are cached.

    `verilog` replaces the rig's own: it must have a module `bitneuron_rig` with the same ports.
    """

    def __init__(self, rig: Rig, verilog: str | None = None) -> None:
        super().__init__(rig)
        self._loaded = {name: self.settings[name] for name in rig.loaded}
        self._held = {name: port for name, port in self.settings.items() if name not in rig.loaded}
        macros = {
            "LOADED": [f"X({n}, {p.length})" for n, p in self._loaded.items()],
            "SETTINGS": [f"X({n}, {_bytes(p)})" for n, p in self._held.items()],
            "RESULTS": [f"X({n}, {_bytes(p)})" for n, p in self.results.items()],
        }
        files = {
            "rig.v": verilog or to_verilog(rig, "rig"),
            "ports.h": "".join(f"#define {k}(X) {' '.join(uses)}\n" for k, uses in macros.items()),
        }
        key = [version(), *_FLAGS, _HARNESS.read_bytes(), *files.values()]
        self._folder = tempfile.TemporaryDirectory(prefix="verilator-")
        self._program = Path(self._folder.name) / "rig"
        self._program.write_bytes(cached("verilator", key, lambda: _build(files)))
        self._program.chmod(0o700)

    def _measure(self, settings: Table, progress: Progress) -> Iterator[tuple[RowNumbers, Table]]:
        columns = [
            np.packbits(port.to_bits(settings[name]).T, axis=1, bitorder="little")
            for name, port in self._held.items()
        ]
        columns += [np.array(settings[n], "<i8", order="C").view(np.uint8) for n in self._loaded]
        packed = np.hstack(columns)
        ran = subprocess.run(self._program, input=packed.tobytes(), capture_output=True, check=True)
        yield (
            np.arange(len(packed)),
            self._unpacked(np.frombuffer(ran.stdout, np.uint8), len(packed)),
        )

    def _unpacked(self, output: np.ndarray, rows: int) -> Table:
        output = output.reshape(rows, -1)
        edges = np.cumsum([_bytes(port) for port in self.results.values()])
        return {
            name: port.from_bits(np.unpackbits(part, axis=1, count=port.width, bitorder="little").T)
            for (name, port), part in zip(
                self.results.items(), np.hsplit(output, edges), strict=False
            )
        }

    def close(self) -> None:
        self._folder.cleanup()
