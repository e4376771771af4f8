"""Cache keys for gateware that is slow to elaborate."""

import inspect
from functools import cache
from pathlib import Path

from amaranth import Elaboratable

from bitneuron import hdl
from bitneuron.hdl.rigs.rig import Rig


@cache
def sources(folder: Path) -> bytes:
    """All the source code under `folder`."""
    paths = sorted(folder.rglob("*.py"))
    return b"\0".join(path.read_bytes() for path in paths)


def recipe_of(component: Elaboratable) -> bytes | None:
    """A key for a built-in rig that needs no elaboration. A user's subclass has none."""
    kind = type(component)
    if not isinstance(component, Rig) or not kind.__module__.startswith("bitneuron."):
        return None
    recipe, named = component.recipe(), repr((kind, component.max_bits)).encode()
    folders = Path(hdl.__file__).parent, Path(inspect.getfile(kind)).parent
    return recipe and b"".join([named, recipe, *map(sources, folders)])
