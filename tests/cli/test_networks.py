import json
import subprocess
import sys

import numpy as np
import onnx
import pytest
from skl2onnx import to_onnx
from sklearn.datasets import load_iris
from sklearn.preprocessing import StandardScaler

from tests.networks.iris import FIXTURES, IRIS_NET, ROWS, SPECIES, fitted, iris_lines, write_iris

MODEL = FIXTURES / "exported" / "dynamo-normalised.onnx"


@pytest.fixture
def data(tmp_path):
    return write_iris(tmp_path / "iris.csv")


def classified(cli, *arguments):
    status, output, errors = cli("classify", *arguments, "--json")
    assert (status, errors) == (0, "")
    return json.loads(output)


def test_from_an_onnx_file_to_predictions(cli, data, tmp_path):
    pipeline, model, net = fitted(StandardScaler()), tmp_path / "m.onnx", tmp_path / "net"
    model.write_bytes(to_onnx(pipeline, ROWS[:1].astype(np.float32)).SerializeToString())
    status, output, errors = cli("compile", model, "--data", data, "--label", "species", "-o", net)
    assert (status, errors) == (0, "")
    result = classified(cli, net, data, "--label", "species")
    (default,) = (line for line in output.splitlines() if line.endswith("<- default"))
    assert default.split()[:2] == [f"{result['bits']:,}", f"{result['accuracy']:.1%}"]
    assert result["float_accuracy"] == pipeline.score(ROWS, SPECIES)
    assert result["accuracy"] == np.mean(result["predictions"] == SPECIES) > 0.95
    assert cli("classify", net, data)[1].splitlines() == result["predictions"]


def test_columns_match_by_name_in_any_order_or_by_place_without_a_header(cli, data, tmp_path):
    cells = [line.split(",") for line in iris_lines()]
    shuffled = [";".join([*row[::-1], "note"]).replace(".", ",") for row in cells]
    bare = [",".join(row[:4]) for row in cells[1:]]
    expected = classified(cli, IRIS_NET, data, "--bits", 100)
    assert (expected["bits"], expected["accuracy"]) == (100, None)
    for lines in (shuffled, bare):
        other = write_iris(tmp_path / "other.csv", lines)
        assert classified(cli, IRIS_NET, other, "--bits", 100) == expected


@pytest.mark.parametrize("runner", ["amaranth", "virtual"])
def test_every_runner_classifies_alike(cli, tmp_path, runner):
    data = write_iris(tmp_path / "few.csv", iris_lines()[::37])
    assert classified(cli, IRIS_NET, data, "--on", runner) == classified(cli, IRIS_NET, data)


def test_saturated_values_and_unknown_labels_are_reported(cli, tmp_path):
    data = write_iris(tmp_path / "odd.csv", [*iris_lines()[:2], "99,-1,1.4,0.2,rose"])
    status, _, errors = cli("classify", IRIS_NET, data, "--label", "species")
    assert status == 0
    assert "accuracy 50.0%" in errors
    assert errors.endswith("rows with a label that the network lacks: 1\n")
    assert "clipped: 2 ('sepal length' 1, 'sepal width' 1)" in errors


def test_a_model_that_no_length_keeps_is_written_with_a_warning(cli, tmp_path):
    """Half the flowers are measured in nanometres, so the rest all get the same codes."""
    far = [line.replace(",", "e7,") for line in iris_lines()[1:]]
    data = write_iris(tmp_path / "mixed.csv", [*iris_lines(), *far])
    net = tmp_path / "net"
    options = "--label", "species", "--bits", 1024, "--anyway"
    status, _, errors = cli("compile", MODEL, "--data", data, "-o", net, *options)
    assert (status, net.exists()) == (1, True)
    assert "WARNING: no stream length up to 1,024 bits" in errors
    assert "rounding the inputs of layer 1" in errors


def test_bad_input_gets_one_line_and_loses_nothing(refused, data, tmp_path):
    net, before = tmp_path / "net", data.read_text()
    assert "with --label" in refused("compile", MODEL, "--data", data, "-o", net)
    assert "an input" in refused("compile", MODEL, "--data", data, "-o", data)
    assert "not an ONNX model" in refused("compile", data, "--data", data, "-o", net)
    assert "not written by compile" in refused("classify", MODEL, data)
    assert "bits must be from 1" in refused("classify", IRIS_NET, data, "--bits", 0)
    assert "no column 'kind'" in refused("classify", IRIS_NET, data, "--label", "kind")
    assert "label that the model lacks" in refused(
        "classify", IRIS_NET, data, "--label", "sepal width"
    )
    short = write_iris(
        tmp_path / "short.csv", [line[line.index(",") + 1 :] for line in iris_lines()]
    )
    assert "no column 'sepal length'" in refused("classify", IRIS_NET, short)
    holed = write_iris(tmp_path / "holed.csv", [*iris_lines()[:3], "5,,1,1,setosa"])
    assert "row 4, column 'sepal width': the cell is empty" in refused("classify", IRIS_NET, holed)
    assert (data.read_text(), net.exists()) == (before, False)


def test_classify_imports_no_heavy_library(data):
    command = [sys.executable, "-X", "importtime", "-m", "bitneuron", "classify", IRIS_NET, data]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    imported = {line.rpartition("|")[2].strip() for line in lines}
    assert "numpy" in imported
    assert not imported & {"onnx", "sklearn", "scipy", "matplotlib", "pandas"}
    assert "bitneuron.networks.graph.simplify" not in imported


def test_a_model_exported_from_a_data_frame_finds_its_columns_by_name(cli, tmp_path):
    frame = load_iris(as_frame=True).data.astype(np.float32)
    frame.columns = [name.removesuffix(" (cm)") for name in frame.columns]
    pipeline = fitted(StandardScaler())
    (model := tmp_path / "m.onnx").write_bytes(to_onnx(pipeline, frame[:1]).SerializeToString())
    frame[frame.columns[::-1]].reset_index(names="Unnamed: 0").to_csv(data := tmp_path / "d.csv")
    assert cli("compile", model, "--data", data, "-o", tmp_path / "net")[0] == 0
    predictions = classified(cli, tmp_path / "net", data)["predictions"]
    assert np.mean(predictions == pipeline.predict(ROWS)) >= 0.99


def test_a_models_side_file_is_not_overwritten(refused, data, tmp_path):
    model, weights = tmp_path / "m.onnx", tmp_path / "weights.bin"
    onnx.save(
        onnx.load(MODEL), model, save_as_external_data=True, location=weights.name, size_threshold=0
    )
    assert "also an input" in refused("compile", model, "--data", data, "-o", weights)
