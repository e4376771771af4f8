"""The hash by which a host knows that a board holds its design."""

import hashlib
from functools import lru_cache

from bitneuron.hdl.image_loader import ImageFile, WithLoader
from bitneuron.hdl.rigs.rig import Rig


@lru_cache(maxsize=1)
def design_hash(rig: Rig) -> bytes:
    """Eight bytes that depend on the rig's logic alone: not on paths, comments or the machine.

    Nor do they depend on the contents of an image that is loaded.
    """
    from amaranth.back import rtlil

    logic = WithLoader(rig, rig.image, bytes(8)) if rig.image else rig
    return hashlib.sha256(rtlil.convert(logic, name="rig", emit_src=False).encode()).digest()[:8]


@lru_cache(maxsize=1)
def image_file(rig: Rig) -> ImageFile | None:
    """What loads the rig's image into its own gateware, if it has one."""
    return ImageFile.of(rig.image, design_hash(rig)) if rig.image else None
