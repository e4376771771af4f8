"""Random designs that use every part of Amaranth's language, and a check against its simulator."""

import operator
import random

import numpy as np
from amaranth import (
    Array,
    Cat,
    ClockDomain,
    Const,
    EnableInserter,
    Module,
    Mux,
    ResetInserter,
    ResetSignal,
    Shape,
    Signal,
)
from amaranth.lib import memory, wiring
from amaranth.sim import Simulator

from bitneuron.sim.fast import Kernel, Machine

UNARY = {
    **{f.__name__: f for f in (operator.neg, operator.invert, operator.abs, operator.pos)},
    **{n: operator.methodcaller(n) for n in ("bool", "any", "all", "xor", "as_unsigned")},
    **{n: operator.methodcaller(n, 2) for n in ("shift_left", "shift_right", "replicate")},
    **{n: operator.methodcaller(n, 1) for n in ("rotate_left", "rotate_right")},
    "as_signed": lambda a: Cat(a, a.any()).as_signed(),
    "slice": lambda a: a[1::2],
    "matches": lambda a: a.matches(0, ("1-0" * 20)[: len(a)]),
}
_PLAIN = ("add", "sub", "mul", "floordiv", "mod", "and_", "or_", "xor")
_COMPARISONS = ("eq", "ne", "lt", "le", "gt", "ge")
BINARY = {
    **{name: getattr(operator, name) for name in _PLAIN + _COMPARISONS},
    "lshift": lambda a, b: a << b[:3],
    "rshift": lambda a, b: a >> b.as_unsigned(),
    # Without the additions, Amaranth's simulator selects bits beyond the end of a value like ~x.
    "bit_select": lambda a, b: (a + 0).bit_select(b.as_unsigned() + 0, 3),
    "word_select": lambda a, b: (a + 0).word_select(b.as_unsigned() + 0, 2),
    "cat": Cat,
    "mux": lambda a, b: Mux(a ^ b, a, b),
    "array": lambda a, b: Array([a, b, ~a])[b[:2]].as_value(),
}


class Circuit(wiring.Component):
    """A component whose logic is `describe(self, m)`."""

    def __init__(self, ports, describe):
        super().__init__(ports)
        self.describe = describe

    def elaborate(self, platform):
        m = Module()
        self.describe(self, m)
        return m


def _shape(rng):
    return Shape(rng.choice([1, 1, 2, 3, 4, 5, 8, 9]), rng.random() < 0.4)


def _init(rng, shape):
    return Const(rng.getrandbits(80), shape).value


class _Writer:
    def __init__(self, rng, m, pool):
        self.rng, self.m, self.pool = rng, m, pool

    def value(self, depth=2):
        rng = self.rng
        if depth == 0 or rng.random() < 0.2:
            return rng.choice(self.pool) if rng.random() < 0.9 else Const(rng.randint(-9, 9))
        if rng.random() < 0.35:
            value = rng.choice(list(UNARY.values()))(self.value(depth - 1))
        else:
            value = rng.choice(list(BINARY.values()))(self.value(depth - 1), self.value(depth - 1))
        return value[:12] if len(value) > 20 else value if len(value) else Const(1)

    def target(self, signals):
        rng, signal = self.rng, self.rng.choice(signals)
        return rng.choice(
            [
                *[signal] * 4,
                signal[rng.randrange(len(signal)) :],
                signal.bit_select(self.value(0).as_unsigned() + 0, 2),
                Array(signals)[self.value(0)[:2]],
                Cat(rng.sample(signals, min(2, len(signals)))),
            ]
        )

    def statements(self, domain, signals, depth=2):
        m, rng = self.m, self.rng
        for _ in range(rng.randint(1, 3)):
            kind = rng.choice(["assign", "assign", "if", "switch"]) if depth else "assign"
            if kind == "assign":
                m.d[domain] += self.target(signals).eq(self.value())
            elif kind == "if":
                for branch in [m.If, m.Elif][: rng.randint(1, 2)]:
                    with branch(self.value(1)[0]):
                        self.statements(domain, signals, depth - 1)
                if rng.random() < 0.4:
                    with m.Else():
                        self.statements(domain, signals, depth - 1)
            else:
                with m.Switch(Cat(self.value(1), self.value(0), 1, 0)[:3]):
                    for patterns in rng.sample([(0,), (1, 6), ("1--",), ("-01", 2), ()], 3):
                        with m.Case(*patterns):
                            self.statements(domain, signals, depth - 1)
                    if rng.random() < 0.5:
                        with m.Default():
                            self.statements(domain, signals, depth - 1)

    def fsm(self, signals):
        m, rng = self.m, self.rng
        with m.FSM(init=rng.choice("ABC")) as fsm:
            for state in "ABC":
                with m.State(state):
                    self.statements("sync", signals, 0)
                    with m.If(self.value(1)[0]):
                        m.next = rng.choice("ABC")
        return fsm.ongoing("B")

    def memory(self):
        m, rng = self.m, self.rng
        shape = rng.choice([Shape(4), Shape(10), Shape(3, True), Shape(70)])
        depth = rng.choice([1, 2, 5, 8])
        init = [_init(rng, shape) for _ in range(rng.randint(0, depth))]
        m.submodules += (ram := memory.Memory(shape=shape, depth=depth, init=init))
        writes = [
            ram.write_port(granularity=None if shape.signed else rng.choice([None, 2]))
            for _ in range(rng.randint(0, 2))
        ]
        reads = [
            ram.read_port(domain="comb"),
            ram.read_port(transparent_for=writes[: rng.randint(0, 2)]),
        ]
        # Amaranth's simulator resets a disabled read port, which its Verilog does not.
        m.d.comb += reads[1].en.eq(self.value(1) | ResetSignal())
        for port in reads:
            m.d.comb += port.addr.eq(self.value(1))
            self.pool += [port.data[:9], port.data[-9:]] if shape.width > 9 else [port.data]
        for port in writes:
            m.d.comb += [signal.eq(self.value(1)) for signal in (port.addr, port.en)]
            m.d.comb += port.data.eq(self.value(1).replicate(shape.width))
        # Two writes to one row in one clock are undefined.
        if len(writes) == 2:
            with m.If(writes[0].addr == writes[1].addr):
                m.d.comb += writes[1].en.eq(0)


def random_design(seed):
    """Registers in enabled and reset submodules, wires, an FSM and memories, all observed."""
    rng = random.Random(seed)
    ports = {f"i{k}": wiring.In(_shape(rng)) for k in range(3)} | {"o": wiring.Out(400)}

    def describe(self, m):
        rng = random.Random(seed)

        def signals(count):
            shapes = [_shape(rng) for _ in range(count)]
            return [Signal(s, init=_init(rng, s), reset_less=rng.random() < 0.2) for s in shapes]

        banks = [signals(rng.randint(1, 3)) for _ in range(4)]
        pool = [self.i0, self.i1, self.i2, *(signal for bank in banks for signal in bank)]
        writer = _Writer(rng, m, pool)
        for _ in range(rng.randint(0, 2)):
            writer.memory()
        for _ in range(2):
            writer.statements("comb", wires := signals(2))
            pool += wires
        pool.append(writer.fsm(banks[0]))
        for bank in banks[1:]:
            child = Module()
            _Writer(rng, child, pool).statements("sync", bank)
            for inserter in rng.sample([EnableInserter, ResetInserter], rng.randint(0, 2)):
                child = inserter(rng.choice(pool)[0] & rng.choice(pool)[-1])(child)
            m.submodules += child
        m.d.comb += self.o.eq(Cat(pool))

    return Circuit(ports, describe)


def reference(component, inputs):
    """The output `o` before each edge, on Amaranth's simulator, for one lane's `inputs`."""
    top, seen = Module(), []
    top.domains.sync = sync = ClockDomain()
    top.submodules.design = component
    pins = {name: sync.rst if name == "rst" else getattr(component, name) for name in inputs}

    async def bench(ctx):
        for values in zip(*inputs.values(), strict=True):
            for pin, value in zip(pins.values(), values, strict=True):
                ctx.set(pin, int(value))
            seen.append(ctx.get(component.o))
            await ctx.tick()

    simulator = Simulator(top)
    simulator.add_clock(1e-6)
    simulator.add_testbench(bench)
    simulator.run()
    return seen


def assert_same_as_amaranth(component, lanes, clocks=40):
    kernel = Kernel(component, streamed=["i0", "i1", "i2", "rst"], recorded=["o"], reset=True)
    rng = np.random.default_rng(0)
    inputs = {
        name: port.from_bits(rng.integers(0, 2, (port.width, clocks, lanes), np.uint8))
        for name, port in kernel.ports.items()
        if name in kernel.streamed
    }
    inputs["rst"] = rng.random((clocks, lanes)) < 0.05
    seen = Machine(kernel, lanes).step(clocks, inputs)["o"]
    for lane in {0, lanes - 1}:
        lane_inputs = {name: values[:, lane] for name, values in inputs.items()}
        assert seen[:, lane].tolist() == reference(component, lane_inputs)
