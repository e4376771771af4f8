import json
import subprocess
import sys
from pathlib import Path

import pytest

from bitneuron import BitneuronError, load_design, sweep
from tests.agreement import assert_simulators_agree

SOURCE = """\
from amaranth import *
from amaranth.lib import wiring
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out


class Both(wiring.Component):
    i: In(2)
    o: Out(1)
    units = "bipolar"

    def __init__(self, *, invert=0):
        self.invert = invert
        super().__init__()

    def ideal(self, x):
        return x * x

    def elaborate(self, platform):
        m = Module()
        last = Signal(init=1)
        m.d.sync += last.eq(self.i[0] == self.i[1])
        m.d.comb += self.o.eq(last ^ self.invert)
        return m
"""


@pytest.fixture
def block(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def write(old="", new=""):
        assert old in SOURCE
        Path("mine.py").write_text(SOURCE.replace(old, new))
        return "mine.py:Both"

    return write


def counts(output):
    return [point["count"] for point in json.loads(output)["curves"][0]["points"]]


def test_a_block_is_swept_against_its_own_chain_and_its_ideal(cli, block):
    status, output, _ = cli("sweep", block(), "--bits", 100_000, "--json")
    result = json.loads(output)
    assert (status, result["design"], result["verdict"]) == (0, "Both", "pass")
    assert result["units"] == "bipolar"
    assert result["curves"][0]["bias"] < 2 / 100_000
    assert result["curves"][0]["distance_from_ideal"] < 4 / 100_000**0.5
    inverted = cli("sweep", block(), "--bits", 100_000, "--json", "--set", "invert=1")[1]
    assert counts(inverted) == [100_000 - count for count in counts(output)]


def test_a_block_is_exported_built_and_run_on_the_virtual_board(cli, block, tmp_path):
    assert cli("verilog", block(), "-o", "both.v")[0] == 0
    assert "module bitneuron_Both(" in Path("both.v").read_text()
    assert_simulators_agree(load_design(block()).rig(), tmp_path)
    size = "sweep", block(), "--bits", 300, "--json"
    assert counts(cli(*size, "--on", "virtual")[1]) == counts(cli(*size)[1])
    status, output, _ = cli("build", block(), "--copies", 2, "--clock", 18, "--json")
    assert status == 0
    assert json.loads(output)["copies"] == 2
    assert Path(json.loads(output)["bitstream"]).stat().st_size > 30_000


def test_an_edited_block_is_not_taken_from_the_cache(cli, block):
    before = counts(cli("sweep", block(), "--json")[1])
    assert counts(cli("sweep", block("] == self", "] != self"), "--json")[1]) != before


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("class Both", "class Other", "no design 'Both': it has Other (line 7)"),
        (
            "o: Out(1)",
            "o: Out(2)",
            "line 16: ideal must give 2 values",
        ),
        ("i: In(2)", "x: In(2)", "line 22: AttributeError"),
        ("o: Out(1)", "o: In(1)", "line 7: the block has no output"),
        ("(wiring.Component)", "", "line 7: a block must be an amaranth.lib.wiring.Component"),
        ("import In, Out", "import Inn", "line 4: ImportError"),
        ("def ideal(self, x):", "def ideal(self, x)", "line 16: SyntaxError"),
        ("= invert\n", "= 1 // invert\n", "line 13: ZeroDivisionError"),
        ("self.i[1]", "self.i[2]", "line 22: IndexError"),
        ("x * x", "x.real.no", "line 17: AttributeError"),
        ("        return m\n", "", "line 7: UserWarning: .elaborate() returned None"),
        ("        super().__init__()\n", "", "line 7: the block's __init__ must call super"),
        ("m.d.sync += last.eq(", "m.d.comb += last.eq(last ^ ", "combinational loop through"),
        ("last = Signal(init=1)", "last = Signal(); m.domains.sync = ClockDomain()", "sync domain"),
        ("init=1", "reset_less=True", "line 21: start could not restore the reset_less register"),
        (
            "last = Signal(init=1)",
            "m.submodules.r = r = Memory(shape=1, depth=2, init=[]); last = r.write_port().data",
            "line 21: start could not restore the memory r",
        ),
        (
            "m.d.sync += last",
            "m.d.pixel += last",
            "line 21: start could not restore last, as it is not in the rig",
        ),
    ],
)
@pytest.mark.filterwarnings("ignore::amaranth.hdl.UnusedElaboratable")
def test_a_mistake_is_reported_at_the_users_line(refused, block, old, new, message):
    line = refused("sweep", block(old, new))
    assert "mine.py" in line
    assert message in line


def test_other_mistakes(refused, block):
    assert "no such file" in refused("sweep", "absent.py:Both")
    assert "no parameter 'gain'" in refused("sweep", block(), "--set", "gain=1")
    assert "mine.py:Name" in refused("sweep", "mine.py")
    assert "it is also an input" in refused("verilog", block(), "-o", "mine.py")
    assert "Python source" in refused("sweep", block(), "--csv", "helper.py")


@pytest.mark.parametrize(
    ("statement", "cause"),
    [
        ("m.submodules += Instance('SB_LUT4', o_O=Signal())", "cannot simulate an Instance"),
        ("m.d.sync += Assert(self.i != 3, 'both')", "both"),
    ],
)
def test_what_stops_amaranths_simulator_gets_one_line(refused, block, statement, cause):
    design = block("return m", f"{statement}; return m")
    assert cause in refused("sweep", design, "--on", "amaranth", "--bits", 20, "--values", 127)


def test_a_blocks_prints_and_parameters_of_other_types(cli, block):
    design = block("invert=0):", "invert=False, gain=0.5):\n        print(invert, gain)")
    _, output, errors = cli("sweep", design, "--set", "invert=True", "--set", "gain=2.5", "--json")
    assert json.loads(output)["parameters"]["invert"] is True
    assert "True 2.5" in errors


def test_nothing_follows_the_one_line_when_python_exits(block):
    command = [sys.executable, "-m", "bitneuron", "sweep", block("self.i[1]", "self.i[2]")]
    run = subprocess.run(command, capture_output=True, text=True)
    assert (run.returncode, len(run.stderr.splitlines())) == (2, 1)


def test_amaranth_warns_of_a_forgotten_submodule_before_python_exits(block):
    design = block("m = Module()", "m, self.lost = Module(), Memory(shape=1, depth=1, init=[])")
    command = [sys.executable, "-m", "bitneuron", "sweep", design]
    run = subprocess.run(command, capture_output=True, text=True, check=True)
    assert "created but never used" in run.stderr


def test_a_block_gets_the_helper_beside_it_and_never_another_of_that_name(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [*sys.path])
    for invert in (0, 1):
        (folder := tmp_path / str(invert)).mkdir()
        (folder / "inverting.py").write_text(f"INVERT = {invert}")
        late = "import inverting; m.d.comb += self.o.eq(last ^ inverting.INVERT)"
        (folder / "mine.py").write_text(
            SOURCE.replace("m.d.comb += self.o.eq(last ^ self.invert)", late)
        )
    assert sweep(f"{tmp_path}/0/mine.py:Both", bits=100, values=0)["output"].counts == [100]
    with pytest.raises(BitneuronError, match=r"inverting would be .*0/inverting.py, and not"):
        load_design(f"{tmp_path}/1/mine.py:Both")
    del sys.modules["inverting"]
