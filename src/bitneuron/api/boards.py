"""Building a design for a board, and loading it."""

from typing import Any

from bitneuron.api.designs import DesignLike, load_design
from bitneuron.boards.board import Board, find_board
from bitneuron.boards.flow.build import Build, build_bitstream
from bitneuron.boards.flow.flash import Programmer
from bitneuron.support.defaults import DEFAULT_BOARD, DEFAULT_FOLDER
from bitneuron.support.errors import ParameterError
from bitneuron.support.files import PathLike
from bitneuron.support.progress import Progress, quiet


def build(
    design: DesignLike,
    /,
    board: Board | str = DEFAULT_BOARD,
    *,
    copies: int | None = None,
    clock_mhz: int | None = None,
    out: PathLike = DEFAULT_FOLDER,
    progress: Progress = quiet,
    **parameters: Any,
) -> Build:
    """Make a design's bitstream in the folder `out`. Other keywords are the design's parameters.

    `copies`, the number of rigs side by side, and `clock_mhz` are chosen unless given. A design
    that was given as one instance, and not as a class, gets one copy.
    """
    found, board = load_design(design, **parameters), find_board(board)
    if not found.copyable:
        if copies not in (None, 1):
            raise ParameterError(f"an instance of {found.title} cannot be copied: give its class")
        copies = 1
    return build_bitstream(
        found, board, copies=copies, clock_mhz=clock_mhz, out=out, progress=progress
    )


def flash(
    design: DesignLike,
    /,
    board: Board | str = DEFAULT_BOARD,
    *,
    port: str | None = None,
    **options: Any,
) -> Build:
    """`build`, with the same options, and load the bitstream with the board's programmer.

    `port` is one of the board's serial ports, for when several devices might be the board.
    """
    # Look for the board now, to refuse early, and again after the long build.
    Programmer.find(find_board(board), port)
    made = build(design, board, **options)
    options.get("progress", quiet)("flashing", 0)
    Programmer.find(made.board, port).load(made.bitstream)
    return made
