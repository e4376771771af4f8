"""The hash by which a host knows that a board holds its design."""

import hashlib
from functools import lru_cache

import amaranth

from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.fast.recipes import recipe_of
from bitneuron.support.cache import cached


@lru_cache(maxsize=1)
def design_hash(rig: Rig) -> bytes:
    """Eight bytes that depend on the rig's logic alone: not on paths, comments or the machine."""

    def digest() -> bytes:
        from amaranth.back import rtlil

        return hashlib.sha256(rtlil.convert(rig, name="rig", emit_src=False).encode()).digest()[:8]

    recipe = recipe_of(rig)
    return cached("design-hash", [amaranth.__version__, recipe], digest) if recipe else digest()
