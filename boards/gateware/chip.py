"""Everything on a board below its PLL: the UART, the bridge and the copies of a rig."""

from collections.abc import Sequence

from amaranth import Cat, ClockDomain, ClockSignal, DomainRenamer, Module, ResetInserter, Signal
from amaranth.lib.wiring import In, Out

from bitneuron.boards import protocol
from bitneuron.boards.gateware.bridge import Bridge, Queue
from bitneuron.boards.gateware.uart import Receiver, Transmitter
from bitneuron.boards.protocol import BAUD_MHZ, CLOCKS_MHZ, Identity, RegisterMap
from bitneuron.hdl.block import Block
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.support.errors import ParameterError, require_range

_GLOW_WIDTH = 17


class Gateware(Block):
    """`rigs`, which are copies of one design, behind the UART pins `rx` and `tx`.

    `led` is high while a request is being served, and for 44 ms more so that it can be seen.
    Without `block_ram`, the queue of requests is kept in LUTs.
    """

    rx: Signal
    tx: Signal
    led: Signal

    def __init__(
        self,
        rigs: Sequence[Rig],
        *,
        name: str,
        design_hash: bytes,
        clock_mhz: int,
        block_ram: bool = True,
    ) -> None:
        require_range("copies", len(rigs), 1, protocol.MAX_COPIES)
        if clock_mhz not in CLOCKS_MHZ:
            raise ParameterError(f"the UART cannot run from a clock of {clock_mhz} MHz")
        self.rigs, self.block_ram = rigs, block_ram
        self.identity = Identity(name, design_hash, len(rigs), clock_mhz)
        self.divisor = clock_mhz // BAUD_MHZ
        super().__init__({"rx": In(1, init=1), "tx": Out(1, init=1), "led": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        registers = RegisterMap(self.rigs[0], len(self.rigs))
        m.submodules.receiver = receiver = Receiver(divisor=self.divisor)
        m.submodules.transmitter = transmitter = Transmitter(divisor=self.divisor)
        queue = Queue(block_ram=self.block_ram)
        bridge = Bridge(registers, self.identity)
        # RESET jumps the queue, so that a host need not wait for a run that nobody wants.
        reset = Signal()
        m.d.sync += reset.eq(receiver.valid & (receiver.data == protocol.RESET))
        m.submodules.queue = ResetInserter(reset)(queue)
        m.submodules.bridge = ResetInserter(reset)(bridge)
        m.d.comb += [
            receiver.rx.eq(self.rx),
            queue.i.eq(receiver.data),
            queue.push.eq(receiver.valid),
            queue.pop.eq(bridge.pop),
            bridge.byte.eq(queue.o),
            bridge.ready.eq(queue.ready),
            bridge.taken.eq(transmitter.taken),
            transmitter.bit.eq(bridge.bit),
            transmitter.valid.eq(bridge.valid),
            self.tx.eq(transmitter.tx),
        ]

        # Each start restores a rig's state, and it is smaller and faster for never being reset.
        m.domains.rigs = unreset = ClockDomain(local=True)
        m.d.comb += [unreset.clk.eq(ClockSignal()), unreset.rst.eq(0)]
        length = bridge.settings[: registers.length.width]
        for k, rig in enumerate(self.rigs):
            m.submodules[f"rig{k}"] = DomainRenamer("rigs")(rig)
            m.d.comb += [rig.start.eq(bridge.start), rig.bits.eq(length)]
        settings = Cat(getattr(rig, name) for rig in self.rigs for name in registers.settings)
        results = Cat(getattr(rig, name) for rig in self.rigs for name in registers.results)
        m.d.comb += [settings.eq(bridge.settings[len(length) :]), bridge.results.eq(results)]
        m.d.sync += bridge.done.eq(Cat(rig.done for rig in self.rigs).all())

        glow = Signal(_GLOW_WIDTH + 1, reset_less=True)
        m.d.comb += self.led.eq(glow[-1])
        with m.If(bridge.busy):
            m.d.sync += glow.eq(1 << _GLOW_WIDTH)
        with m.Elif(self.led & transmitter.tick):
            m.d.sync += glow.eq(glow + 1)
        return m
