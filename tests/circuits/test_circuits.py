import math
from collections import namedtuple

import numpy as np
import pytest

from bitneuron import BitneuronError, circuit, load_design, run
from tests.circuits.measure import FORMULAS, compiled, outputs, rms, rows_for


@pytest.mark.parametrize("text", FORMULAS)
def test_a_formula_is_followed_within_its_stated_range(text):
    design = compiled(text, **FORMULAS[text])
    rows = rows_for(design)
    with np.errstate(invalid="ignore"):
        wanted = design(*rows.T)[:, None]
    rows, wanted = rows[~np.isnan(wanted[:, 0])], wanted[~np.isnan(wanted[:, 0])]
    np.testing.assert_allclose(design.reference(rows), wanted, atol=1e-12)
    (got,), (gives,) = outputs(design, rows, 1000), design.gives
    assert gives.low - 0.004 * gives.span <= wanted.min()
    assert wanted.max() <= gives.high + 0.004 * gives.span
    assert rms(got - wanted) < 0.005 * np.ptp(wanted)


@pytest.mark.parametrize(
    "text", ["x * y", "(x + y) / 2", "abs(x - y)", "np.sqrt(x)", "np.minimum(x / y, 1)", "1 - y"]
)
def test_inputs_of_exactly_0_and_1_give_exact_results(text):
    design, rows = compiled(text), np.array([[0, 1], [1, 0], [1, 1.0]])
    np.testing.assert_equal(outputs(design, rows, 100)[0], design.reference(rows))


@pytest.mark.parametrize(
    "function",
    [lambda x: 1 / (1 + np.exp(-x)), lambda x: np.log1p(np.exp(x))],
    ids=["sigmoid", "softplus"],
)
def test_a_mild_function_may_pass_through_a_huge_range(function):
    x = np.linspace(-40, 40, 33)
    found = run(circuit(function, x=(-40, 40)), x=x, bits=1024)
    assert np.sqrt(np.mean((found - function(x)) ** 2)) < 0.015 * np.ptp(function(x))


def test_arrays_go_through_numpys_own_functions():
    weights = np.random.default_rng(0).normal(size=(3, 4))

    @circuit(image=np.full((2, 3, 2), (-1, 1)))
    def layer(image, gain):
        hidden = np.maximum(image @ weights + 0.1, 0)
        hidden += gain
        edge = np.convolve(np.concatenate([image[0], image[1]]), [1, -1], "valid")
        return {
            "means": hidden.mean(axis=0),
            "peak": np.max(image) - image.min(axis=1).sum(),
            "rough": np.sum(edge[:2] ** 2) + np.dot(np.stack([gain, image[0, 0]]), [1, 2]),
            "others": np.clip(np.polyval([1, -1, 0.5], gain), 0.3, 1) + np.diff(image).T[1, 0],
            "plain": np.sqrt(np.array([gain, gain + 1])).sum(),
        }

    assert [x.name for x in layer.takes][-2:] == ["image[1,2]", "gain"]
    assert [x.name for x in layer.gives][3:5] == ["means[3]", "peak"]
    rows = rows_for(layer, 200)
    wanted = np.array([np.hstack([*layer(r[:6].reshape(2, 3), r[6]).values()]) for r in rows])
    np.testing.assert_allclose(layer.reference(rows), wanted, atol=1e-12)
    errors = (outputs(layer, rows, 1024)[0] - wanted) / np.ptp(wanted, axis=0)
    assert np.abs(errors).max() < 0.015


def test_results_are_named_by_what_is_returned():
    pair = namedtuple("pair", "low high")
    for function, names in [
        (lambda x: (x, 0.25), ["output0", "output1"]),
        (lambda x: pair(x, x), ["low", "high"]),
        (lambda x: [x, 1 - x], ["output[0]", "output[1]"]),
    ]:
        design, rows = circuit(function), np.array([[0.75]])
        assert [each.name for each in design.gives] == names
        np.testing.assert_equal(outputs(design, rows, 64)[0], design.reference(rows))


def test_inputs_may_have_any_names():
    design = circuit(lambda bits, start, θ, _x: {"done": bits * start * θ * _x})
    assert outputs(design, np.array([[0.5, 0.5, 1, 1]]), 64)[0] == 0.25


def test_run_keeps_the_shapes_of_arrays():
    design = circuit(lambda x, taps=np.ones(2): x.T * taps, x=np.full((2, 3, 2), (0, 1)))  # noqa: B008
    images = np.arange(24).reshape(4, 2, 3) / 32
    np.testing.assert_equal(run(design, x=images), images.transpose(0, 2, 1))


def test_an_argument_with_a_default_is_a_parameter():
    design = load_design(circuit(lambda x, power=2.0: x**power), power="3", width="6")
    assert design(0.5) == 0.125
    assert outputs(design, np.array([[0.5]]), 64)[0] == 0.125
    assert design.takes[0].levels == 65


def test_an_argument_may_have_the_name_of_a_parameter():
    area = circuit(lambda width, source, precision=0.5: precision * width * source)
    given = {"width": np.array([0.25, 0.75]), "source": np.array([0.5, 0.5])}
    for design in (area, area.twin(), load_design(area, width=8, source="sobol")):
        assert run(design, **given, bits=1024) == pytest.approx(area(**given), abs=0.005)
    assert run(area, width=1, source=1, precision=0.25) == pytest.approx(0.25, abs=0.005)
    # Beside a table, the keyword is the parameter: with one bit, 0.3 and 0.6 are both a half.
    assert run(area, [[0.3, 0.6]], width=1, bits=1024) == pytest.approx(0.125, abs=0.005)


def test_a_circuit_follows_a_global_that_changes():
    gains = [0.25]
    design = circuit(lambda x: gains[0] * x)
    for gains[0] in (0.25, 0.5, 1.0):
        assert run(design, x=0.75) == run(design.twin(), x=0.75) == 0.75 * gains[0]


def test_a_function_that_treats_a_stream_unlike_a_number_is_refused():
    def root(x):
        try:
            return math.sqrt(x)
        except Exception:
            return 0.0

    def dead_zone(x):
        return 0.0 if isinstance(x, float) and abs(x - 0.5) < 1e-6 else x

    with pytest.raises(BitneuronError, match="on numbers where its circuit would give 0:"):
        circuit(root).rig()
    with pytest.raises(BitneuronError, match=r"gives 0 on numbers where .* would give 0\.5:"):
        run(circuit(dead_zone), x=[0.25, 0.5], bits=64)


def test_the_extreme_of_many_inputs_is_a_tree():
    design = circuit(lambda x: [x.max(), *x.min(axis=1)], x=np.full((2, 64, 2), (0, 1)))
    rows = rows_for(design, 8)
    wanted = np.c_[rows.max(axis=1), rows.reshape(-1, 2, 64).min(axis=2)]
    assert np.abs(outputs(design, rows, 256)[0] - wanted).max() < 1 / 256


def test_one_circuit_can_call_another():
    square = circuit(lambda x: x * x)
    assert outputs(circuit(lambda y: square(1 - y)), np.array([[0.25]]), 64)[0] == 0.5625


def blocks_of(design):
    return [row[1] for row in design.explain().rows[: -len(design.gives)]]


def test_streams_from_one_generator_get_single_gates():
    median = circuit(lambda a, b, c: np.maximum(np.minimum(a, b), np.minimum(np.maximum(a, b), c)))
    assert set(blocks_of(median)) == {"van-der-corput", "AndMinimum", "OrMaximum"}
    rows = rows_for(median)
    assert np.abs(outputs(median, rows, 256)[0][:, 0] - np.median(rows, axis=1)).max() < 1 / 256


def test_shifting_and_scaling_take_no_block():
    design = circuit(lambda x: 3 - 2 * (x + 1) / 5)
    assert blocks_of(design) == ["sigma-delta"]
    assert (design.gives[0].low, design.gives[0].high) == pytest.approx((2.2, 2.6))


def test_an_iterated_formula_grows_no_faster_than_its_steps():
    def iterated(x, y, steps=1):
        for _ in range(steps):
            x = (x * x + y) / 2
        return x

    short, long = (circuit(iterated).with_parameters(steps=steps) for steps in (8, 16))
    assert len(blocks_of(long)) < 2 * len(blocks_of(short))
    rows = rows_for(short, 100) * 0.9
    assert rms(outputs(short, rows, 1024)[0] - short.reference(rows)) < 0.005


def test_a_product_of_two_large_operands_copies_neither():
    design = compiled("(np.sin(x) + np.exp(y) + np.cos(x + y) + np.tanh(x - y)) * "
                      "(np.sin(y) - np.exp(x) + np.cos(x - y) + np.tanh(x + y))")  # fmt: skip
    assert "AndMultiplier" not in blocks_of(design)
    rows = rows_for(design)
    wanted = design.reference(rows)
    assert rms(outputs(design, rows, 1024)[0] - wanted) < 0.015 * np.ptp(wanted)


@pytest.mark.parametrize("source", ["sobol", "lfsr"])
def test_other_sources_keep_the_correlation_right(source):
    design = compiled("x * x * y + abs(x - y)").with_parameters(source=source)
    rows = rows_for(design)
    # Two random streams of n bits have a deviation of at most sqrt(2 / 4n) in their sum.
    assert rms(outputs(design, rows, 4096)[0] - design.reference(rows)) < np.sqrt(2 / 4 / 4096)


@pytest.mark.parametrize(
    ("line", "says"),
    [
        ("y = x if x > 0.5 else y", "cannot compare streams or branch"),
        ("y = max(x, y)", "np.maximum"),
        ("y = x and y", "branch"),
        ("y = np.where(x < y, x, y)", "cannot compare"),
        ("y = x / y", r"divisor can be 0, as it runs from 0 to 1.*np\.clip"),
        ("y = np.clip(x / (y - 0.5), 0, 1)", "divisor can be 0, as it runs from -0.5 to 0.5"),
        ("y = x / (x + y + 1e-9)", r"seldom passes .*np\.clip"),
        ("y = np.tanh(x / (y + 1e-9))", r"range reaches 1e\+09"),
        ("y = x / 0", "divisor is 0"),
        ("y = np.log(x)", "log is not defined everywhere between 0 and 1"),
        ("y = np.sqrt(x - y)", "sqrt is not defined everywhere between -1 and 1"),
        ("y = np.tan(2 * x)", "tan jumps"),
        ("y = np.floor(x + y)", "floor jumps"),
        ("y = np.sin(3000 * x)", "more than 256 straight pieces"),
        ("y = math.sin(x)", "np.sin for math.sin"),
        ("y = np.asarray([x, y], float)", "not in an array of floats"),
        ("y = np.sum(np.stack([x, y]), dtype=int)", "not a whole number"),
        ("y = np.arctan2(x, y)", "cannot compute arctan2"),
        ("y = x % 0.5", "cannot compute remainder"),
        ("y = np.linalg.det(np.stack([x, y, y, x]).reshape(2, 2))", "cannot compute det"),
        ("y = x ** y", "a power needs a constant"),
        ("y = x * np.inf", "not a finite number"),
        ("y = x * 1j", "real numbers"),
        ("y = x[0]", r"@circuit\(x=\[\(0, 1\)\] \* 16\)"),
        ("y = x @ [1, 2]", "one number, not an array"),
        ("y = missing", "NameError"),
    ],
)
def test_what_no_circuit_can_do_is_refused_with_the_users_line(line, says, tmp_path):
    file = tmp_path / "mine.py"
    file.write_text(
        "import math, numpy as np, bitneuron\n\n@bitneuron.circuit\ndef f(x, y):\n"
        f"    {line}\n    return y\n"
    )
    with pytest.raises(BitneuronError, match=f"mine.py, line 5: .*{says}"):
        load_design(f"{file}:f").rig()


def deep(x, y, steps=100):
    for _ in range(steps):
        x = x * y
    return x


@pytest.mark.parametrize(
    ("make", "says"),
    [
        (lambda: circuit(lambda x: x, y=(0, 1)), "y has a range, but is not one of the arguments"),
        (lambda: circuit(lambda x: x, x=(1, 0)), "range of x must be"),
        (lambda: circuit(lambda x: x, x=16), "range of x must be"),
        (lambda: circuit((0, 1)), "under its input's name"),
        (lambda: circuit(lambda *x: x), "a name of its own"),
        (lambda: circuit(lambda: 1), "from 1 to 1,024 inputs"),
        (lambda: circuit(lambda x: None), "must return"),
        (lambda: circuit(lambda x: {"a b": x}), "identifier"),
        (lambda: circuit(deep).with_parameters(steps=101), "100 in a row"),
        (lambda: circuit(deep).with_parameters(steps=10**9), "steps to trace"),
        (lambda: circuit(deep).with_parameters(source="dice"), "unknown source"),
    ],
)
def test_a_function_that_cannot_be_a_circuit_is_refused(make, says):
    with pytest.raises(BitneuronError, match=says):
        make().rig()


def test_the_longest_chain_that_is_allowed_compiles():
    assert blocks_of(circuit(deep)).count("AndMultiplier") == 100
