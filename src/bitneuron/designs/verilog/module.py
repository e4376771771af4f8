"""A Verilog or SystemVerilog module as a component, alone or in place of an `Instance`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from amaranth import ClockSignal, Const, Fragment, Instance, ResetSignal, Value, signed

from bitneuron.designs.verilog.clocking import Clocked, clocked
from bitneuron.designs.verilog.component import NetlistBlock
from bitneuron.designs.verilog.formula import formula
from bitneuron.designs.verilog.front_end import Parameter, read_module
from bitneuron.designs.verilog.instances import paths
from bitneuron.designs.verilog.netlist import YosysNetlist
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike
from bitneuron.support.user_code import UserCodeError, blaming


class Verilog(NetlistBlock):
    """The module `module` of one or several files, or their only one, with `parameters` set.

    It has the module's ports but for the clock and the reset, which are the `sync` domain's. Each
    register starts at the value that the reset gives it, or else at its initial value, or else 0.

    The module's attributes `ideal`, `units`, `correlation` and `tolerance` become this one's.
    """

    def __init__(
        self,
        files: PathLike | Sequence[PathLike],
        module: str | None = None,
        /,
        **parameters: Parameter,
    ) -> None:
        _, netlist, values = read_module(paths(files, Path()), module, parameters)
        super().__init__(logic := _with_idle_reset(clocked(netlist)))
        for name in ("ideal", "units", "correlation", "tolerance"):
            if name in self.signature.members:
                raise UserCodeError(netlist.wires[name].place, f"a port cannot be named {name}")
            if name not in netlist.attributes:
                continue
            text = _text(netlist.attributes[name])
            if name == "ideal":
                self.ideal = formula(text, list(logic.inputs), values, netlist.place)
            else:
                is_word = name == "units" or text in ("shared", "independent")
                with blaming(netlist.place):
                    setattr(self, name, text if is_word else float(text))


def _text(attribute: str) -> str:
    """Yosys writes a number in binary, and puts a space after text that would look like one."""
    if not re.fullmatch("[01]+", attribute):
        return attribute.strip()
    return str(Const(int(attribute, 2), signed(max(32, len(attribute)))).value)


def _with_idle_reset(module: Clocked) -> YosysNetlist:
    if module.reset is None:
        return module.netlist
    inputs = dict(module.netlist.inputs)
    (net,) = inputs.pop(module.reset.port).nets
    return replace(module.netlist, inputs=inputs).reading({net: module.reset.idle})


def instantiated(instance: Instance, files: Sequence[Path]) -> Fragment:
    """The logic of the module in `files` that `instance` stands for, on its ports."""
    parameters = {
        name: value.value if isinstance(value, Const) else value
        for name, value in instance.parameters.items()
    }
    module = clocked(read_module(files, instance.type, parameters)[1])
    ports, netlist = dict(instance.ports), module.netlist
    for clock in module.clocks:
        if clock in ports and not _is_domain(ports.pop(clock)[0], ClockSignal):
            raise BitneuronError(f"the clock {clock} of {instance.type} must be ClockSignal()")
    if module.reset is not None:
        value, _ = ports.get(module.reset.port, (Const(0), "i"))
        if isinstance(value, Const) or _is_domain(value, ResetSignal):
            ports.pop(module.reset.port, None)
            netlist = _with_idle_reset(module)
        elif module.reset.asynchronous:
            what = f"the asynchronous reset {module.reset.port} of {instance.type}"
            raise BitneuronError(f"{what} must be ResetSignal(), or its inverse")
    block = NetlistBlock(netlist)
    fragment = Fragment.get(block, None)
    for name, (value, kind) in ports.items():
        if name not in {"i": netlist.inputs, "o": netlist.outputs}.get(kind, ()):
            direction = {"i": "input", "o": "output"}.get(kind, "inout")
            raise BitneuronError(f"{instance.type} has no {direction} {name!r}")
        port = block.wires[name]
        fragment.add_statements("comb", port.eq(value) if kind == "i" else value.eq(port))
    return fragment


def _is_domain(value: Value, kind: type) -> bool:
    """Whether `value` is the `sync` domain's clock or reset, inverted or not."""
    if getattr(value, "operator", None) == "~":
        (value,) = value.operands
    return isinstance(value, kind) and value.domain == "sync"  # type: ignore[attr-defined]
