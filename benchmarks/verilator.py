"""The peer: a rig's exported Verilog under Verilator, as a runner."""

import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

from bitneuron.hdl.rigs.rig import Rig
from bitneuron.hdl.verilog.export import to_verilog
from bitneuron.sim.fast.machine import cores
from bitneuron.sim.runners.ports import Port
from bitneuron.sim.runners.runner import Rows, Runner, Table
from bitneuron.support.progress import Progress

_FLAGS = (
    *("--cc", "--exe", "--build", "--prefix", "Vrig", "-Wno-fatal", "-Wno-lint", "-Wno-style"),
    *("-O3", "--x-assign", "fast", "--x-initial", "fast", "--noassert"),
    *("-CFLAGS", "-O3 -march=native", "-MAKEFLAGS", "OPT_FAST=-O3 OPT_GLOBAL=-O3"),
)


def _bytes(port: Port) -> int:
    return -(-port.width // 8)


class VerilatorRunner(Runner):
    """Builds on all cores, in `build_seconds`, and shares the rows among `processes`."""

    def __init__(self, rig: Rig, *, processes: int = 1) -> None:
        super().__init__(rig)
        self.processes = processes
        self._folder = tempfile.TemporaryDirectory(prefix="verilator-")
        folder = Path(self._folder.name)
        (folder / "rig.v").write_text(to_verilog(rig, "rig"))
        (folder / "ports.h").write_text(
            "".join(
                f"#define {macro}(X) {' '.join(f'X({n}, {_bytes(p)})' for n, p in ports.items())}\n"
                for macro, ports in (("SETTINGS", self.settings), ("RESULTS", self.results))
            )
        )
        harness = Path(__file__).with_name("harness.cpp").resolve()
        command = ["verilator", *_FLAGS, "-j", str(cores()), "--Mdir", ".", "rig.v", str(harness)]
        start = time.perf_counter()
        built = subprocess.run(command, cwd=folder, capture_output=True, text=True)
        self.build_seconds = time.perf_counter() - start
        if built.returncode:
            raise RuntimeError(f"Verilator failed:\n{built.stderr}")
        self._program = folder / "Vrig"

    def _measure(self, settings: Table, progress: Progress) -> Iterator[tuple[Rows, Table]]:
        packed = np.hstack(
            [
                np.packbits(port.to_bits(settings[name]).T, axis=1, bitorder="little")
                for name, port in self.settings.items()
            ]
        )
        rows = np.arange(len(packed))
        shares = [rows[k :: self.processes] for k in range(min(self.processes, len(rows)))]
        with ThreadPoolExecutor(self.processes) as pool:
            yield from zip(shares, pool.map(self._run, (packed[s] for s in shares)), strict=True)

    def _run(self, packed: np.ndarray) -> Table:
        ran = subprocess.run(self._program, input=packed.tobytes(), capture_output=True, check=True)
        output = np.frombuffer(ran.stdout, np.uint8).reshape(len(packed), -1)
        edges = np.cumsum([_bytes(port) for port in self.results.values()])
        return {
            name: port.from_bits(np.unpackbits(part, axis=1, count=port.width, bitorder="little").T)
            for (name, port), part in zip(
                self.results.items(), np.hsplit(output, edges), strict=False
            )
        }

    def close(self) -> None:
        self._folder.cleanup()
