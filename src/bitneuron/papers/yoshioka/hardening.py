"""Harm from bit flips against cells, for two stream ReLUs and a binary one, plain and hardened."""

from dataclasses import dataclass

import numpy as np
from amaranth import Module, Mux, signed
from amaranth.lib.wiring import In, Out

from bitneuron.analyses.faults.campaign import Options, RigCampaign
from bitneuron.designs.design import Design, Quantity
from bitneuron.designs.relu import ReluAccumulator, ReluApc
from bitneuron.hdl.block import Block
from bitneuron.hdl.rigs.binary import BinaryRig
from bitneuron.papers.report.content import Section
from bitneuron.sim.area import Area, area
from bitneuron.support.text import TextTable, significant

BITS, WIDTH, INPUTS = 1024, 8, 4
RUNS, RATE = 256, 0.001
_CLOCKS_AT_THE_RATE = 1 << 20
"""In all the runs of a design together, so that short runs get as many flips as long ones."""


class _BinaryBlock(Block):
    """max(x, 0) of the mean of the words `x0`, `x1` and so on, in a register."""

    latency = 1

    def __init__(self) -> None:
        inputs = {f"x{k}": In(signed(WIDTH)) for k in range(INPUTS)}
        super().__init__(inputs | {"y": Out(WIDTH - 1)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        total = sum((getattr(self, f"x{k}") for k in range(1, INPUTS)), start=self.x0)
        mean = total >> INPUTS.bit_length() - 1
        m.d.sync += self.y.eq(Mux(mean[-1], 0, mean))
        return m


@dataclass(frozen=True, kw_only=True, eq=False)
class BinaryRelu(Design):
    """What the stream ReLUs compute, on fixed-point words from -1 to 1."""

    name = f"binary, {WIDTH} bits"

    def plain_block(self) -> Block:
        return _BinaryBlock()

    def rig(self) -> BinaryRig:
        return BinaryRig(_BinaryBlock(), interval=1)

    @property
    def takes(self) -> tuple[Quantity, ...]:
        names = (f"x{k}" for k in range(INPUTS))
        return tuple(Quantity(name, name).as_word(signed(WIDTH), WIDTH - 1) for name in names)

    @property
    def gives(self) -> tuple[Quantity, ...]:
        return (Quantity("y", "y").as_word(_BinaryBlock().y.shape(), WIDTH - 1),)


class _OnceLoaded(RigCampaign):
    """Strikes the binary ReLU only while its register holds a result, as in use it always does."""

    first_clock = 2 + _BinaryBlock.latency  # Its rig takes two clocks to start.


@dataclass(frozen=True)
class _Row:
    cells: Area
    one_flip: float
    at_the_rate: float


def _measure(design: Design, kind: type[RigCampaign], seed: int) -> _Row:
    x = np.random.default_rng(seed).uniform(-1, 1 - 2 ** (1 - WIDTH), (RUNS, 1))
    campaign = kind(design, x.repeat(len(design.takes), 1), Options(seed=seed), bits=BITS)
    harms = campaign.one_at_a_time(RUNS).values()
    mean_square = sum(h.runs * h.error**2 for h in harms) / sum(h.runs for h in harms)
    at_the_rate = campaign.at_rate(RATE, _CLOCKS_AT_THE_RATE // campaign.bench.clocks).error
    return _Row(area(design.plain_block()), mean_square**0.5, at_the_rate)


def section(seed: int) -> Section:
    """Strike and synthesise each ReLU, as it is and with every register in triplicate."""
    rows = {}
    for harden in (), ("*",):
        for design, kind in (
            (ReluApc(harden=harden), RigCampaign),
            (ReluAccumulator(length_width=BITS.bit_length(), harden=harden), RigCampaign),
            (BinaryRelu(harden=harden), _OnceLoaded),
        ):
            rows[design.name, bool(harden)] = _measure(design, kind, seed)
    machine, accumulator, binary = list(rows.values())[:3]
    hardened = {name: row for (name, is_hardened), row in rows.items() if is_hardened}
    cheapest = min(hardened, key=lambda name: hardened[name].cells.luts)
    return Section(
        "Bit flips against cells, with triple redundancy",
        [
            "The paper argues for state machines because they bear faults. The usual way to bear "
            "them is triple modular redundancy: each register in triplicate, with a voter. Here "
            f"the paper's FSM ReLU, the accumulator ReLU and a binary one, each of {INPUTS} "
            "inputs, are struck and synthesised both ways. Generators and counters are not struck, "
            "and not counted.",
            TextTable(
                "iCE40 cells from Yosys, and the root-mean-square change of the output in bipolar "
                f"units, for streams of {BITS:,} bits",
                ["design", "LUTs", "flip-flops", "one flip", f"{RATE:g} flips a bit a clock"],
                [
                    [
                        f"{name}, hardened" if is_hardened else name,
                        *map(str, (row.cells.luts, row.cells.ffs)),
                        *map(significant, (row.one_flip, row.at_the_rate)),
                    ]
                    for (name, is_hardened), row in rows.items()
                ],
            ),
            f"One flip moves the accumulator {accumulator.one_flip / machine.one_flip:.0f} times "
            f"as far as the state machine, and binary {binary.one_flip / machine.one_flip:.0f} "
            f"times. But a stream is exposed for {BITS:,} clocks and a word for one, so at the "
            f"same rate binary moves {binary.at_the_rate / machine.at_the_rate:.2g} times as far "
            "as the state machine. Hardened, the most that one flip does to any of them is "
            f"{max(row.one_flip for row in hardened.values()):g}, and the smallest is {cheapest}, "
            f"with {hardened[cheapest].cells.luts} LUTs against the plain state machine's "
            f"{machine.cells.luts}. A hardened design fails when two copies flip on one clock, "
            "which is so rare here that its figure in the last column is rough.",
        ],
    )
