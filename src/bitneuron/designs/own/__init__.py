"""A user's own block or rig, in Amaranth or in Verilog, as a design like the built-in ones."""

from typing import Any

from bitneuron.designs.own.block import OwnBlock
from bitneuron.designs.own.makers import OneInstance
from bitneuron.designs.own.rig import OwnRig
from bitneuron.hdl.rigs.rig import Rig

__all__ = ["OwnBlock", "OwnRig", "own_design"]


def own_design(thing: Any) -> OwnBlock | OwnRig:
    """A design from a class, a function that makes a block, or one instance."""
    is_rig = isinstance(thing, Rig) or (isinstance(thing, type) and issubclass(thing, Rig))
    make = thing if callable(thing) else OneInstance(thing)
    return OwnRig(make=make) if is_rig else OwnBlock(make=make)
