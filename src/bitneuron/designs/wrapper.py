"""A user's block behind plain ports, once it has been checked."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from amaranth import Cat, Fragment, Module, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from bitneuron.designs.verilog.instances import with_sources
from bitneuron.hdl.block import Block
from bitneuron.hdl.source import one_design
from bitneuron.hdl.sources import Draw, Sources
from bitneuron.sim.fast.netlist import Netlist
from bitneuron.support.errors import BitneuronError
from bitneuron.support.user_code import UserCodeError, blaming


def _ports(block: wiring.Component) -> dict[str, tuple[str, wiring.Flow, Value]]:
    """Each port under one plain name, with the member that it is part of, and its direction."""
    return {
        "_".join(map(str, path)): (str(path[0]), member.flow, Value.cast(port))
        for path, member, port in block.signature.flatten(block)
    }


@dataclass(frozen=True)
class Survey:
    """What one `sample` of a block showed. `make` makes another, which asks the given allocator.

    `inputs` has the streams in each input port, and `members` the ports in each of the block's own
    inputs, which may be arrays. `draws` are its requests for streams and numbers.
    """

    make: Callable[[Sources], Any]
    where: tuple[str, int]
    sample: Any
    inputs: dict[str, int]
    members: dict[str, list[str]]
    outputs: list[str]
    draws: list[Draw]


def survey(make: Callable[[Sources], Any], where: tuple[str, int]) -> Survey:
    """Look a block over, and refuse it unless it is sound logic that a rig can restart."""
    with blaming(where):
        sample = make(sources := Sources())
        if not isinstance(sample, wiring.Component):
            raise BitneuronError(
                "a block must be an amaranth.lib.wiring.Component, "
                "and a formula needs @bitneuron.circuit"
            )
        if not hasattr(sample, "signature"):
            raise BitneuronError("the block's __init__ must call super().__init__()")
        with one_design():
            domains = Fragment.get(sample, None).domains
        if "sync" in domains:
            raise BitneuronError("the rig supplies the sync domain: do not define another")
        found = Survey(make, where, sample, {}, {}, [], sources.draws)
        for name, (member, flow, port) in _ports(sample).items():
            if name in ("drawn", "wanted", *dir(Wrapper)):
                raise BitneuronError(f"the rig needs the name {name}: rename that port")
            if flow == Out and len(port) == 1:
                found.outputs.append(name)
            elif flow == In and len(port):
                found.inputs[name] = len(port)
                found.members.setdefault(member, []).append(name)
            else:
                raise BitneuronError(
                    f"an output is one stream, and an input one or more, but {name} has "
                    f"{len(port)} bits: for several outputs, write Out(1).array(n)"
                )
        if not (found.inputs and found.outputs):
            raise BitneuronError(f"the block has no {'output' if found.inputs else 'input'}")
        netlist = Netlist(Wrapper(found), {}, reset=False)
        netlist.require_no_loops()
    for what, place in netlist.survivors():
        raise UserCodeError(place, f"start could not restore {what}, so runs would differ")
    return found


class Wrapper(Block):
    """The block, made afresh for each elaboration, as not every component allows two.

    What it asks its allocator for comes in on the port `drawn`, and the values of the streams
    among that go out on `wanted`, so that a rig can serve them and a theory can try them all.
    """

    def __init__(self, found: Survey) -> None:
        self._found = found
        drawn = sum(len(draw.o) for draw in found.draws)
        wanted = sum(draw.width for draw in found.draws if draw.value is not None)
        ports = {name: In(width) for name, width in found.inputs.items()}
        ports |= dict.fromkeys(found.outputs, Out(1))
        super().__init__(ports | ({"drawn": In(drawn), "wanted": Out(wanted)} if drawn else {}))

    def ask(self, sources: Sources) -> None:
        """Pass the block's requests on to a rig's allocator."""
        drawn, wanted = iter(getattr(self, "drawn", ())), iter(getattr(self, "wanted", ()))
        for draw in self._found.draws:
            value = None if draw.value is None else Cat(next(wanted) for _ in draw.value)
            sources.add(replace(draw, o=Cat(next(drawn) for _ in draw.o), value=value))

    def elaborate(self, platform: object) -> Module:
        m = Module()
        with blaming(self._found.where):
            block = self._found.make(sources := Sources())
            m.submodules.own = with_sources(Fragment.get(block, platform))
        for name, (_, flow, port) in _ports(block).items():
            outer = getattr(self, name)
            m.d.comb += port.eq(outer) if flow == In else outer.eq(port)
        if sources.draws:
            values = (draw.value for draw in sources.draws if draw.value is not None)
            m.d.comb += Cat(draw.o for draw in sources.draws).eq(self.drawn)
            m.d.comb += self.wanted.eq(Cat(values))
        return m
