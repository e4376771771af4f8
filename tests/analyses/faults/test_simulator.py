"""Skipping what equals the fault-free run must change no outcome."""

from dataclasses import astuple

import numpy as np
import pytest
from amaranth import Cat, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron import faults, load_design
from bitneuron.analyses.faults import simulator
from bitneuron.analyses.faults.campaign import Options, PortCampaign, RigCampaign
from bitneuron.analyses.run import typical_rows
from bitneuron.designs.plain import PlainPorts
from bitneuron.sim.fast import Machine, checkpoints
from tests.networks.iris import FIXTURES

STIMULUS = np.random.default_rng(0).integers(0, 2, (120, 1))


class Chaser(wiring.Component):
    """Follows pointers through a RAM, and writes whole rows and halves of rows on the way."""

    i: In(1)
    o: Out(1)
    alarm: Out(1)

    def __init__(self, depth=8):
        super().__init__()
        self.depth = depth

    def elaborate(self, platform):
        m = Module()
        rows = [(37 * k + 11) % 256 for k in range(self.depth)]
        m.submodules.ram = ram = Memory(shape=8, depth=self.depth, init=rows)
        read, write = ram.read_port(), ram.write_port(granularity=4)
        time = Signal(6)
        trail = Signal(4)
        m.d.sync += [time.eq(time + 1), trail.eq(Cat(read.data[6] & self.i, trail))]
        m.d.comb += [read.addr.eq(read.data + time), read.en.eq(time[1:3] == 0)]
        m.d.comb += [
            write.addr.eq(time),
            write.data.eq(time * 5),
            write.en.eq(Cat(self.i, time[3])),
        ]
        m.d.comb += [self.o.eq(trail[3] & time[0]), self.alarm.eq(trail == 15)]
        return m


@pytest.fixture(autouse=True)
def many_checkpoints(monkeypatch):
    monkeypatch.setattr(simulator, "_OVERHEAD", 100)
    monkeypatch.setattr(simulator, "_MIN_CLOCKS_TO_SKIP", 0)


def both_ways(make, runs, monkeypatch):
    """Whether skipping gives the same harm, and the share of the lane-clocks that it takes."""
    work, step = [], Machine.step

    def counted(machine, clocks=1, *arguments, **keywords):
        work[-1] += machine.lanes * clocks
        return step(machine, clocks, *arguments, **keywords)

    monkeypatch.setattr(Machine, "step", counted)
    found = []
    for skip in (True, False):
        work.append(0)
        harms = make().one_at_a_time(runs, skip=skip)
        assert any(0 < harm.failed < 1 for harm in harms.values())
        found.append({name: repr(astuple(harm)) for name, harm in harms.items()})
    return found[0] == found[1], work[0] / work[1]


def chaser(depth, **options):
    ports = PlainPorts(load_design(Chaser, depth=depth))
    return lambda: PortCampaign(ports, ports.stimulus(STIMULUS), Options(seed=0, **options))


@pytest.mark.parametrize(
    ("depth", "options"),
    [(8, {}), (64, {}), (8, {"detect": "alarm"}), (8, {"at": ["own.ram.*", "*addr"]})],
)
def test_on_plain_ports(depth, options, monkeypatch):
    same, share = both_ways(chaser(depth, **options), 4000 // depth // 4, monkeypatch)
    assert same
    assert share < 0.6


def test_with_stuck_bits(monkeypatch):
    assert both_ways(chaser(64, model="stuck-1"), 1, monkeypatch)[0]


def test_a_live_row_that_is_taken_for_dead_shows(monkeypatch):
    monkeypatch.setattr(checkpoints.RamTrace, "add", lambda *_: None)
    assert not both_ways(chaser(64), 4, monkeypatch)[0]


@pytest.mark.parametrize("name", ["relu-apc", FIXTURES / "folded-network-v2.json"])
def test_in_a_rig_with_its_harness(name, monkeypatch):
    design = load_design(name)
    rows = typical_rows(design, 3, seed=0)
    bits = design.length if design.labels else 60

    def make():
        return RigCampaign(design, rows, Options(seed=0), bits=bits, harness=True)

    assert both_ways(make, len(rows), monkeypatch)[0]


def test_a_dask_cluster_gives_the_same_report(dask):
    for design, options in (Chaser, {"stimulus": STIMULUS}), ("tanh", {"rate": [0.01, 0.1]}):
        report = faults(design, executor=dask, runs=40, **options)
        assert report.as_json() == faults(design, runs=40, **options).as_json()
