import json
import shutil

import numpy as np
import onnx
import pandas
import pytest
from onnx import numpy_helper, parser
from skl2onnx import to_onnx
from sklearn.compose import ColumnTransformer
from sklearn.decomposition import PCA
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.preprocessing import MinMaxScaler, Normalizer, RobustScaler, StandardScaler

from bitneuron.networks.compiler import read_model
from bitneuron.networks.readers import onnx_graph
from bitneuron.support.errors import BitneuronError
from tests.networks.iris import CLASSES, FIXTURES, NAMES, ROWS, SPECIES, fitted, random_layers

EXPORTED = FIXTURES / "exported"
EXPECTED = json.loads((EXPORTED / "expected.json").read_text())


def predictions(source, data=ROWS):
    model, samples = read_model(source, data)
    return [
        (model.labels or "012")[k] for k in model.as_classifier().graph(samples.rows).argmax(axis=1)
    ]


def graph(body, w=None, inputs=4):
    """A model from ONNX's text syntax, with the constants w (4 by 3 unless given) and v."""
    model = parser.parse_model(
        f'<ir_version: 9, opset_import: ["" : 18]> g (float[N,{inputs}] x) => (float[N,3] y) '
        f"{{ {body} }}"
    )
    first, second = (weights for weights, _ in random_layers([4, 3, 3]))
    for name, value in (("w", first if w is None else w), ("v", second)):
        model.graph.initializer.append(numpy_helper.from_array(value.astype(np.float32), name))
    for node in model.graph.node:
        node.name = f"makes_{node.output[0]}"
    return model


@pytest.mark.parametrize("name", sorted(EXPECTED.keys() - {"keras-normalization"}))
def test_real_exports_classify_as_in_their_frameworks(name):
    assert "".join(predictions(EXPORTED / f"{name}.onnx")) == EXPECTED[name]


@pytest.mark.parametrize("labels", [SPECIES, CLASSES * 5 - 3, np.where(CLASSES == 1, "yes", "no")])
@pytest.mark.parametrize(
    "steps",
    [(), (StandardScaler,), (MinMaxScaler,), (SimpleImputer, RobustScaler, lambda: PCA(3))],
)
def test_pipelines_are_read_directly_and_through_skl2onnx(steps, labels):
    pipeline = fitted(*(step() for step in steps), labels=labels)
    expected = list(map(str, pipeline.predict(ROWS)))
    assert predictions(pipeline) == expected
    for zipmap in (True, False):
        exported = to_onnx(pipeline, ROWS[:1].astype(np.float32), options={"zipmap": zipmap})
        assert predictions(exported) == expected


def test_a_data_frames_model_takes_its_columns_by_name():
    frame = pandas.DataFrame(ROWS, columns=NAMES).astype(np.float32)
    columns = [("a", StandardScaler(), NAMES[2:]), ("b", MinMaxScaler(), NAMES[:2])]
    pipeline = fitted(ColumnTransformer(columns), rows=frame)
    for source in (pipeline, to_onnx(pipeline, frame[:1])):
        assert predictions(source, frame[NAMES[::-1]]) == list(pipeline.predict(frame))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("h = MatMul(x, w) t = Tanh(h) y = MatMul(t, v)", r"'makes_t' \(Tanh\) is not supported"),
        ("h = MatMul(x, w) t = Sigmoid(h) y = MatMul(t, v)", r"'makes_t' \(Sigmoid\) is not"),
        ("h = MatMul(x, w) t = LeakyRelu(h) y = MatMul(t, v)", r"'makes_t' \(LeakyRelu\)"),
        ("h = MatMul(x, w) t = Relu(h) y = Add(t, h)", "'makes_y'.*two branches"),
        ("h = Cast<to=7>(x) y = MatMul(h, w)", "'makes_h'.*whole numbers"),
        ("y = MatMul(x, v)", "'makes_y'.*malformed"),
        ("y = MatMul(x, missing)", "'makes_y'.*malformed"),
        ("h = MatMul(x, w) y = ArgMin<axis=1>(h)", r"'makes_y' \(ArgMin\)"),
        ("h = MatMul(x, w) p = Softmax(h) z = Sub(p, p) y = Sub(z, p)", "'y' does not follow"),
        ("h = MatMul(x, w) y = Softmax<axis=0>(h)", "'makes_y'.*across the batch"),
    ],
)
def test_what_is_not_a_relu_classifier_is_refused_by_node(body, message):
    with pytest.raises(BitneuronError, match=message):
        read_model(graph(body), ROWS)


def test_a_misreading_is_caught_by_the_evaluator(monkeypatch):
    model = graph("y = Gemm<alpha=-2.0>(x, w)")
    assert read_model(model, ROWS)[0].graph(ROWS) == pytest.approx(
        -2 * ROWS @ random_layers([4, 3])[0][0], abs=1e-5
    )
    monkeypatch.setattr(onnx_graph._Step, "_attribute", lambda self, name, default=None: default)
    with pytest.raises(BitneuronError, match="away from those of ONNX's evaluator"):
        read_model(model, ROWS)


def test_every_truncation_is_refused(tmp_path):
    whole = (EXPORTED / "torchscript-binary.onnx").read_bytes()
    for length in range(len(whole)):
        (tmp_path / "cut.onnx").write_bytes(whole[:length])
        with pytest.raises(BitneuronError, match="truncated"):
            read_model(tmp_path / "cut.onnx", ROWS)


def test_a_missing_or_short_side_file_is_refused(tmp_path):
    model = shutil.copy(EXPORTED / "dynamo-normalised.onnx", tmp_path)
    with pytest.raises(BitneuronError, match="side file"):
        read_model(model, ROWS)
    (tmp_path / "dynamo-normalised.onnx.data").write_bytes(b"short")
    with pytest.raises(BitneuronError, match=r"side file|truncated"):
        read_model(model, ROWS)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: graph("y = MatMul(x, w)", np.full((4, 3), np.nan)), "'makes_y'.*NaN"),
        (lambda: graph("y = MatMul(x, w)", np.ones((600, 600)), 600), "360,000 weights"),
        (lambda: graph("y = MatMul(x, w)", inputs=10**9), "1,000,000,000 features"),
        (lambda: EXPORTED / "keras-normalization.onnx", "as an input, without its values"),
        (lambda: onnx.ModelProto(), "no input"),
        (lambda: [(np.ones((4, 3)), [0, np.inf, 0])], "layer 1 has NaN or infinite"),
        (lambda: [(np.ones((3, 4)), np.ones(3))], r"not \(inputs, outputs\)"),
        (lambda: random_layers([4] * 35), "34 layers"),
        (lambda: random_layers([5, 3]), "4 features, and the model takes 5"),
        (lambda: 7, "a model is an ONNX file"),
        (lambda: fitted(activation="tanh"), "'tanh', not 'relu'"),
        (lambda: fitted(StandardScaler(), Normalizer()), "'normalizer'.*not an affine"),
        (LogisticRegression, "not an MLPClassifier"),
        (MLPClassifier, "not been fitted"),
    ],
)
def test_bad_models_are_refused(make, message):
    with pytest.raises(BitneuronError, match=message):
        read_model(make(), ROWS)
