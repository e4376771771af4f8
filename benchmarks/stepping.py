"""What streamed pins and faults cost, on one core."""

import zlib

import numpy as np

from benchmarks.timing import cpu_timed
from bitneuron.api.networks import compile_network
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.fast.runner import start_run
from bitneuron.support.text import TextTable
from tests.networks import trained
from tests.sim.fast.ordinary import crc32

LANES, CLOCKS, PAIRS = 512, 1 << 16, 100


def pins() -> TextTable:
    """Ethernet's CRC, with a byte in and 32 bits out on every clock."""
    data, rows = np.random.default_rng(0).integers(0, 256, (CLOCKS, LANES), np.uint8), []
    cases = {
        "held": (None, (), CLOCKS),
        "streamed, from uint8": (data, (), CLOCKS),
        "streamed and recorded, 1,024 clocks a call": (data, ("crc",), 1024),
        "streamed and recorded, in one call": (data, ("crc",), CLOCKS),
        "the same, from int64": (data.astype(np.int64), ("crc",), CLOCKS),
    }
    for name, (values, recorded, span) in cases.items():
        kernel = Kernel(crc32(), recorded=recorded)

        def run(
            kernel: Kernel = kernel, values: np.ndarray | None = values, span: int = span
        ) -> int:
            machine = Machine(kernel, LANES, threads=1)
            machine.set("valid", 1)
            for start in range(0, CLOCKS, span):
                machine.step(span, {} if values is None else {"data": values[start : start + span]})
            return machine.get("crc")[-1]

        seconds, crc = cpu_timed(run, runs=5)
        np.testing.assert_equal(crc, zlib.crc32(bytes(CLOCKS if values is None else data[:, -1])))
        rows.append([name, f"{LANES * CLOCKS / seconds / 1e6:,.0f}"])
    return TextTable(f"CRC-32 in {LANES} lanes", ["pins", "million lane-clocks a second"], rows)


def campaign() -> TextTable:
    """Every flip-flop of the digits network, each lane with its own fault, moment and row."""
    model, rng = trained.digits(0), np.random.default_rng(0)
    network = compile_network(model.onnx(), model.train, architecture="rate").network
    rig = network.rig()
    kernel, clocks, table = Kernel(rig), rig.clocks(network.bits) - 1, network.encode(model.test)
    columns = rng.permutation(np.repeat(kernel.state.columns("*"), PAIRS))

    def run(flipping: bool) -> None:
        for start in range(0, len(columns), size := kernel.lanes_at_once(1)):
            struck = columns[start : start + size]
            machine, lanes = Machine(kernel, len(struck), threads=1), np.arange(len(struck))
            settings = {name: codes[lanes % len(codes)] for name, codes in table.items()}
            start_run(machine, rig, settings | {"bits": network.bits})
            if flipping:
                machine.flip(struck, lanes, rng.integers(0, clocks, len(lanes)))
            machine.step(clocks)
            machine.get("counts")

    clean, faulty = (cpu_timed(lambda f=f: run(f), runs=2)[0] for f in (False, True))
    caption = f"Digits: {len(columns) // PAIRS:,} flip-flops, {PAIRS} runs each"
    rows = [["none", f"{clean:.2f}"], ["one in each run", f"{faulty:.2f}"]]
    return TextTable(caption, ["faults", "CPU seconds"], rows)


if __name__ == "__main__":
    print(pins(), campaign(), sep="\n\n")
