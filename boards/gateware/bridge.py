"""The board's end of the protocol. It works a bit at a time, to leave the chip to the rigs."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron.boards import protocol
from bitneuron.boards.protocol import Identity, RegisterMap
from bitneuron.hdl.block import Block

_CRC32_POLYNOMIAL = 0xEDB88320


class Queue(Block):
    """Holds requests while the rigs run. When it overflows it loses them, as a checksum shows.

    `push` takes `i`, never on two clocks running. `o` is the oldest byte while `ready` is high.
    `pop` drops it, and both outputs are good again four clocks later.
    """

    i: Signal
    push: Signal
    o: Signal
    ready: Signal
    pop: Signal

    def __init__(self, *, block_ram: bool) -> None:
        self.block_ram = block_ram
        super().__init__({"i": In(8), "push": In(1), "o": Out(8), "ready": Out(1), "pop": In(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        style = {"ram_style": "block" if self.block_ram else "distributed"}
        m.submodules.ring = ring = Memory(shape=8, depth=protocol.QUEUE_BYTES, init=[], attrs=style)
        write, read = ring.write_port(), ring.read_port()
        # Never reading during a write saves the logic that would settle a collision.
        m.d.comb += [write.data.eq(self.i), write.en.eq(self.push), read.en.eq(~self.push)]
        m.d.comb += self.o.eq(read.data)
        m.d.sync += self.ready.eq(read.addr != write.addr)
        with m.If(self.push):
            m.d.sync += write.addr.eq(write.addr + 1)
        with m.If(self.pop):
            m.d.sync += read.addr.eq(read.addr + 1)
        return m


class Bridge(Block):
    """Carries out requests: shifts `settings` in, raises `start`, and sends `results` on `done`.

    `byte`, `ready` and `pop` go to a `Queue`, and `bit`, `valid` and `taken` to a `Transmitter`.
    `done` may lag the rigs by up to four clocks. `busy` is high from a command to its reply's end.
    """

    byte: Signal
    ready: Signal
    pop: Signal
    bit: Signal
    valid: Signal
    taken: Signal
    settings: Signal
    start: Signal
    done: Signal
    results: Signal
    busy: Signal

    def __init__(self, registers: RegisterMap, identity: Identity) -> None:
        self.registers, self.identity = registers, identity
        super().__init__(
            {
                "byte": In(8),
                "settings": Out(registers.settings_width),
                "results": In(registers.results_width),
                **dict.fromkeys(("ready", "taken", "done"), In(1)),
                **dict.fromkeys(("pop", "bit", "valid", "start", "busy"), Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Strobes, each high for the one clock after the state machine sets it.
        absorb, shift, capture, advance = Signal(), Signal(), Signal(), Signal()
        renew = Signal(init=1)
        for strobe in (absorb, shift, capture, advance, renew, self.pop, self.start):
            m.d.sync += strobe.eq(0)
        wire = Signal(reset_less=True)

        crc = Signal(8 * protocol.CHECK_BYTES, reset_less=True)
        with m.If(renew):
            m.d.sync += crc.eq(~protocol.salt(self.identity.design_hash))
        with m.Elif(absorb):
            m.d.sync += crc.eq(crc >> 1 ^ Mux(crc[0] ^ wire, _CRC32_POLYNOMIAL, 0))

        settings = Signal(len(self.settings), reset_less=True)
        m.d.comb += self.settings.eq(settings)
        with m.If(shift):
            m.d.sync += settings.eq(Cat(settings[1:], wire))

        results = Signal(max(1, len(self.results)), reset_less=True)
        with m.If(capture):
            m.d.sync += results.eq(self.results)
        with m.Elif(advance):
            m.d.sync += results.eq(results >> 1)

        card = self.identity.payload()
        card_bits, payload_bits = 8 * len(card), 8 * self.registers.payload_bytes
        sent, card_bit = Signal(range(max(card_bits, payload_bits))), Signal()
        rom = Memory(shape=8, depth=len(card), init=card, attrs={"rom_style": "logic"})
        m.submodules.identity, letter = rom, rom.read_port()
        m.d.comb += letter.addr.eq(sent[3:])
        m.d.sync += card_bit.eq(letter.data.bit_select(sent[:3], 1))

        byte = Signal(8, reset_less=True)
        command, identify, last = Signal(), Signal(), Signal()
        step, eighth = Signal(3, reset_less=True), Signal()
        m.d.sync += [step.eq(step + 1), eighth.eq(step == 6)]

        with m.FSM() as fsm:
            with m.State("fetch"):  # waits for a byte
                m.d.sync += [byte.eq(self.byte), step.eq(0), eighth.eq(0)]
                m.d.sync += [command.eq(self.byte[7]), identify.eq(self.byte[0])]
                with m.If(self.ready):
                    m.d.sync += self.pop.eq(1)
                    m.next = "absorb"
            with m.State("absorb"):  # takes eight clocks, one for each bit of the byte
                m.d.sync += [byte.eq(byte >> 1), wire.eq(byte[0]), absorb.eq(1)]
                with m.If(~eighth):
                    m.d.sync += shift.eq(~command)
                with m.Elif(~command):
                    m.next = "fetch"
                with m.Else():
                    m.next = "start"
            with m.State("start"):  # takes eight clocks, in which `done` falls
                m.d.sync += self.start.eq((step == 0) & ~identify)
                with m.If(eighth):
                    m.next = "run"
            with m.State("run"):  # waits for every rig
                with m.If(self.done | identify):
                    m.d.sync += capture.eq(1)
                    m.next = "payload"
            with m.State("payload"):  # waits for the transmitter to take each bit
                m.d.sync += [
                    self.bit.eq(Mux(identify, card_bit, results[0])),
                    last.eq(Mux(identify, sent == card_bits - 1, sent == payload_bits - 1)),
                    wire.eq(self.bit),
                ]
                with m.If(self.taken & last):
                    m.next = "check"
            with m.State("check"):  # the same. Fed its own lowest bit, the CRC simply shifts out
                m.d.sync += [self.bit.eq(~crc[0]), last.eq(sent == len(crc) - 1), wire.eq(crc[0])]
                with m.If(self.taken & last):
                    m.d.sync += renew.eq(1)
                    m.next = "fetch"

        m.d.sync += [
            self.valid.eq(fsm.ongoing("payload") | fsm.ongoing("check")),
            self.busy.eq(fsm.ongoing("run") | self.valid),
        ]
        with m.If(self.taken & self.valid):
            m.d.sync += [absorb.eq(1), advance.eq(1), sent.eq(Mux(last, 0, sent + 1))]
        return m
