"""Any design between two valid/ready streams."""

from itertools import groupby

from amaranth import Cat, ClockDomain, EnableInserter, Module, Shape, Signal, Value
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from bitneuron.boards.host.fingerprint import image_file
from bitneuron.cores.beats import Frame, ImageIntake, Intake, Outlet
from bitneuron.designs.design import Design
from bitneuron.hdl.block import Block
from bitneuron.hdl.image_loader import CRC_WIDTH, ImageLoader
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.runners.ports import Port
from bitneuron.support.errors import BitneuronError, require_range


class Core(Block):
    """Takes rows of a design's input codes on `i`, and gives their counts on `o`, in order.

    `inputs` and `outputs` are the rows' frames, and `takes` and `gives` their numbers. If there are
    `labels`, the index of the winning one comes before the counts. `flags` come after them: a
    network's `saturated` is 1 if a hidden layer clipped on that row. Every row is run for `bits`
    bits from the rig's `seed`, so equal rows give equal counts.

    A row is latched, so `i` may change once it is taken. `latency` is the clocks from its last beat
    to the first of its answer, and `interval` those from row to row, if neither side waits.

    If there is an `image_file`, its data must come as one packet on `image` after each reset, and
    another may come between rows. No row is taken unless `image_loaded` is high, and then
    `image_checksum` says which image it was.
    """

    def __init__(self, design: Design, *, bits: int, seed: int) -> None:
        if not (design.takes and design.gives):
            raise BitneuronError(f"{design.title} needs inputs and outputs to be a core")
        self.design, self.seed, rig = design, seed, design.rig()
        self.labels = design.labels
        design.require_length(bits)
        require_range("bits", bits, 1, rig.max_bits)
        self.bits = bits = int(bits)
        self.image_file = image_file(rig)
        # A user's rig keeps its widths, since its results need not be counts of at most `bits`.
        has_counts = design.results_are_counts
        self._loaded, self._engine = rig.loaded, rig.at_length(bits) if has_counts else rig
        ports = list(dict.fromkeys(each.port for each in design.takes))
        self.takes = sorted(design.takes, key=lambda each: ports.index(each.port))
        self.gives = design.gives
        settings = {name: Port.of(name, port.shape) for name, port in rig.settings.items()}
        self.input_widths = [settings[each.port].element_width for each in self.takes]

        self.output_shapes = [each.wires(self._engine).shape() for each in self.gives]
        if self._engine is rig and has_counts:
            spare = len(rig.bits) - bits.bit_length()
            self.output_shapes = [
                Shape(shape.width - spare * (shape.width >= len(rig.bits)), shape.signed)
                for shape in self.output_shapes
            ]
        self._intake = Intake(Frame.fitting(self.input_widths, serial=bool(rig.loaded)))
        given = {each.port for each in self.gives}
        self.flags = [name for name in rig.results if name == "saturated" and name not in given]
        shapes = [*self.output_shapes, *(Shape(1) for _ in self.flags)]
        self._outlet = Outlet(shapes, chooses=bool(self.labels), flags=len(self.flags))
        self.inputs, self.outputs = self._intake.frame, self._outlet.frame
        sending = self._outlet.latency + self.outputs.beats
        timing = self._engine.timing(bits)
        self.latency = timing.latency + 1 + self._outlet.latency
        if self._engine.pipelined:
            self.interval = max(self.inputs.beats - 1 + timing.interval, 1 + sending)
        else:
            self.interval = self.inputs.beats + timing.interval + sending
        members = {"i": In(self.inputs.signature), "o": Out(self.outputs.signature)}
        if self.image_file:
            if self._engine.pipelined:
                raise BitneuronError(f"{design.title} cannot both overlap rows and load an image")
            members["image"] = In(ImageIntake.frame.signature)
            members |= {"image_loaded": Out(1), "image_checksum": Out(CRC_WIDTH)}
        super().__init__(members)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.intake = intake = self._intake
        m.submodules.outlet = outlet = self._outlet
        wiring.connect(m, wiring.flipped(self.i), intake.i)
        wiring.connect(m, outlet.o, wiring.flipped(self.o))
        self._latch(m)
        m.d.comb += [self._engine.seed.eq(self.seed), self._engine.bits.eq(self.bits)]
        numbers = [each.wires(self._engine) for each in self.gives]
        numbers += [getattr(self._engine, name) for name in self.flags]
        results = [outlet.numbers[f"n{k}"].eq(number) for k, number in enumerate(numbers)]
        if self._engine.pipelined:
            self._pipelined(m, self._engine, results)
        else:
            self._in_turn(m, self._engine, results)
        return m

    def _in_turn(self, m: Module, rig: Rig, results: list[object]) -> None:
        """One row at a time. The rig holds its results until the next start."""
        intake, outlet, start, busy = self._intake, self._outlet, Signal(), Signal()
        can_accept = ~busy
        if rig.image and self.image_file:
            in_mid_row = intake.index != 0
            loader = ImageLoader(rig.image, self.image_file.design_hash)
            m.submodules.rig = loader.attach(rig)
            m.submodules.image = image = ImageIntake(loader)
            wiring.connect(m, wiring.flipped(self.image), image.i)
            m.d.comb += [
                image.can_accept.eq(~busy & ~in_mid_row),
                self.image_loaded.eq(image.loaded),
                self.image_checksum.eq(loader.checksum),
            ]
            # An image goes before any row that has not begun.
            can_accept &= image.loaded & (in_mid_row | ~self.image.valid)
        else:
            m.submodules.rig = rig
        m.d.sync += [start.eq(intake.complete), busy.eq(intake.complete | busy & ~outlet.taken)]
        m.d.comb += [
            *results,
            rig.start.eq(start),
            intake.can_accept.eq(can_accept),
            outlet.full.eq(busy & ~start & rig.done),
        ]

    def _pipelined(self, m: Module, engine: Rig, results: list[object]) -> None:
        """Results go into a register, and everything stalls while the next ones wait for it."""
        intake, outlet, moving = self._intake, self._outlet, Signal()
        interval = engine.timing(self.bits).interval
        holding = Signal(range(interval))
        m.submodules.rig = EnableInserter(moving)(engine)
        m.d.comb += [
            moving.eq(~(engine.done & outlet.full)),
            intake.can_accept.eq(moving & (holding == 0)),
            engine.start.eq(intake.complete),
        ]
        with m.If(intake.complete):
            m.d.sync += holding.eq(interval - 1)
        with m.Elif(moving & (holding != 0)):
            m.d.sync += holding.eq(holding - 1)
        with m.If(engine.done & moving):
            m.d.sync += [*results, outlet.full.eq(1)]
        with m.If(outlet.taken):
            m.d.sync += outlet.full.eq(0)

    def _latch(self, m: Module) -> None:
        """Take each number from its beat to its setting, or into the rig if that is loaded."""
        intake, lane, first = self._intake, self.inputs.lane, 0
        for name, numbers in groupby(self.takes, key=lambda each: each.port):
            port, width = Value.cast(getattr(self._engine, name)), self.input_widths[first]
            places = range(first, first := first + len(list(numbers)))
            arriving = intake.advance
            if self.inputs.serial:
                arriving &= (intake.index >= places.start) & (intake.index < places.stop)
            if name in self._loaded:
                m.d.comb += [
                    port.eq(intake.beat),
                    getattr(self._engine, f"{name}_valid").eq(arriving),
                ]
                continue
            held = Signal(len(port), name=f"{name}_held", reset_less=True)
            m.d.comb += port.eq(held)
            with m.If(arriving):
                if self.inputs.serial:
                    m.d.sync += held.eq(Cat(held[width:], intake.beat[:width]))
                else:
                    m.d.sync += held.eq(Cat(intake.beat[k * lane :][:width] for k in places))


class AxiCore(Block):
    """`core` with AXI4-Stream's names, on `aclk`. `aresetn` is synchronous and active low."""

    def __init__(self, core: Core) -> None:
        self.core = core
        streams = {"s_axis": core.i, "m_axis": core.o}
        self._wires: dict[str, tuple[wiring.Flow, Value]] = {}
        if core.image_file:
            streams["s_axis_image"] = core.image
            self._wires["image_loaded"] = Out, core.image_loaded
            self._wires["image_checksum"] = Out, core.image_checksum
        for name, port in streams.items():
            flow = Out if port is core.o else In
            self._wires[f"{name}_tdata"] = flow, port.payload.data
            self._wires[f"{name}_tlast"] = flow, port.payload.last
            self._wires[f"{name}_tvalid"] = flow, port.valid
            self._wires[f"{name}_tready"] = flow.flip(), port.ready
        members = {name: flow(len(wire)) for name, (flow, wire) in self._wires.items()}
        super().__init__({"aclk": In(1), "aresetn": In(1), **members})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.domains.sync = sync = ClockDomain(local=True)
        m.submodules.core = self.core
        m.d.comb += [sync.clk.eq(self.aclk), sync.rst.eq(~self.aresetn)]
        for name, (flow, wire) in self._wires.items():
            port = getattr(self, name)
            if flow == In:
                m.d.comb += wire.eq(port)
            elif name.endswith(("_tvalid", "_tready")):
                m.d.comb += port.eq(wire & self.aresetn)  # No transfer happens during a reset.
            else:
                m.d.comb += port.eq(wire)
        return m
