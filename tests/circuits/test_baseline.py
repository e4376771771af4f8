import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitneuron import BitneuronError, call, circuit, faults, load_design, run
from bitneuron.circuits.fixed_point import signed_digits
from bitneuron.hdl.dividers import JkDivider
from bitneuron.hdl.fsm import Tanh
from bitneuron.hdl.rigs.rig import Timing
from bitneuron.sim.fast import Kernel, Machine
from bitneuron.sim.fast.runner import start_run
from tests.circuits.measure import FORMULAS, compiled, median, outputs, rms, rows_for

LONG_SUM = "sum(0.9**k * np.minimum(x, k / 9) - 0.8**k * np.maximum(y, k / 9) for k in range(1, 9))"
ONLY_HERE = {"np.sqrt(x)": {}, "x ** 0.45": {}, "0.3 * x - 0.77 * y": {}, "0.5 + 0 * x": {}}


@pytest.mark.parametrize("text", FORMULAS | ONLY_HERE)
def test_a_baseline_is_out_by_about_its_last_bit(text):
    design = compiled(text, **(FORMULAS | ONLY_HERE)[text])
    rows = rows_for(design)[1:]
    wanted = design.reference(rows)
    for width in (5, 11):
        (got,) = outputs(design.twin(width), rows, 1)
        # Up to a dozen words are rounded, each by 0.29 to 0.58 of the result's last bit.
        assert rms(got - wanted) <= 2 * np.ptp(wanted) / 2**width


def test_a_baseline_has_its_circuits_inputs_and_results_and_ignores_the_stream_length():
    design = circuit(lambda x, gain: {"mean": x.mean(), "each": gain * x}, x=[(-1, 1)] * 3)
    twin = load_design(design.twin(), width="12")
    assert twin.title == "binary"
    assert [(x.name, x.low, x.high) for x in twin.takes] == [
        (x.name, x.low, x.high) for x in design.takes
    ]
    assert [x.name for x in twin.gives] == [x.name for x in design.gives]
    inputs = {"x": np.array([0.5, -0.25, 1]), "gain": 0.75}
    short, long = (run(twin, bits=bits, **inputs) for bits in (1, 100_000))
    np.testing.assert_equal(short, long)
    np.testing.assert_allclose(short["each"], [0.375, -0.1875, 0.75], atol=0.001)
    assert twin.rig().clocks(100_000) == twin.core().latency + 4


@pytest.mark.parametrize("text", ["x", "x + y", "x * y"])
def test_a_baselines_results_hold_once_it_is_done(text):
    rig = compiled(text).twin().rig()
    machine = Machine(Kernel(rig), 1)
    start_run(machine, rig, {"x_code": 200, "y_code": 100, "bits": 9, "seed": 0})
    machine.step(rig.clocks(9) - 2)
    assert not machine.get("done")
    machine.step()
    result = machine.get("output_word")
    assert machine.get("done")
    machine.set("x_code", 0)
    machine.step(40)
    assert machine.get("output_word") == result > 0


@pytest.mark.parametrize(
    "function",
    [
        median,
        lambda p: (abs(p[0] - p[3]) + abs(p[1] - p[2])) / 2,
        lambda p: p @ [1, 2, 1, 2, 4, 2, 1, 2, 1] / 16,
        lambda p: np.clip(5 * p[4] - p[1::2].sum(), 0, 1),
    ],
    ids=["median", "roberts", "blur", "sharpen"],
)
def test_exact_operations_keep_every_bit_and_only_their_results_have_registers(function):
    baseline = circuit(function, p=[(0, 1)] * 9).twin(8)
    rows = np.random.default_rng(0).integers(256, size=(300, 9)) / 256
    np.testing.assert_allclose(outputs(baseline, rows, 1)[0], baseline.reference(rows), atol=1e-12)
    assert baseline.rig().at_length(1).timing(1) == Timing(latency=2, interval=1)


@pytest.mark.parametrize(
    "text", ["x + y", "x * y * x", f"np.maximum({LONG_SUM}, x)", f"y * {LONG_SUM}"]
)
def test_at_its_full_rate_a_baseline_gives_what_it_gives_row_by_row(text):
    baseline, rows = compiled(text).twin(9), np.random.default_rng(0).random((9, 2))
    rig = baseline.rig().at_length(1)
    timing, settings = rig.timing(1), baseline.encode(rows)
    clocks = np.arange(8 * timing.interval + timing.latency + 1)
    row = np.minimum((clocks - 1) // timing.interval, 8)
    inputs = {name: codes[row, None] for name, codes in settings.items()}
    inputs["start"] = (clocks % timing.interval == 0)[:, None]
    seen = Machine(Kernel(rig, recorded=["done", "output_word"])).step(len(clocks), inputs)
    got = baseline.decode({"output_word": seen["output_word"][seen["done"] == 1]}, 1)
    np.testing.assert_equal(got, outputs(baseline, rows, 1)[0])
    np.testing.assert_allclose(got, baseline.reference(rows), atol=baseline.gives[0].span / 100)
    assert (timing.latency > 2) == (text != "x + y")


def test_a_value_that_matters_little_gets_few_bits():
    design = circuit(lambda x, y, z: x * y / 16 + z)
    fine = circuit(lambda x, y, z: x * y + z)
    assert design.twin(12).core().latency <= fine.twin(12).core().latency - 3


@settings(max_examples=200)
@given(st.integers(-(2**12), 2**12))
def test_a_constant_takes_as_few_adders_as_its_canonical_signed_digits(number):
    digits = signed_digits(number, 0.5)
    assert sum(sign * 2**power for sign, power in digits) == number
    assert len(digits) == (3 * abs(number) ^ abs(number)).bit_count()


def test_a_called_block_of_one_value_is_a_table_of_its_ideal():
    design = circuit(lambda x, y: call(Tanh, x - y))
    rows = rows_for(design)
    assert rms(outputs(design.twin(8), rows, 1)[0] - design.reference(rows)) < 2 * 2 / 2**8
    with pytest.raises(BitneuronError, match="several values has no fixed-point baseline"):
        circuit(lambda x, y: call(JkDivider, x, y)).twin().rig()


def test_a_baseline_of_sums_and_extremes_takes_a_row_on_every_clock():
    twin = circuit(lambda x, y, z: [np.maximum(0.3 * x - 0.77 * y + z, x), abs(y - z)]).twin(10)
    core, rows = twin.core(), np.random.default_rng(0).random((60, 3))
    streamed = {name: codes[:, np.newaxis] for name, codes in twin.encode(rows).items()}
    words = Machine(Kernel(core, recorded=["output_word"])).step(60, streamed)["output_word"]
    got = twin.decode({"output_word": words[core.latency :, 0]}, 1)
    np.testing.assert_allclose(got, twin.reference(rows)[: -core.latency], atol=8 / 2**10)


def test_a_baselines_result_is_exposed_to_faults_for_one_clock():
    twin = compiled("x ** 0.45").twin(4)
    (harm,) = faults(twin, runs=300).registers.values()
    # One of the three clocks of the run, and a flip of each of its bits in turn.
    (result,), width = twin.gives, twin.core().output_word.shape().width
    flips = result.span / result.full * 2.0 ** np.arange(width)
    assert harm.error == pytest.approx(rms(flips) / 3**0.5, rel=0.02)
