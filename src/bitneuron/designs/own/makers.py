"""What makes a user's block: a class or a function, one instance, or Verilog source."""

import inspect
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import TYPE_CHECKING, Any

from bitneuron.designs.declaration import KEYS, Declaration
from bitneuron.hdl.sources import Sources
from bitneuron.support.errors import BitneuronError
from bitneuron.support.text import listed
from bitneuron.support.user_code import defined_at

if TYPE_CHECKING:
    from bitneuron.designs.verilog.front_end import ReadModule
    from bitneuron.designs.verilog.sources import VerilogSource

_NOT_PARAMETERS = "signature", "src_loc_at", "sources"


class Maker:
    """A class or a function. Its keywords with no default, or a plain one, are parameters."""

    copyable = True
    """Whether each call makes a new instance."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function
        self.title: str = getattr(function, "__name__", "block")

    @cached_property
    def where(self) -> tuple[str, int]:
        """The file and the line to blame for a mistake."""
        return defined_at(self._function)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        """The default of each parameter, or 0 where it has none."""
        named = (inspect.Parameter.KEYWORD_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)
        return {
            name: 0 if keyword.default is keyword.empty else keyword.default
            for name, keyword in inspect.signature(self._function).parameters.items()
            if keyword.kind in named
            and (keyword.default is keyword.empty or isinstance(keyword.default, int | float | str))
            and name not in _NOT_PARAMETERS
        }

    @property
    def files(self) -> set[str]:
        """Source files that a command must not write over, beyond any that is Python."""
        return set()

    def __call__(self, sources: Sources | None = None, /, **arguments: Any) -> Any:
        """An instance, which is given `sources` if it has a keyword of that name."""
        keywords = inspect.signature(self._function).parameters
        unset = (name for name in self.defaults if name not in arguments)
        if missing := [name for name in unset if keywords[name].default is inspect.Parameter.empty]:
            is_class = isinstance(self._function, type)
            hint = "" if is_class else ", or for a formula @bitneuron.circuit"
            raise BitneuronError(
                f"{self.title} needs {listed(missing)}: add --set {missing[0]}=VALUE{hint}"
            )
        if sources is not None and "sources" in keywords:
            arguments["sources"] = sources
        return self._function(**arguments)


class OneInstance(Maker):
    """Stands for a class of which there is only one instance."""

    copyable = False

    def __init__(self, instance: object) -> None:
        super().__init__(lambda: instance)
        self.title, self.where = type(instance).__name__, defined_at(type(instance))


class VerilogMaker(Maker):
    """A Verilog module, whose ports have the roles that are `declared` or in its attributes."""

    def __init__(self, source: VerilogSource, declared: Declaration | None = None) -> None:
        from bitneuron.designs.verilog.front_end import read_module

        self.module: ReadModule = read_module(source)
        self.source, self._declared = source, declared
        self.title, self.where = self.module.name, self.module.netlist.place
        self.defaults = dict(self.module.parameters)

    @property
    def files(self) -> set[str]:
        return set(self.module.files)

    def __call__(self, sources: Sources | None = None, /, **arguments: Any) -> Any:
        from bitneuron.designs.verilog.module import ImportedModule

        source = replace(self.source, parameters={**self.source.parameters, **arguments})
        return ImportedModule(source, self._declared)


def declared_by(instance: Any) -> Declaration:
    """What an instance's attributes declare. A port is no declaration, whatever its name."""
    if isinstance(own := getattr(instance, "declaration", None), Declaration):
        return own
    written = {key: getattr(instance, key, None) for key in KEYS}
    if not isinstance(written["ports"], Mapping):
        del written["ports"]  # Many components have a list or a method of this name.
    return Declaration.of({k: x for k, x in written.items() if k not in instance.signature.members})
