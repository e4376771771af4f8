"""A user's own block or rig, in Amaranth or in Verilog, as a design like the built-in ones."""

from typing import Any

from bitneuron.designs.design import Design
from bitneuron.designs.own.block import OwnBlock
from bitneuron.designs.own.makers import OneInstance
from bitneuron.designs.own.rig import OwnRig
from bitneuron.hdl.rigs.rig import Rig

__all__ = ["OwnBlock", "OwnRig", "as_design", "own_design"]


def own_design(thing: Any) -> OwnBlock | OwnRig:
    """A design from a class, a function that makes a block, or one instance."""
    is_rig = isinstance(thing, Rig) or (isinstance(thing, type) and issubclass(thing, Rig))
    make = thing if callable(thing) else OneInstance(thing)
    return OwnRig(make=make) if is_rig else OwnBlock(make=make)


def as_design(thing: Any) -> Design:
    """`thing` itself if it is a design already, and otherwise `own_design` of it."""
    return thing if isinstance(thing, Design) else own_design(thing)
