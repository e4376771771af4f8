"""Roles, ties, shared groups and ideals: as attributes in either language, or in a TOML file."""

import tomllib

import numpy as np
import pytest
from amaranth import Module, Signal, signed
from amaranth.lib import wiring
from amaranth.lib.data import ArrayLayout
from amaranth.lib.memory import Memory
from amaranth.lib.wiring import In, Out

from bitneuron import BitneuronError, exact_transfer, load_design, run, sweep

POLYNOMIAL = """
`include "size.vh"
module poly #(parameter GATED = 0) (input [`N-1:0] x, input [`N:0] w, input enable, output z);
  pick p(x[0] + x[1] + 2'd0, w, picked);
  assign z = picked & (enable || !GATED);
endmodule
"""
DESCRIPTION = """
verilog = ["rtl/poly.v"]
module = "poly"
include = ["lib"]
defines = { DEGREE = 2 }
parameters = { GATED = 1 }
ideal = "w[0] * (1 - x)**2 + 2 * w[1] * x * (1 - x) + w[2] * x**2"

[ports]
x = "copies"
w = "streams"
enable = 1
"""


@pytest.fixture
def described(tmp_path):
    files = {
        "rtl/poly.v": POLYNOMIAL,
        "lib/size.vh": "`define N `DEGREE",
        "lib/pick.v": "module pick(input [1:0] k, input [2:0] w, output z); assign z = w[k];"
        " endmodule",
        "poly.toml": DESCRIPTION,
    }
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    return tmp_path / "poly.toml"


def test_a_toml_file_describes_untouched_verilog(described):
    result = sweep(described, bits=64)
    assert [each.name for each in result.design.takes] == ["x", "w[0]", "w[1]", "w[2]"]
    assert (result.verdict.outcome, result["z"].bias) == ("pass", pytest.approx(0, abs=1e-9))
    assert run(described, x=0.5, w=[0.1, 0.2, 0.9]) == pytest.approx(0.35, rel=0.05)
    described.write_text(DESCRIPTION.replace("enable = 1", "enable = 0"), "utf-16")
    assert sweep(described, bits=8).verdict.outcome == "fail"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"copies"', '"copy"', "x has the unknown role 'copy'"),
        ('"copies"', '"clock"', "x has 2 bits, and a clock has one"),
        ('"copies"', '{ role = "word", count = 3 }', "x has 2 bits, which is not 3 equal words"),
        ('"copies"', '{ role = "word", point = 3 }', "unknown key 'point'"),
        ('x = "copies"', "", "give 'x' one: add it under [ports]"),
        ("enable = 1", "enable = 2", "enable has 1 bit, so it cannot be tied to 2"),
        ("enable = 1", "enabled = 1", "no port 'enabled'"),
        ("enable = 1", "z = 1", "z is an output"),
        ("enable = 1", "enable", "not TOML"),
        ("include", "includes", "unknown key 'includes'"),
        ('["lib"]', '["libs"]', "libs: there is no such folder"),
        ("rtl/", "src/", "src/poly.v: No such file"),
        ("w[2]", "w[3]", "ideal cannot be worked out"),
        ("w[2]", "v", "ideal uses v"),
        ("[ports]", 'shared = [["x", "v"]]\n[ports]', "shared has 'v'"),
        ("[ports]", 'shared = ["x"]\n[ports]', "shared must be a list of groups"),
    ],
)
def test_a_mistake_in_the_file_gets_one_line_that_names_it(described, old, new, cause):
    described.write_text(DESCRIPTION.replace(old, new))
    with pytest.raises(BitneuronError) as caught:
        sweep(described, bits=8).verdict  # noqa: B018
    assert str(caught.value).startswith(f"{described}: ") and cause in str(caught.value)


def test_a_toml_file_may_state_its_version_and_a_later_one_is_refused(described):
    described.write_text("version = 1\n" + DESCRIPTION)
    assert len(load_design(described).takes) == 4
    described.write_text("version = 2\nnew_key = 1\n" + DESCRIPTION)
    with pytest.raises(BitneuronError, match="version must be 1, not 2"):
        load_design(described)


def test_a_wide_input_with_no_role_is_refused_with_a_file_to_start_from(tmp_path, cli):
    (path := tmp_path / "products.v").write_text(
        '(* ideal = "a * b" *) module products(input [1:0] a, b, output [1:0] y);'
        "assign y = a & b; endmodule"
    )
    status, _, message = cli("sweep", path)
    start = message.partition("\n\n")[2]
    assert status == 2 and tomllib.loads(start)["ports"] == {"a": "", "b": ""}
    (file := tmp_path / "products.toml").write_text(start.replace('""', '"streams"'))
    assert sweep(file, bits=64).verdict.outcome == "pass"
    assert run(file, a=[0.5, 0.8], b=[0.5, 0.25]) == pytest.approx([0.25, 0.2], abs=0.02)


def test_verilog_attributes_declare_the_same(tmp_path):
    (path := tmp_path / "edge.v").write_text("""
      (* ideal = "abs(a - b) * (level + 2) / 4", shared = "[['a', 'b']]", tolerance = "1e-9",
         ports = "{ level = 'word' }" *)
      module top(input a, b, input signed [1:0] level, (* role = "random" *) input [1:0] u,
                 output z);
        assign z = (a ^ b) && level + 2 > $signed({1'b0, u});
      endmodule""")
    assert sweep(path, bits=256).verdict.outcome == "pass"
    assert run(path, a=0.9, b=0.1, level=-1, bits=20_000) == pytest.approx(0.2, abs=0.01)


class Roberts(wiring.Component):
    x: In(4)
    select: In(1)
    o: Out(1)
    ports = {"x": "streams"}  # noqa: RUF012
    shared = (("x",),)

    def ideal(self, x, select):
        return select * abs(x[0] - x[3]) + (1 - select) * abs(x[1] - x[2])

    def elaborate(self, platform):
        m, (a, b, c, d) = Module(), self.x
        m.d.comb += self.o.eq(self.select & (a ^ d) | ~self.select & (b ^ c))
        return m


def test_only_the_streams_of_a_group_share_a_generator():
    row = [0.9, 0.1, 0.1, 0.6, 0.5]
    assert exact_transfer(Roberts, bits=8, p=[row])["output"].mean == pytest.approx(0.15)
    assert run(Roberts, x=row[:4], select=0.5, bits=20_000) == pytest.approx(0.15, abs=0.01)
    assert sweep(Roberts, bits=8, correlation="shared").verdict.outcome == "fail"


class Multiplier(wiring.Component):
    a: In(signed(8))
    b: In(4)
    y: Out(signed(12))

    def elaborate(self, platform):
        m, product = Module(), Signal(signed(12))
        m.d.sync += [product.eq(self.a * self.b), self.y.eq(product)]
        return m


@pytest.mark.parametrize("latency", [2, 1])
def test_a_binary_module_is_read_after_its_latency(tmp_path, latency):
    (file := tmp_path / "multiplier.toml").write_text(f"""
        python = "{__file__}"
        module = "Multiplier"
        ideal = "a * b"
        latency = {latency}
        [ports]
        a = {{ role = "word", fraction = 7 }}
        b = "word"
        y = {{ role = "word", fraction = 7 }}""")
    a, b = np.array([-1, 0.5, 127 / 128]), np.array([15, 3, 15])
    assert sweep(file, bits=2).verdict.outcome == ("none" if latency == 2 else "fail")
    if latency == 2:
        assert run(file, a=a, b=b).tolist() == (a * b).tolist()
        assert run(file, a=a, b=b, on="amaranth").tolist() == (a * b).tolist()
    else:
        with pytest.raises(BitneuronError, match="y of Multiplier is 0 at"):
            run(file, a=a, b=b)


class Echo(wiring.Component):
    """Gives the first contents of its RAM, and then its input, eight steps late."""

    i: In(1)
    o: Out(1)

    def elaborate(self, platform):
        m, at = Module(), Signal(3)
        m.submodules.ram = ram = Memory(shape=1, depth=8, init=[1, 0, 1])
        read, write = ram.read_port(domain="comb"), ram.write_port()
        m.d.comb += [read.addr.eq(at), write.addr.eq(at), write.data.eq(self.i), write.en.eq(1)]
        m.d.comb += self.o.eq(read.data)
        m.d.sync += at.eq(at + 1)
        return m


def test_every_run_finds_a_ram_as_it_was_at_power_on():
    design = load_design(Echo, source="ramp")
    assert run(design, value=[1, 1, 0], bits=12, on="amaranth") * 12 == pytest.approx([6, 6, 2])


def test_no_output_replaces_a_source_that_the_file_names(described, refused):
    assert "an input" in refused("sweep", described, "--csv", described.parent / "lib/size.vh")


@pytest.mark.parametrize("count", [{}, {"count": 2}])
def test_an_array_of_signed_words_is_signed_whether_or_not_its_count_is_declared(count):
    class Difference(wiring.Component):
        ports = {"x": {"role": "word", **count}, "y": "word"}  # noqa: RUF012

        def __init__(self):
            super().__init__({"x": In(ArrayLayout(signed(4), 2)), "y": Out(signed(5))})

        def elaborate(self, platform):
            m = Module()
            m.d.comb += self.y.eq(self.x[0] - self.x[1])
            return m

    assert [(each.low, each.high) for each in load_design(Difference).takes] == [(-8, 7)] * 2
