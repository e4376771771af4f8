"""The base of every component."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from amaranth.lib import wiring

import bitneuron

_OUR_FOLDERS = (
    *bitneuron.__path__,
    *(str(Path(__file__).parents[1] / name) for name in ("hdl", "sim", "boards")),
)


class Block(wiring.Component):
    """A component in the `sync` domain. Its signature alone states its ports.

    A block takes one step per clock. To run it more slowly or to restart it, wrap it in
    Amaranth's `EnableInserter` or `ResetInserter`.
    """

    latency: int = 0
    """Enabled clocks from an input to the first output that depends on it. 0 is combinational."""

    def __new__(cls, *arguments: Any, **keywords: Any) -> Self:
        block = super().__new__(cls, src_loc_at=1)
        # Amaranth warns of a block that is never elaborated, at the line that made it. That is a
        # mistake in a user's design, but this package often makes one only to read its ports.
        block._MustUse__silence = block._MustUse__context["filename"].startswith(_OUR_FOLDERS)
        return block

    if TYPE_CHECKING:
        # Amaranth makes an attribute for each port, which an editor would report as unknown.
        def __getattr__(self, name: str) -> Any: ...
