"""The serial line's gateware: 8 data bits, no parity, 1 stop bit, `divisor` clocks for each."""

from amaranth import Cat, Const, Module, Mux, Signal, Value
from amaranth.lib.cdc import FFSynchronizer
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.block import Block


def _add_timer(m: Module, divisor: int, *, hold: Value) -> Signal:
    """A strobe in the middle of each bit, counted from the last clock with `hold` high."""
    timer, wrap, middle = Signal(range(divisor), reset_less=True), Signal(), Signal()
    m.d.sync += [
        timer.eq(Mux(hold | wrap, 0, timer + 1)),
        wrap.eq(timer == divisor - 2),
        middle.eq((timer == (divisor - 1) // 2 - 2) & ~hold),
    ]
    return middle


class Receiver(Block):
    """Raises `valid` for one clock with each byte on `rx`. `data` then holds for half a bit.

    Each bit is sampled in its middle. A byte without its start bit or stop bit is dropped.
    """

    def __init__(self, *, divisor: int) -> None:
        self.divisor = divisor
        super().__init__({"rx": In(1, init=1), "data": Out(8), "valid": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        line, before = Signal(init=1), Signal(init=1)
        m.submodules.synchronizer = FFSynchronizer(self.rx, line, init=1)
        idle = Signal()
        due = _add_timer(m, self.divisor, hold=idle)
        # The start bit travels down this, and marks the stop bit's turn when it gets there.
        shifter = Signal(9, reset_less=True)
        m.d.comb += self.data.eq(shifter[1:])
        m.d.sync += [before.eq(line), self.valid.eq(0)]

        with m.FSM():
            with m.State("idle"):  # waits for a falling edge
                m.d.comb += idle.eq(1)
                with m.If(before & ~line):
                    m.next = "start"
            with m.State("start"):  # waits for the middle of the start bit
                with m.If(due):
                    m.d.sync += shifter.eq(Const(0xFF, 9))
                    m.next = "data"
                    with m.If(line):
                        m.next = "idle"
            with m.State("data"):  # waits for the middle of each further bit
                with m.If(due & shifter[0]):
                    m.d.sync += shifter.eq(Cat(shifter[1:], line))
                with m.Elif(due):
                    m.d.sync += self.valid.eq(line)
                    m.next = "idle"
        return m


class Transmitter(Block):
    """Sends bytes on `tx` while `valid` is high, taking them from `bit` one bit at a time.

    `taken` is high on the clock after `bit` was read, and the next is read `divisor` clocks
    after the last. `tick` is high once in `divisor` clocks, always.
    """

    def __init__(self, *, divisor: int) -> None:
        self.divisor = divisor
        strobes = {"taken": Out(1), "tick": Out(1)}
        super().__init__({"bit": In(1), "valid": In(1), **strobes, "tx": Out(1, init=1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        busy = Signal()
        sent = Signal(4)
        m.d.comb += self.tick.eq(_add_timer(m, self.divisor, hold=Const(0)))
        m.d.sync += self.taken.eq(0)
        with m.If(self.tick):
            with m.If(~busy):
                m.d.sync += [busy.eq(self.valid), self.tx.eq(~self.valid), sent.eq(0)]
            with m.Elif(sent[3]):
                m.d.sync += [busy.eq(0), self.tx.eq(1)]
            with m.Else():
                m.d.sync += [self.tx.eq(self.bit), self.taken.eq(1), sent.eq(sent + 1)]
        return m
