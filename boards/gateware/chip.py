"""Everything on a board below its PLL: the UART, the bridge and the copies of a rig."""

from collections.abc import Collection, Sequence

from amaranth import (
    Cat,
    ClockDomain,
    ClockSignal,
    DomainRenamer,
    Module,
    ResetInserter,
    Signal,
    Value,
)
from amaranth.lib.wiring import In, Out

from bitneuron.boards import protocol
from bitneuron.boards.gateware.bridge import Dispatcher, Queue, Replier
from bitneuron.boards.gateware.uart import Receiver, Transmitter
from bitneuron.boards.protocol import BAUD_MHZ, CLOCKS_MHZ, Identity, RegisterMap
from bitneuron.hdl.block import Block
from bitneuron.hdl.image_loader import ImageLoader
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.support.errors import ParameterError, require_range

_GLOW_WIDTH = 17


class Gateware(Block):
    """`rigs`, which are copies of one design, behind the UART pins `rx` and `tx`.

    `led` is high while a request is being served, and for 44 ms more so that it can be seen.
    Without `block_ram`, the queue of requests is kept in LUTs.
    """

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
        queue = Queue(depth=registers.queue_bytes, block_ram=self.block_ram)
        image, design_hash = self.rigs[0].image, self.identity.design_hash
        loader = None
        if image:
            m.submodules.loader = loader = ImageLoader(image, design_hash)
        dispatcher = Dispatcher(registers, design_hash, loader)
        replier = Replier(registers, self.identity)
        # IDLE and RESET differ in their lowest bit alone. Neither joins the queue, so that a host
        # need not wait for a run that nobody wants.
        unqueued, reset = Signal(), Signal()
        m.d.sync += [
            unqueued.eq(receiver.data[1:] == protocol.IDLE >> 1),
            reset.eq(receiver.valid & unqueued & receiver.data[0]),
        ]
        m.submodules.queue = ResetInserter(reset)(queue)
        m.submodules.dispatcher = ResetInserter(reset)(dispatcher)
        m.submodules.replier = ResetInserter(reset)(replier)
        m.d.comb += [
            receiver.rx.eq(self.rx),
            queue.i.eq(receiver.data),
            queue.push.eq(receiver.valid & ~unqueued),
            queue.pop.eq(dispatcher.pop),
            dispatcher.byte.eq(queue.o),
            dispatcher.ready.eq(queue.ready),
            dispatcher.free.eq(replier.free),
            replier.begin.eq(dispatcher.finish),
            replier.crc.eq(dispatcher.crc),
            replier.identify.eq(dispatcher.identify),
            replier.results.eq(self._ports(registers.results)),
            replier.taken.eq(transmitter.taken),
            transmitter.bit.eq(replier.bit),
            transmitter.valid.eq(replier.valid),
            self.tx.eq(transmitter.tx),
        ]
        self._add_rigs(m, registers, dispatcher, reset)

        busy = Signal()
        m.d.sync += busy.eq(dispatcher.running | replier.valid)
        glow = Signal(_GLOW_WIDTH + 1, reset_less=True)
        m.d.comb += self.led.eq(glow[-1])
        with m.If(busy):
            m.d.sync += glow.eq(1 << _GLOW_WIDTH)
        with m.Elif(self.led & transmitter.tick):
            m.d.sync += glow.eq(glow + 1)
        return m

    def _ports(self, names: Collection[str]) -> Value:
        return Cat(getattr(rig, name) for rig in self.rigs for name in names)

    def _add_rigs(
        self, m: Module, registers: RegisterMap, dispatcher: Dispatcher, reset: Signal
    ) -> None:
        # Each start restores a rig's state, and it is smaller and faster for never being reset.
        # But one that loads words must forget those of an abandoned request, or of a greeting.
        m.domains.rigs = domain = ClockDomain(local=True)
        forget = Signal()
        if registers.loaded:
            m.d.sync += forget.eq(reset | dispatcher.finish & dispatcher.identify)
        m.d.comb += [domain.clk.eq(ClockSignal()), domain.rst.eq(forget)]

        held = dispatcher.settings[-registers.held_width :]
        length = held[: registers.length.width]
        for k, rig in enumerate(self.rigs):
            attached = dispatcher.loader.attach(rig) if dispatcher.loader else rig
            m.submodules[f"rig{k}"] = DomainRenamer("rigs")(attached)
            m.d.comb += [rig.start.eq(dispatcher.start), rig.bits.eq(length)]
        m.d.comb += self._ports(registers.held).eq(held[len(length) :])
        for name, valid in zip(registers.loaded, dispatcher.words_valid, strict=True):
            words = self._ports([name])
            m.d.comb += words.eq(dispatcher.settings[-len(words) :])
            m.d.comb += self._ports([f"{name}_valid"]).eq(valid.replicate(len(self.rigs)))
        m.d.sync += dispatcher.done.eq(self._ports(["done"]).all())
