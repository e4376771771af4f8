"""Rows a second through the link, from the real driver and gateware with an FTDI chip's delay."""

import numpy as np
from amaranth import Module
from amaranth.lib.data import ArrayLayout
from amaranth.lib.wiring import Out

from bitneuron.boards.gateware.chip import Gateware
from bitneuron.boards.host.driver import BoardRunner
from bitneuron.boards.host.fingerprint import design_hash
from bitneuron.boards.host.timing import FTDI_DELAY
from bitneuron.boards.host.virtual import Rack, kernel_of
from bitneuron.boards.protocol import BYTE_SECONDS
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.papers.yoshioka.iris_models import iris_splits
from bitneuron.support.defaults import DEFAULT_SEED
from bitneuron.support.text import TextTable

CLOCK_MHZ = 24
CLOCKS_PER_BIT = 240
"""So that 100 bits of an `Image` take a millisecond."""


class Image(Rig):
    """A folded network as the link sees it: 784 loaded words, a long run, and ten scores."""

    def __init__(self, width: int) -> None:
        super().__init__(
            {"scores": Out(ArrayLayout(16, 10))},
            loaded={"pixels": ArrayLayout(width, 784)},
            clocks_per_bit=CLOCKS_PER_BIT,
        )

    def datapath(self, m: Module) -> None:
        pass


def row(name: str, rigs: list[Rig], bits: int, rows: int) -> list[str]:
    """The whole job's rate, with the greeting, beside the limits."""
    rig, copies = rigs[0], len(rigs)
    gateware = Gateware(rigs, name=name, design_hash=design_hash(rig), clock_mhz=CLOCK_MHZ)
    board = Rack(kernel_of(gateware), CLOCK_MHZ, delay=FTDI_DELAY).boards[0]
    runner, rng = BoardRunner(rig, board), np.random.default_rng(0)
    settings = {
        key: rng.integers(1 << port.element_width, size=(rows, *port.axes))
        for key, port in runner.settings.items()
    }
    runner.run(settings | {"bits": bits})
    assert runner.retries == 0
    ports, rate = runner.registers, rows / board.now()
    sent = max(ports.request_bytes, ports.reply_bytes)
    bare = max(ports.loaded_width + ports.held_width, ports.results_width) / 8
    line, bare_line = (copies / (size * BYTE_SECONDS) for size in (sent, bare))
    chip = copies * CLOCK_MHZ * 1e6 / rig.clocks(bits)
    figures = (f"{figure:,.0f}" for figure in (rows, chip, line, rate))
    return [name, *figures, *(f"{rate / min(chip, limit):.0%}" for limit in (line, bare_line))]


def main() -> None:
    iris = iris_splits(DEFAULT_SEED, 1)[0].network
    rows = [
        row("Iris, 1 copy", [iris.rig()], 256, 20_000),
        row("Iris, 2 copies", [iris.rig(), iris.rig()], 256, 20_000),
        row("784 x 5 bits, 1 ms", [Image(5)], 100, 500),
        row("784 x 5 bits, 1.7 ms", [Image(5)], 170, 500),
        row("784 x 8 bits, 2.5 ms", [Image(8)], 250, 300),
        row("784 x 5 bits, 2.5 ms", [Image(5)], 250, 300),
    ]
    headers = ["job", "rows", "chip", "line", "rows/s", "of the limit", "ports' bits alone"]
    print(TextTable(f"Through the link at {CLOCK_MHZ} MHz", headers, rows))


if __name__ == "__main__":
    main()
