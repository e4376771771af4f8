"""The search of a design for instances that have a Verilog source. Most designs have none."""

import os
from collections.abc import Sequence
from pathlib import Path

from amaranth import Fragment, Instance

from bitneuron.support.files import PathLike
from bitneuron.support.user_code import blaming, defined_at


def paths(files: PathLike | Sequence[PathLike], folder: Path) -> list[Path]:
    """One file or several, from `folder`."""
    return [folder / file for file in ([files] if isinstance(files, str | os.PathLike) else files)]


def with_sources(fragment: Fragment, files: Sequence[Path] = ()) -> Fragment:
    """`fragment`, with the logic of its module in place of each `Instance` whose source is given.

    A component gives it as its attribute `verilog`: a file or several, from its own file's folder.
    """
    for origin in fragment.origins or ():
        if isinstance(given := getattr(origin, "verilog", None), str | os.PathLike | list | tuple):
            files = paths(given, Path(defined_at(origin.elaborate)[0]).parent)
    if isinstance(fragment, Instance) and files:
        from bitneuron.designs.verilog.module import instantiated

        with blaming(fragment.src_loc):
            return instantiated(fragment, files)
    fragment.subfragments = [
        (with_sources(child, files), *rest) for child, *rest in fragment.subfragments
    ]
    return fragment
