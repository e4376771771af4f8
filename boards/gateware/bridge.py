"""The board's end of the protocol. It works a bit at a time, to leave the chip to the rigs."""

from amaranth import Cat, Module, Mux, ResetInserter, Signal
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron.boards.protocol import Identity, RegisterMap
from bitneuron.hdl.block import Block
from bitneuron.hdl.image_loader import CRC_WIDTH, ImageLoader, crc_after, salt


class Queue(Block):
    """Holds requests while the rigs run. An overflow loses them, and the checksum then fails.

    `push` takes `i`, never on two clocks running. `o` is the oldest byte while `ready` is high.
    `pop` drops it, and both outputs are good again four clocks later.
    """

    def __init__(self, *, depth: int, block_ram: bool) -> None:
        self.depth, self.block_ram = depth, block_ram
        super().__init__({"i": In(8), "push": In(1), "o": Out(8), "ready": Out(1), "pop": In(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        style = {"ram_style": "block" if self.block_ram else "distributed", "no_rw_check": 1}
        m.submodules.ring = ring = Memory(shape=8, depth=self.depth, init=[], attrs=style)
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


class WordCounter(Block):
    """Raises `valid` on the clock after every `width`th `shift`, for the first `words` words.

    `later` repeats the shifts that follow those.
    """

    def __init__(self, *, width: int, words: int) -> None:
        self.width, self.words = width, words
        super().__init__({"shift": In(1), "valid": Out(1), "later": Out(1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Both count down, and `left` ends as its sign is set.
        bit = Signal(range(self.width), init=self.width - 1)
        left = Signal(range(-1, self.words), init=self.words - 1)
        m.d.comb += self.later.eq(self.shift & left[-1])
        m.d.sync += self.valid.eq(0)
        with m.If(self.shift & ~left[-1]):
            m.d.sync += bit.eq(bit - 1)
            with m.If(bit == 0):
                m.d.sync += [bit.eq(bit.init), left.eq(left - 1), self.valid.eq(1)]
        return m


class Dispatcher(Block):
    """Carries out requests: shifts `settings` in, raises `start`, and hands over to a `Replier`.

    `byte`, `ready` and `pop` go to a `Queue`. Loaded words pass through the top of `settings`, and
    port k's are there while `words_valid[k]` is high. `done` may lag the rigs by up to four clocks.
    Once they are done and the replier is `free`, `finish` is high for a clock, with the request's
    `crc` and whether it was to `identify`.

    A `loader` gets every data bit, and ignores them but for the image that follows `LOAD`.
    """

    def __init__(
        self, registers: RegisterMap, design_hash: bytes, loader: ImageLoader | None = None
    ) -> None:
        self.salt, self.loader = salt(design_hash), loader
        self.counters = [
            WordCounter(width=registers.copies * port.element_width, words=port.axes[0])
            for port in registers.loaded.values()
        ]
        width = max([registers.held_width, *(counter.width for counter in self.counters)])
        super().__init__(
            {
                "byte": In(8),
                "settings": Out(width),
                "words_valid": Out(len(self.counters)),
                "crc": Out(CRC_WIDTH),
                **dict.fromkeys(("ready", "done", "free"), In(1)),
                **dict.fromkeys(("pop", "start", "running", "finish", "identify"), Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        # Strobes, each high for the one clock after the state machine sets it.
        absorb, shift, renew = Signal(), Signal(), Signal(init=1)
        for strobe in (absorb, shift, renew, self.pop, self.start, self.finish):
            m.d.sync += strobe.eq(0)
        wire = Signal(reset_less=True)

        crc = Signal(CRC_WIDTH, reset_less=True)
        with m.If(renew):
            m.d.sync += crc.eq(~self.salt)
        with m.Elif(absorb):
            m.d.sync += crc.eq(crc_after(crc, wire))

        load = Signal(reset_less=True)
        if loader := self.loader:
            m.d.comb += [loader.bit.eq(wire), loader.valid.eq(shift)]
            m.d.sync += loader.begin.eq(self.finish & load)
            with m.If(self.finish):
                m.d.sync += crc.eq(~loader.checksum)

        settings = Signal(len(self.settings), reset_less=True)
        m.d.comb += [self.settings.eq(settings), self.crc.eq(crc)]
        with m.If(shift):
            m.d.sync += settings.eq(Cat(settings[1:], wire))

        unclaimed = shift
        for k, counter in enumerate(self.counters):
            m.submodules[f"words{k}"] = ResetInserter(renew)(counter)
            m.d.comb += [counter.shift.eq(unclaimed), self.words_valid[k].eq(counter.valid)]
            unclaimed = counter.later

        byte, command = Signal(8, reset_less=True), Signal()
        phase, eighth = Signal(3, reset_less=True), Signal()
        m.d.sync += [phase.eq(phase + 1), eighth.eq(phase == 6)]

        with m.FSM():
            with m.State("fetch"):  # waits for a byte
                m.d.sync += [byte.eq(self.byte), phase.eq(0), eighth.eq(0)]
                m.d.sync += [command.eq(self.byte[7]), self.identify.eq(self.byte[0])]
                m.d.sync += load.eq(self.byte[1])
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
                m.d.sync += self.start.eq((phase == 0) & ~self.identify)
                with m.If(eighth):
                    m.next = "run"
            with m.State("run"):  # waits for every rig, and for the last reply to leave
                m.d.comb += self.running.eq(1)
                with m.If((self.done | self.identify) & self.free):
                    m.d.sync += [self.finish.eq(1), renew.eq(1)]
                    m.next = "fetch"
        return m


class Replier(Block):
    """Sends a reply while the rigs get on with the next request.

    While it is `free`, `begin` takes `results`, the request's `crc`, and whether to `identify`
    instead. `bit`, `valid` and `taken` go to a `Transmitter`.
    """

    def __init__(self, registers: RegisterMap, identity: Identity) -> None:
        self.payload_bits, self.card = 8 * registers.payload_bytes, identity.payload()
        super().__init__(
            {
                "results": In(registers.results_width),
                "crc": In(CRC_WIDTH),
                **dict.fromkeys(("begin", "identify", "taken"), In(1)),
                **dict.fromkeys(("free", "bit", "valid"), Out(1)),
            }
        )

    def elaborate(self, platform: object) -> Module:
        m = Module()
        advance, identify, last = Signal(), Signal(), Signal()
        wire, crc = Signal(reset_less=True), Signal(CRC_WIDTH, reset_less=True)
        results = Signal(max(1, len(self.results)), reset_less=True)
        with m.If(self.begin):
            m.d.sync += [results.eq(self.results), crc.eq(self.crc), identify.eq(self.identify)]
        with m.Elif(advance):
            m.d.sync += [results.eq(results >> 1), crc.eq(crc_after(crc, wire))]

        card_bits = 8 * len(self.card)
        sent, card_bit = Signal(range(max(card_bits, self.payload_bits))), Signal()
        rom = Memory(shape=8, depth=len(self.card), init=self.card, attrs={"rom_style": "logic"})
        m.submodules.identity, letter = rom, rom.read_port()
        m.d.comb += letter.addr.eq(sent[3:])
        m.d.sync += card_bit.eq(letter.data.bit_select(sent[:3], 1))

        with m.FSM():
            with m.State("free"):  # waits for a request to finish
                m.d.comb += self.free.eq(1)
                with m.If(self.begin):
                    m.next = "payload"
            with m.State("payload"):  # waits for the transmitter to take each bit
                m.d.sync += [
                    self.bit.eq(Mux(identify, card_bit, results[0])),
                    last.eq(Mux(identify, sent == card_bits - 1, sent == self.payload_bits - 1)),
                    wire.eq(self.bit),
                ]
                with m.If(self.taken & last):
                    m.next = "check"
            with m.State("check"):  # waits for the transmitter to take each bit of the CRC
                # A CRC register that absorbs its own lowest bit only shifts, which sends it out.
                m.d.sync += [self.bit.eq(~crc[0]), last.eq(sent == len(crc) - 1), wire.eq(crc[0])]
                with m.If(self.taken & last):
                    m.next = "free"

        m.d.sync += [self.valid.eq(~self.free), advance.eq(self.taken & self.valid)]
        with m.If(self.taken & self.valid):
            m.d.sync += sent.eq(Mux(last, 0, sent + 1))
        return m
