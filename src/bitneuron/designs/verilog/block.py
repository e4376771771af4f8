"""A user's Verilog module, as an own block."""

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from amaranth.lib.wiring import Out

from bitneuron.designs.design import FIXED
from bitneuron.designs.own import OwnBlock
from bitneuron.designs.verilog.front_end import Parameter, read_module
from bitneuron.designs.verilog.module import Verilog
from bitneuron.support.user_code import UserCodeError


class _Maker:
    """Stands for the class of the module's components."""

    def __init__(self, path: Path, module: str | None) -> None:
        self.path = path
        self.__name__, _, self.defaults = read_module([path], module, {})

    def __repr__(self) -> str:
        return str(self.path)

    def __call__(self, /, **parameters: Parameter) -> Verilog:
        block = Verilog(self.path, self.__name__, **parameters)
        for name, member in block.signature.members.items():
            if member.flow == Out and len(port := block.wires[name]) != 1:
                cause = f"an output is one stream, but {name} has {len(port)} bits"
                raise UserCodeError(port.src_loc, f"{cause}: give each a port of its own")
        return block


@dataclass(frozen=True, kw_only=True)
class VerilogBlock(OwnBlock):
    """The module's parameters are the design's, beside those of any own block."""

    make: _Maker = field(metadata=FIXED)

    @cached_property
    def _keywords(self) -> dict[str, Any]:
        return self.make.defaults

    def component(self) -> Verilog:
        return Verilog(self.make.path, self.make.__name__, **self.arguments)

    @property
    def files(self) -> set[str]:
        """The sources of its modules, which an export must not replace."""
        return {wire.src_loc[0] for wire in self.sample.wires.values()}


def from_verilog(file: str, module: str | None) -> VerilogBlock:
    """The design that `file.v:module` names. A file of one module needs no name."""
    return VerilogBlock(make=_Maker(Path(file), module))
