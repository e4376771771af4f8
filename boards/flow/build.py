"""From a design to a bitstream."""

import hashlib
import re
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from bitneuron.boards.board import Board
from bitneuron.boards.flow import toolchain
from bitneuron.boards.flow.configuration import (
    BuildConfiguration,
    ConfigurationSearch,
    require_room,
    whole_chip,
)
from bitneuron.boards.gateware.chip import Gateware
from bitneuron.boards.host.fingerprint import design_hash, image_file
from bitneuron.boards.host.timing import pace
from bitneuron.boards.protocol import Identity, RegisterMap
from bitneuron.designs.design import Design
from bitneuron.hdl.image_loader import SUFFIX
from bitneuron.support.cache import source_digest
from bitneuron.support.files import PathLike, make_folder, require_writable, write_atomic
from bitneuron.support.progress import Progress


@dataclass(frozen=True)
class Build:
    """A bitstream that met timing. It is in `folder`, with the tools' netlists and logs.

    No other build writes there. `latest` is a copy, which the design's next build replaces.
    `cells` of the chip's `capacity` logic cells are used, and `fmax_mhz` is after routing.
    `rows_per_second` is what the rigs can do with streams of `bits`, and `link_rows_per_second`
    what a host gets of it. `image` is the design's memory image, if it has one. The driver loads
    that by itself, so the file is for other hosts.
    """

    board: Board
    identity: Identity
    bitstream: Path
    latest: Path
    folder: Path
    luts: int
    ffs: int
    ram_bits: int
    spram_blocks: int
    dsp_blocks: int
    cells: int
    capacity: int
    fmax_mhz: float
    bits_per_second: int
    rows_per_second: float
    link_rows_per_second: float
    bits: int
    image: Path | None = None

    @property
    def configuration(self) -> BuildConfiguration:
        """The number of copies, and the clock."""
        return BuildConfiguration(self.identity.copies, self.identity.clock_mhz)

    def as_json(self) -> dict[str, Any]:
        """The build in plain types, as `bitneuron build --json` prints it."""
        sizes = ("luts", "ffs", "ram_bits", "spram_blocks", "dsp_blocks", "cells", "capacity")
        rates = ("fmax_mhz", "bits_per_second", "rows_per_second", "link_rows_per_second", "bits")
        return {
            "design": self.identity.name,
            "design_hash": self.identity.design_hash.hex(),
            "board": self.board.name,
            "bitstream": str(self.bitstream),
            "latest": str(self.latest),
            "image": str(self.image) if self.image else None,
            "copies": self.identity.copies,
            "clock_mhz": self.identity.clock_mhz,
            **{name: getattr(self, name) for name in (*sizes, *rates)},
        }

    def __str__(self) -> str:
        return (
            f"{self.identity.name} on {self.board.name}: {self.configuration}, "
            f"{self.bits_per_second / 1e6:,.4g} million output bits a second\n"
            f"{self.rows_per_second:,.0f} rows a second on the chip at {self.bits:,} bits, "
            f"and {self.link_rows_per_second:,.0f} through the link\n"
            f"{self.luts:,} LUTs and {self.ffs:,} flip-flops, in {self.cells / self.capacity:.0%} "
            f"of the logic cells; post-route Fmax {self.fmax_mhz:.1f} MHz\n"
            f"Wrote {self.bitstream}, and a copy as {self.latest}"
            + (f"\nIts memory image, {self.image}, is loaded when it is run" if self.image else "")
        )


def build_bitstream(
    design: Design,
    board: Board,
    *,
    copies: int | None,
    clock_mhz: int | None,
    out: PathLike,
    progress: Progress,
) -> Build:
    """Make a design's bitstream in the folder `out`. `copies` and `clock_mhz` may be None."""
    rig, name = design.rig(), design.full_title
    if rig.loaded and copies is None:
        copies = 1  # The serial line limits its rate, so more copies would only use up RAM.
    luts = whole_chip(board, design, rig).luts
    search = ConfigurationSearch(board, rig.clocks_per_bit, copies, clock_mhz, luts)
    require_room(board, design, rig, copies or 1)
    toolchain.require_tools(board)
    stem = re.sub(r"[^A-Za-z0-9_]+", "-", f"{design.title[:64]} {board.name}").lstrip("-")
    builds = make_folder(Path(out) / stem)
    latest = builds.with_name(stem + board.family.suffix)
    require_writable(latest)
    # A build that fails leaves this folder, so that its logs can be read.
    work = builds / Path(tempfile.mkdtemp(prefix="unfinished-", dir=builds)).name
    fingerprint, bits = design_hash(rig), min(design.length, rig.max_bits)

    def attempt(config: BuildConfiguration) -> toolchain.RoutingReport:
        ports = RegisterMap(rig, config.copies)
        gateware = Gateware(
            [design.rig() for _ in range(config.copies)],
            name=name,
            design_hash=fingerprint,
            clock_mhz=config.clock_mhz,
            block_ram=board.queue_in_block_ram(held=ports.held_width, loaded=ports.loaded_width),
        )
        return toolchain.route_chip(
            board, gateware, work, lambda stage, done: progress(f"{config}: {stage}", done)
        )

    key: list[str | bytes] = [fingerprint, toolchain.versions(board)]
    key.append(source_digest(Path(__file__).parents[1]))
    config, report = search.run_cached(attempt, name, key)
    assert report.fmax_mhz is not None
    packed = toolchain.pack(board, work)
    folder = make_folder(builds / hashlib.sha256(packed).hexdigest()[:10])
    for path in list(work.iterdir()):
        path.replace(folder / path.name)
    work.rmdir()
    for path in (folder / latest.name, latest):
        write_atomic(path, packed)
    image = None
    if file := image_file(rig):
        write_atomic(image := latest.with_suffix(SUFFIX), file.data)
    cells, capacity = report.usage[board.family.logic_resource]
    clocks_per_second = config.copies * config.clock_mhz * 1_000_000
    link = pace(rig, RegisterMap(rig, config.copies), config.clock_mhz, bits)
    return Build(
        board=board,
        identity=Identity(name, fingerprint, config.copies, config.clock_mhz),
        bitstream=folder / latest.name,
        latest=latest,
        folder=folder,
        luts=report.luts,
        ffs=report.ffs,
        ram_bits=report.ram_bits,
        spram_blocks=report.spram_blocks,
        dsp_blocks=report.dsp_blocks,
        cells=cells,
        capacity=capacity,
        fmax_mhz=report.fmax_mhz,
        bits_per_second=clocks_per_second // rig.clocks_per_bit,
        rows_per_second=clocks_per_second / rig.clocks(bits),
        link_rows_per_second=config.copies / link.period,
        bits=bits,
        image=image,
    )
