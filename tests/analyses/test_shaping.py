import json
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bitneuron import load_design, shape, sweep
from bitneuron.sim.theory.neuron import activation
from tests.agreement import assert_simulators_agree

P = np.arange(129) / 128


def softplus(p):
    return math.log1p(math.exp(4 * (2 * p - 1))) / math.log1p(math.exp(4))


def squared(p):
    return p * p


def table(path, function, separator=","):
    rows = (f"{p!r}{separator}{function(p)!r}" for p in P.tolist())
    path.write_text("\n".join([f"p{separator}y", *rows]))
    return path


@pytest.mark.parametrize("function", [softplus, squared])
def test_the_rtl_follows_the_target(cli, function, tmp_path):
    stored = tmp_path / "shaped"
    assert (
        cli("shape", table(tmp_path / "a.csv", function), "-o", stored, "--set", "inputs=7")[0] == 0
    )
    result = sweep(stored, bits=1_000_000)
    errors = result["output"].rates - [function(p) for p in P[:-1]]
    assert result.verdict.outcome == "pass"
    assert np.sqrt(np.mean(errors**2)) < 0.003


@given(st.lists(st.integers(0, 100), min_size=3, max_size=20).filter(any))
def test_any_curve_that_thresholds_can_give_is_found(weights):
    p = np.linspace(0, 1, 4097)
    target = activation(p, np.array(weights) / sum(weights))
    design = shape(np.column_stack([p, target]), inputs=len(weights) - 2)
    assert design.worst_error < 2**-15


def test_rows_stand_for_the_lines_between_them():
    np.testing.assert_allclose(shape([(0, 0), (1, 1)]).activation(P), P, atol=2**-15)
    corner = shape([(0, 0), (0.5, 0), (1, 1)], inputs=1)
    # The best is 5p/8: the mean of (max(2p - 1, 0) - cp)^2 is 1/6 - 5c/12 + c^2/3.
    assert corner.activation(np.ones(1))[0] == pytest.approx(5 / 8, abs=1e-4)
    assert corner.error == pytest.approx(math.sqrt(7 / 192), abs=1e-4)


def test_the_options_for_tables_reach_the_target(cli, tmp_path):
    (path := tmp_path / "a.txt").write_text("# made by a meter\n7 0 0\n8 0.5 0.5\n9 1 1\n")
    options = "--no-header", "--ignore", "1", "--json"
    assert json.loads(cli("shape", path, "-o", tmp_path / "s", *options)[1])["error"] < 1e-4


@pytest.mark.parametrize("level", [0, 0.25, 1])
def test_thresholds_0_and_n_plus_1_give_constants(level):
    result = sweep(shape(lambda p: level, inputs=3), bits=20_000)
    assert result.verdict.outcome == "pass"
    assert result["output"].distance_from_ideal <= (level * (1 - level) / 10_000) ** 0.5


def test_the_error_that_remains_is_reported(cli, tmp_path):
    step = table(tmp_path / "step.csv", lambda p: float(p > 0.5), ";")
    found = json.loads(cli("shape", step, "-o", tmp_path / "s", "--json")[1])
    assert found["chances"] == [0, 0, 0, 0, 1, 0, 0, 0, 0]
    p = (np.arange(10_000) + 0.5) / 10_000
    errors = activation(p, np.array(found["chances"])) - np.interp(p, P, P > 0.5)
    assert found["error"] == pytest.approx(np.sqrt(np.mean(errors**2)), rel=1e-3)


@pytest.mark.parametrize(
    ("function", "cause"),
    [
        (lambda p: 1 - p, "falls from 1 at 0 to 0 at 1, but more ones can only help"),
        (lambda p: 0.5 - p / 1000, "falls"),
        (lambda p: p - 0.2 * (0.4 < p < 0.5), "falls"),
        (lambda p: 2 * p - 1, "output must be a probability from 0 to 1, not -1"),
        (lambda p: math.nan, "row 2"),
    ],
)
def test_what_no_neuron_can_follow_is_refused(refused, function, cause, tmp_path):
    assert cause in refused("shape", table(tmp_path / "a.csv", function), "-o", tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_a_version_1_file_opens_and_runs_on_every_simulator(root, tmp_path):
    design = load_design(root / "tests/fixtures/shape-v1.json")
    np.testing.assert_allclose(design.activation(P), P**2, atol=2**-15)
    assert_simulators_agree(design.rig(), tmp_path)


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"version": 2}, "version 2"), ({"shares": [1, 2, 3]}, "shares"), ({"target": [0]}, "target")],
)
def test_a_damaged_file_is_refused(refused, root, change, cause, tmp_path):
    document = json.loads((root / "tests/fixtures/shape-v1.json").read_text())
    (tmp_path / "bad").write_text(json.dumps(document | change))
    assert cause in refused("sweep", tmp_path / "bad")


@pytest.mark.parametrize("header", ["Output,P", "f,x", "y,a", "output,p,note"])
def test_columns_with_the_usual_headings_may_come_in_any_order(header, tmp_path):
    note = ",text" * (header.count(",") - 1)
    (path := tmp_path / "a.csv").write_text("\n".join([header, *(f"{p * p},{p}{note}" for p in P)]))
    assert shape(path).shares == shape(np.column_stack([P, P * P])).shares
