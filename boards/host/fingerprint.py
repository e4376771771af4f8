"""The hash by which a host knows that a board holds its design."""

import hashlib
from functools import lru_cache

from bitneuron.hdl.rigs.rig import Rig


@lru_cache(maxsize=1)
def design_hash(rig: Rig) -> bytes:
    """Eight bytes that depend on the rig's logic alone: not on paths, comments or the machine."""
    from amaranth.back import rtlil

    return hashlib.sha256(rtlil.convert(rig, name="rig", emit_src=False).encode()).digest()[:8]
