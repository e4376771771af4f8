import subprocess
from random import Random

import numpy as np
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from bitneuron.designs.verilog.module import Verilog
from bitneuron.sim.fast import Kernel, Machine
from tests.designs.verilog.generated import INPUTS, OUTPUTS, RESETS, module

CLOCKS = 60
NAMES = [f"y{k}" for k in range(OUTPUTS)]


def under_icarus(path, reset, inputs):
    """The outputs before each edge, after one clock of reset, which loads the first `a`."""
    active = RESETS[reset][2]
    steps = [
        "".join(f"{name} = {values[t, 0]}; " for name, values in inputs.items())
        + f'#1 $display("{"%d " * OUTPUTS}", {", ".join(NAMES)}); clk = 1; #1 clk = 0;'
        for t in range(CLOCKS)
    ]
    bench = [
        f"module bench; reg clk = 0, {reset} = {active}; wire [11:0] {', '.join(NAMES)};",
        *(f"reg [{width - 1}:0] {name} = 0;" for name, (width, _) in INPUTS.items()),
        f"top top(clk, {reset}, {', '.join([*INPUTS, *NAMES])});",
        f"initial begin a = {inputs['a'][0, 0]}; #1 clk = 1; #1 clk = 0; {reset} = {1 - active};",
        *steps,
        "end endmodule",
    ]
    path.with_name("bench.v").write_text("\n".join(bench))
    subprocess.run(["iverilog", "-g2005", "bench.v", path.name], cwd=path.parent, check=True)
    printed = subprocess.check_output(["vvp", "a.out"], cwd=path.parent, text=True)
    return np.array(printed.split(), int).reshape(CLOCKS, OUTPUTS)


@settings(max_examples=6, phases=[Phase.generate])
@given(seed=st.integers(0, 2**32), reset=st.sampled_from(list(RESETS)))
def test_imported_verilog_agrees_with_icarus(tmp_path_factory, seed, reset):
    path = tmp_path_factory.mktemp("generated") / "top.v"
    path.write_text(module(Random(seed), reset))
    rng = np.random.default_rng(seed)
    inputs = {
        name: rng.integers(0, 2**width, (CLOCKS, 1)) - signed * 2 ** (width - 1)
        for name, (width, signed) in INPUTS.items()
    }
    kernel = Kernel(Verilog(path, "top"), streamed=list(INPUTS), recorded=NAMES)
    seen = Machine(kernel).step(CLOCKS, inputs)
    imported = np.column_stack([seen[name] for name in NAMES])
    np.testing.assert_array_equal(imported, under_icarus(path, reset, inputs))
