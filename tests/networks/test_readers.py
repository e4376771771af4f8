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
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, RidgeClassifier
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MinMaxScaler,
    Normalizer,
    OneHotEncoder,
    OrdinalEncoder,
    RobustScaler,
    StandardScaler,
)
from sklearn.svm import SVC, LinearSVC
from sklearn.tree import DecisionTreeClassifier

from bitneuron.networks.readers.model import read_model
from bitneuron.networks.readers.onnx_node import OnnxNode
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


@pytest.mark.parametrize("labels", [SPECIES, np.where(CLASSES == 2, 7, -1)])
@pytest.mark.parametrize("kind", [LogisticRegression, LinearSVC, RidgeClassifier])
def test_linear_classifiers_are_read_directly_and_through_skl2onnx(kind, labels):
    pipeline = kind(max_iter=999).fit(ROWS, labels)
    for source in (pipeline, to_onnx(pipeline, ROWS[:1].astype(np.float32))):
        assert predictions(source) == list(map(str, pipeline.predict(ROWS)))


@pytest.mark.parametrize("targets", [ROWS[:, 0] ** 2, ROWS[:, :2] ** 2])
def test_a_linear_regressor_keeps_its_values(targets):
    ridge = Ridge().fit(ROWS, targets)
    for source in (ridge, to_onnx(ridge, ROWS[:1].astype(np.float32))):
        outputs = read_model(source, ROWS)[0].graph(ROWS)
        assert outputs.ravel() == pytest.approx(ridge.predict(ROWS).ravel(), abs=1e-3)


@pytest.mark.parametrize(
    "steps",
    [
        lambda: [StandardScaler(), SimpleImputer()],
        lambda: [MinMaxScaler(), RobustScaler(), SimpleImputer(strategy="constant"), PCA(3)],
        lambda: [SimpleImputer(strategy="median"), StandardScaler(), SimpleImputer()],
        lambda: [
            ColumnTransformer([("a", StandardScaler(), [3, 1])], remainder="passthrough"),
            SimpleImputer(strategy="constant", fill_value=2.0),
        ],
    ],
)
def test_an_imputer_may_stand_anywhere(steps):
    rows = np.where(np.random.default_rng(0).random(ROWS.shape) < 0.1, np.nan, ROWS)
    pipeline = make_pipeline(*steps(), LogisticRegression(max_iter=999)).fit(rows, CLASSES)
    for source in (pipeline, to_onnx(pipeline, ROWS[:1].astype(np.float32))):
        model, samples = read_model(source, rows)
        assert model.graph(samples.rows) == pytest.approx(
            pipeline.decision_function(rows), abs=1e-3
        )


def test_a_tflite_file_is_refused_with_the_command_that_converts_it(tmp_path):
    (path := tmp_path / "my model.tflite").write_bytes(b"\x1c\0\0\0TFL3" + bytes(40))
    with pytest.raises(BitneuronError, match=r"tf2onnx.convert --tflite '.*' --output '.*l.onnx'"):
        read_model(path, ROWS)


def test_a_data_frames_model_takes_its_columns_by_name():
    frame = pandas.DataFrame(ROWS, columns=NAMES).astype(np.float32)
    columns = [("a", StandardScaler(), NAMES[2:]), ("b", MinMaxScaler(), NAMES[:2])]
    pipeline = fitted(ColumnTransformer(columns), rows=frame)
    for source in (pipeline, to_onnx(pipeline, frame[:1])):
        assert predictions(source, frame[NAMES[::-1]]) == list(pipeline.predict(frame))


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("h = MatMul(x, w) t = Softmax(h) y = MatMul(t, v)", r"'makes_t' \(Softmax\) is not"),
        ("h = MatMul(x, w) y = LpNormalization(h)", r"'makes_y' \(LpNormalization\) is not"),
        ("h = MatMul(x, w) t = MatMul(h, v) y = Mul(t, h)", "'makes_y'.*two branches"),
        ("h = MatMul(x, w) m = ReduceMean(h) y = Sub(h, m)", "'makes_m'.*across the batch"),
        ("h = MatMul(x, w) t = Transpose(h) y = MatMul(t, h)", "'makes_y'.*comes from the data"),
        ("h = MatMul(x, w) y = Log(h)", "NaN or infinity on the data"),
        ("h = Cast<to=7>(x) y = MatMul(h, w)", "'makes_h'.*whole numbers"),
        ("y = MatMul(x, v)", "'makes_y'.*malformed"),
        ("y = MatMul(x, missing)", "'makes_y'.*malformed"),
        ("h = MatMul(x, w) y = ArgMin<axis=1>(h)", r"'makes_y' \(ArgMin\)"),
        ("h = MatMul(x, w) p = Softmax(h) z = Sub(p, p) y = Sub(z, p)", "'y' does not follow"),
        ("h = MatMul(x, w) y = Softmax<axis=0>(h)", "'makes_y'.*across the batch"),
    ],
)
@pytest.mark.filterwarnings("ignore:invalid value encountered in log")
def test_what_has_no_like_in_a_graph_is_refused_by_node(body, message):
    with pytest.raises(BitneuronError, match=message):
        read_model(graph(body), ROWS)


def test_a_misreading_is_caught_by_onnxruntime(monkeypatch):
    model = graph("y = Gemm<alpha=-2.0>(x, w)")
    assert read_model(model, ROWS)[0].graph(ROWS) == pytest.approx(
        -2 * ROWS @ random_layers([4, 3])[0][0], abs=1e-5
    )
    monkeypatch.setattr(OnnxNode, "attribute", lambda self, name, default=None: default)
    with pytest.raises(BitneuronError, match="away from those of onnxruntime"):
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
        (lambda: graph("y = MatMul(x, w)", np.ones((900, 900)), 900), "810,000 weights"),
        (lambda: graph("y = MatMul(x, w)", inputs=10**9), "1,000,000,000 features"),
        (lambda: EXPORTED / "keras-normalization.onnx", "as an input, without its values"),
        (lambda: onnx.ModelProto(), "no input"),
        (lambda: [(np.ones((4, 3)), [0, np.inf, 0])], "layer 1 has NaN or infinite"),
        (lambda: [(np.ones((3, 4)), np.ones(3))], r"not \(inputs, outputs\)"),
        (lambda: random_layers([4] * 35), "34 layers"),
        (lambda: random_layers([5, 3]), "4 columns of features, and the model takes 5"),
        (lambda: 7, "a model is an ONNX file"),
        (lambda: fitted(StandardScaler(), Normalizer()), "'normalizer'.*not an affine"),
        (lambda: fitted(SimpleImputer(add_indicator=True)), "add_indicator"),
        (lambda: fitted(OrdinalEncoder()), "OrdinalEncoder is not supported"),
        (lambda: DecisionTreeClassifier().fit(ROWS, CLASSES), "not an MLP or a linear model"),
        (lambda: SVC(kernel="linear").fit(ROWS, CLASSES), "SVC is not supported"),
        (lambda: PoissonRegressor().fit(ROWS, CLASSES), "not a linear function"),
        (lambda: fitted(SimpleImputer(missing_values=-1)), "replaces -1"),
        (MLPClassifier, "not been fitted"),
    ],
)
def test_bad_models_are_refused(make, message):
    with pytest.raises(BitneuronError, match=message):
        read_model(make(), ROWS)


def test_an_array_with_its_axes_in_another_order_is_refused():
    model = graph("f = Flatten(x) y = MatMul(f, w)", np.ones((6, 3)), "2,3")
    rows = np.arange(24.0).reshape(4, 6)
    for shape in [(4, 6), (4, 2, 3), (4, 1, 2, 3)]:
        assert read_model(model, rows.reshape(shape))[1].rows.tolist() == rows.tolist()
    with pytest.raises(BitneuronError, match=r"shape \(3, 2\), and the model takes \(2, 3\)"):
        read_model(model, rows.reshape(4, 3, 2))


def machines(count=120):
    """A table with text, a numbered category, empty cells, and a column that the model drops."""
    rng = np.random.default_rng(0)
    frame = pandas.DataFrame(
        {
            "serial": [f"no. {k}" for k in range(count)],
            "kind": rng.choice(["high", "low", "mid"], count).astype(object),
            "line": rng.choice([3, 5], count),
            "heat": rng.normal(300, 2, count).astype(np.float32),
        }
    )
    labels = np.where((frame.kind == "low") ^ (frame.heat + frame.line > 304), "fault", "ok")
    frame.loc[::7, "heat"] = np.nan
    return frame, labels


@pytest.mark.parametrize("exported", [False, True])
@pytest.mark.parametrize("options", [{}, {"drop": "first"}, {"handle_unknown": "ignore"}])
def test_the_host_imputes_and_encodes_categories(options, exported, tmp_path):
    frame, labels = machines()
    frame.loc[::11, "kind"] = ""
    text = SimpleImputer(strategy="most_frequent", missing_values="")
    columns = [
        ("numbers", make_pipeline(SimpleImputer(), StandardScaler()), ["heat"]),
        ("text", make_pipeline(text, OneHotEncoder(**options)), ["kind"]),
        ("numbered", OneHotEncoder(**options), ["line"]),
    ]
    pipeline = fitted(ColumnTransformer(columns), rows=frame, labels=labels)
    source = to_onnx(pipeline, frame[:1]) if exported else pipeline
    frame.loc[1, "kind"] = "new" if "handle_unknown" in options else "low"
    frame.iloc[:, ::-1].to_csv(path := tmp_path / "data.csv", index=False)
    model, samples = read_model(source, path)
    chances = 1 / (1 + np.exp(-model.graph(samples.rows)[:, 1]))
    assert chances == pytest.approx(pipeline.predict_proba(frame)[:, 1], abs=1e-3)
    assert {"heat", "kind=mid", "line=5"} <= set(samples.names)
    if "handle_unknown" not in options:
        with pytest.raises(BitneuronError, match="'kind' holds 'new', and the model knows only"):
            read_model(source, frame.assign(kind="new"))


@pytest.mark.filterwarnings("ignore:Found unknown categories")
@pytest.mark.parametrize("exported", [False, True])
@pytest.mark.parametrize("options", [{}, {"handle_unknown": "ignore", "drop": "first"}])
def test_a_missing_category_is_filled_however_it_is_spelt(options, exported, tmp_path):
    frame, labels = machines()
    frame = frame[["kind"]].replace("high", "?")
    frame.loc[::11, "kind"] = ""
    text = SimpleImputer(strategy="most_frequent", missing_values="")
    pipeline = fitted(text, OneHotEncoder(**options), rows=frame, labels=labels)
    frame.replace("", "NA").to_csv(path := tmp_path / "data.csv", index=False)
    model, samples = read_model(to_onnx(pipeline, frame[:1]) if exported else pipeline, path)
    chances = 1 / (1 + np.exp(-model.graph(samples.rows)[:, 1]))
    assert chances == pytest.approx(pipeline.predict_proba(frame)[:, 1], abs=1e-3)


def test_empty_cells_may_be_a_category_and_are_refused_without_an_imputer():
    frame, labels = machines()
    frame.loc[::11, "kind"] = np.nan
    columns = ColumnTransformer([("text", OneHotEncoder(), [1]), ("rest", "passthrough", [2, 3])])
    pipeline = fitted(columns, rows=frame.fillna({"heat": 300}), labels=labels)
    whole = frame.dropna(subset="heat")
    assert predictions(pipeline, whole) == list(pipeline.predict(whole))
    with pytest.raises(BitneuronError, match="row 1, column 'heat'"):
        read_model(pipeline, frame)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("activation", ["relu", "tanh", "logistic", "identity"])
def test_regressors_and_several_labels_keep_their_values(activation):
    mlp = MLPRegressor(hidden_layer_sizes=5, activation=activation, max_iter=9, random_state=0)
    regressor = make_pipeline(StandardScaler(), mlp).fit(ROWS, ROWS[:, :2] ** 2)
    flags = (ROWS.mean(axis=0) < ROWS)[:, : 2 if activation == "relu" else 4]
    labeller = fitted(labels=flags, activation=activation, max_iter=9)
    for pipeline, values in ((regressor, regressor.predict), (labeller, labeller.predict_proba)):
        for source in (pipeline, to_onnx(pipeline, ROWS[:1].astype(np.float32))):
            model, samples = read_model(source, ROWS)
            assert not model.classifier
            assert model.graph(samples.rows) == pytest.approx(values(ROWS), abs=1e-4)
