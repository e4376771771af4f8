"""RTL that is not stochastic, in rigs: Amaranth's FIFO and CRC, and a small RISC-V core."""

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import crc, fifo, memory, wiring
from amaranth.lib.wiring import In, Out

from bitneuron.hdl.rigs.rig import Rig

LOAD, IMMEDIATE, STORE, REGISTER, BRANCH, JAL = 0x03, 0x13, 0x23, 0x33, 0x63, 0x6F
_ALU = {"add": 0, "sll": 1, "slt": 2, "sltu": 3, "xor": 4, "srl": 5, "or": 6, "and": 7}
_BRANCHES = {"beq": 0, "bne": 1, "blt": 4, "bge": 5, "bltu": 6, "bgeu": 7}

# Insertion sort of 64 xorshift numbers, for ever. The last word of memory reads as the seed.
PROGRAM = """
        lw 1 0 2044; ori 1 1 1; addi 7 0 256
again:  addi 2 0 0
draw:   slli 3 1 13; xor 1 1 3; srli 3 1 17; xor 1 1 3; slli 3 1 5; xor 1 1 3; addi 4 2 0
look:   beq 4 0 place; lw 5 4 1020; bgeu 1 5 place; sw 5 4 1024; addi 4 4 -4; jal 0 look
place:  sw 1 4 1024; addi 2 2 4; bltu 2 7 draw; jal 0 again
"""


def assemble(text: str) -> list[int]:
    """RV32I words for statements such as `sw data base offset`, with registers as numbers."""
    statements, labels = [], {}
    for line in text.strip().splitlines():
        label, _, rest = line.rpartition(":")
        labels[label.strip()] = 4 * len(statements)
        statements += [each.split() for each in rest.split(";")]
    words = []
    for name, *operands in statements:
        a, *middle, c = (labels[x] - 4 * len(words) if x in labels else int(x) for x in operands)
        b = sum(middle)
        if name == "jal":
            offset = (c >> 20 & 1) << 19 | (c >> 1 & 1023) << 9 | (c >> 11 & 1) << 8 | c >> 12 & 255
            words.append(offset << 12 | a << 7 | JAL)
        elif name in _BRANCHES:
            high, low = (c >> 12 & 1) << 6 | c >> 5 & 63, c & 30 | c >> 11 & 1
            words.append(high << 25 | b << 20 | a << 15 | _BRANCHES[name] << 12 | low << 7 | BRANCH)
        elif name == "sw":
            words.append(c >> 5 << 25 | a << 20 | b << 15 | 2 << 12 | (c & 31) << 7 | STORE)
        else:
            kind = LOAD if name == "lw" else REGISTER if name in _ALU else IMMEDIATE
            function = 2 if name == "lw" else _ALU[name.removesuffix("i")]
            words.append((c & 4095) << 20 | b << 15 | function << 12 | a << 7 | kind)
    return words


class Core(wiring.Component):
    """RV32I's arithmetic, branches, `jal`, `lw` and `sw`, with code and data in 2 KB of RAM.

    An instruction takes three clocks, and a load four. `stored` is the word being written, or 0.
    """

    seed: In(32)
    stored: Out(32)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.ram = ram = memory.Memory(shape=32, depth=512, init=assemble(PROGRAM))
        m.submodules.registers = registers = memory.Memory(shape=32, depth=32, init=[])
        read, write, result = ram.read_port(), ram.write_port(), registers.write_port()
        first, second = registers.read_port(), registers.read_port()
        pc, word = Signal(11), Signal(32)
        kind, function, a, b = word[:7], word[12:15], first.data, second.data

        immediate = Mux(kind == STORE, Cat(word[7:12], word[25:]), word[20:]).as_signed()
        operand, address = Signal(32), Signal(11)
        m.d.comb += operand.eq(Mux((kind == REGISTER) | (kind == BRANCH), b, immediate))
        m.d.comb += address.eq(a + immediate)
        less, below = a.as_signed() < operand.as_signed(), a < operand
        value = Signal(32)
        outcomes = [
            Mux(word[30] & (kind == REGISTER), a - operand, a + operand),
            a << operand[:5],
            less,
            below,
            a ^ operand,
            Cat(a, a[-1] & word[30]).as_signed() >> operand[:5],
            a | operand,
            a & operand,
        ]
        with m.Switch(function):
            for code, outcome in enumerate(outcomes):
                with m.Case(code):
                    m.d.comb += value.eq(outcome)
        holds = Mux(function[2], Mux(function[1], below, less), a == b) ^ function[0]
        offset = Cat(0, Mux(kind == JAL, word[21:31], Cat(word[8:12], word[25:31])))

        m.d.comb += [first.addr.eq(read.data[15:20]), second.addr.eq(read.data[20:25])]
        m.d.comb += [write.addr.eq(address[2:]), write.data.eq(b), result.addr.eq(word[7:12])]
        m.d.comb += [port.en.eq(0) for port in (read, first, second)]
        m.d.comb += self.stored.eq(Mux(write.en, b, 0))
        with m.FSM():
            with m.State("fetch"):
                m.d.comb += [read.addr.eq(pc[2:]), read.en.eq(1)]
                m.next = "decode"
            with m.State("decode"):
                m.d.comb += [first.en.eq(1), second.en.eq(1)]
                m.d.sync += word.eq(read.data)
                m.next = "execute"
            with m.State("execute"):
                m.d.sync += pc.eq(pc + Mux((kind == JAL) | (kind == BRANCH) & holds, offset, 4))
                m.d.comb += [
                    read.addr.eq(address[2:]),
                    read.en.eq(kind == LOAD),
                    write.en.eq(kind == STORE),
                    result.data.eq(Mux(kind == JAL, pc + 4, value)),
                    result.en.eq(kind.matches(REGISTER, IMMEDIATE, JAL) & result.addr.any()),
                ]
                m.next = "fetch"
                with m.If(kind == LOAD):
                    m.next = "load"
            with m.State("load"):
                m.d.comb += result.data.eq(Mux(address[2:].all(), self.seed, read.data))
                m.d.comb += result.en.eq(result.addr.any())
                m.next = "fetch"
        return m


class CpuRig(Rig):
    """Sums what the core stores. Each seed sorts other numbers, so the lanes branch apart."""

    def __init__(self) -> None:
        super().__init__({"total": Out(32)})

    def datapath(self, m: Module) -> None:
        core = Core()
        m.submodules.core = self.sampled(core)
        m.d.comb += core.seed.eq(self.seed)
        self.add_integrator(m, "integrator", core.stored, self.total)


class FifoRig(Rig):
    """Sums what leaves a FIFO of 16 bytes that is written and read at random."""

    def __init__(self) -> None:
        super().__init__({"total": Out(28)})
        self.noise = self.sources.number(10)

    def datapath(self, m: Module) -> None:
        queue = fifo.SyncFIFOBuffered(width=8, depth=16)
        m.submodules.queue = self.sampled(queue)
        m.d.comb += Cat(queue.w_data, queue.w_en, queue.r_en).eq(self.noise)
        taken = Mux(queue.r_rdy & queue.r_en, queue.r_data, 0)
        self.add_integrator(m, "integrator", taken, self.total)


def crc32() -> crc.Processor:
    """Ethernet's CRC, a byte a clock."""
    return crc.catalog.CRC32_ETHERNET().create()


class CrcRig(Rig):
    """The CRC of random bytes."""

    def __init__(self) -> None:
        super().__init__({"crc": Out(32)})
        self.noise = self.sources.number(8)

    def datapath(self, m: Module) -> None:
        processor = crc32()
        m.submodules.processor = self.sampled(processor)
        m.d.comb += [processor.data.eq(self.noise), processor.valid.eq(1)]
        m.d.comb += self.crc.eq(processor.crc)
