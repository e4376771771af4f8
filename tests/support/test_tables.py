import csv

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitneuron.networks.data.samples import read_batches, read_samples
from bitneuron.support.errors import BitneuronError
from bitneuron.support.tables import DataSource, arrays, delimited, read_table


@pytest.fixture
def read(tmp_path):
    def run(content, expected=(), **reading):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(DataSource(path, **reading), expected=expected)

    return run


def numbers(table, **options):
    return table.numbers(table.rest(), **options).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "a,b,kind\n1.5,-2,x\n0.125,1e3,y z\n",
        "\ufeffa,b,kind\r\n1.5,-2,x\r\n0.125,1E+03,y z",
        "a,b,kind\r1.5,-2,x\r0.125,1000,y z\r",
        "a;b;kind\n1,5;-2;x\n0,125;1000;y z\n",
        "a;b;kind\n1,5;\N{MINUS SIGN}2;x\n0,125;1.000,0;y z\n",
        "sep=;\na;b;kind\n1.5;-2;x\n0.125;1000;y z\n",
        "a\tb\tkind\n1,5\t-2\tx\n0,125\t1 000\ty z\n",
        '"a","b","kind"\n"1,5","-2","x"\n"0,125","1000","y z"\n',
        "Measurements,,\n,,\nA , B , Kind\n1.5, -2, x\n\n0.125, 1000, y z\n,,\n",
        "a,b,kind,,\n1.5,-2,x,,\n0.125,1000,y z,,\n",
        ",a,b,kind\n0,1.5,-2,x\n1,0.125,1000,y z\n",
        "# a,b,kind\n1.5,-2,x\n0.125,1000,y z\n",
        '# Jan 2, 2026, noon\n#by "me\na,b,kind\n1.5,-2,x\n# 7,7,x\n0.125,1000,y z\n#end',
        '# a b kind\n  1.5    -2  x\n0.125  1000  "y z" \n',
    ],
)
def test_files_as_people_save_them_read_alike(read, text):
    table = read(text)
    assert table.rest() == [table.column(name) for name in ("a", "b", "kind")]
    assert table.numbers(table.rest()[:2]).tolist() == [[1.5, -2], [0.125, 1000]]
    assert table.text(table.column("kind")) == ["x", "y z"]


@pytest.mark.parametrize(
    "text",
    [
        "input value\n0.5\n0.25\n",
        "input value;note\n0,5;it's the 'big' one\n0,25;a, b\n",
        "input value|note\n0.5|a b\n0.25|c d\n",
        'input value,note\n0.5,"a;b"\n0.25,"c;d"\n',
    ],
)
def test_other_separators_within_names_and_notes_do_not_split_them(read, text):
    assert read(text, ["input value"]).array("input value").tolist() == [0.5, 0.25]


@settings(max_examples=60)
@given(
    st.text("aé°µ½±€™ÄÖ§", min_size=1),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_each_encoding_gives_the_same_text(tmp_path_factory, word, encoding):
    path = tmp_path_factory.mktemp("csv") / "data.csv"
    path.write_text(f"é{word}x,b\n1,{word}x\n", encoding)
    table = read_table(path)
    assert (table.header, table.text(1)) == ((f"é{word}x", "b"), [f"{word}x"])


@pytest.mark.parametrize(
    ("text", "expected", "header"),
    [
        ("0,1\n2,3\n", (), None),
        ("4,3,2,1\n1,0,0,0\n0,4,3,4\n", (), None),
        ("1,2,cat\n3,4,dog\n", (), None),
        ("1,2,3\n4,5,6\n", ["3"], None),
        ("# exported on Monday\n1,2\n3,4\n", (), None),
        ("x\n1\n", (), ("x",)),
        ("RI,Na,Mg\n1,2,3\n", (), ("RI", "Na", "Mg")),
        (",0,1\n0,5,6\n1,7,8\n", (), ("", "0", "1")),
        ("0,1,2,y\n5,6,7,8\n", (), ("0", "1", "2", "y")),
        ("400,410,420,kind\n1,2,3,cat\n", ["kind"], ("400", "410", "420", "kind")),
        ("400,420,430\n1,2,3\n", ["400", "410", "420", "430"], ("400", "420", "430")),
    ],
)
def test_the_header_is_optional(read, text, expected, header):
    assert read(text, expected).header == header


@pytest.mark.parametrize("expected", [(), ["0", "1", "2", "3"]])
@pytest.mark.parametrize(
    "text",
    [
        "0,1,2,3\n4,0,0,0\n0,4,0,0\n",
        "400,410,420\n0.1,0.2,0.3\n0.2,0.3,0.4\n",
        "400,410,420\n500,90,700\n300,800,100\n",
        "2019,2021\n1.5,2.5\n3.5,1.5\n",
        "?,NA,1\n1,2,3\n4,5,6\n",
        "1,oops,3\n4,5,6\n7,8,9\n",
        "red,big\nred,small\nblue,big\n",
    ],
)
def test_an_ambiguous_first_row_is_refused_until_an_option_settles_it(read, text, expected):
    with pytest.raises(BitneuronError, match=r"row 1: .* --header or --no-header"):
        read(text, expected)
    assert len(read(text, header=True).text(0)) == 2
    assert len(read(text, header=False).text(0)) == 3


@pytest.mark.parametrize(
    ("text", "point", "comma"),
    [
        ("a\tb\n1.500\t900\n", 1.5, 1500),
        ("a;b\n1,500;900\n", 1500, 1.5),
        ('a,b\n"1,500",900\n', 1500, 1.5),
    ],
)
def test_an_ambiguous_number_is_refused_until_an_option_settles_it(read, text, point, comma):
    with pytest.raises(BitneuronError, match=r"row 2, column 'a': .* --decimal point"):
        numbers(read(text))
    assert numbers(read(text, decimal="point")) == [[point, 900]]
    assert numbers(read(text, decimal="comma")) == [[comma, 900]]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "a header but no rows"),
        ("a,b\n1,2\n\n3,\n", "row 4, column 'b': the cell is empty"),
        ("a,b\n1,n/a\n", "row 2, column 'b': 'n/a' is not a plain"),
        ("a,b\n1,2\nnan,2\n", "row 3, column 'a': 'nan' is not"),
        ("a,b\n1,2\n#N/A,2\n", "row 3, column 'a': '#N/A' is not"),
        ('a\n1\n""\n2\n', "row 3, column 'a': the whole row is empty"),
        ('a\n""\n2\n', "row 2, column 'a': the whole row is empty"),
        ("id,a\nr7,1\nr8,2\n", "row 2, column 'id': .* --ignore"),
        ("a,b\n1,2\n1_0,2\n", "'1_0' is not"),
        ("a,b\n1,2\n3\n", "row 3: the header has 2 cells, and it has 1"),
        ("1,2\n3,4,5\n6\n", "row 2: the first row has 2 cells, and it has 3"),
        ("a,b\n1,5,2,5\n", "row 2: the header has 2 cells, and it has 4"),
        ("a;b\n1,5;1.234\n", "'1.234' is ambiguous"),
        ("a;b\n1,5;1.23\n", "decimal mark is ','"),
        (",a\nx,1\ny,2\nTotal,3\n", "row 4, .* totals"),
        ("a,b\n1,\x1b[2J\n", r"'\\x1b\[2J'"),
        ('a,b\n1,2\n2,"3\n3,4\n', "row 3: a quotation mark is not closed"),
        (b"PK\3\4\0\0", "not a text file"),
    ],
)
def test_bad_files_are_refused_by_row_and_column(read, content, message):
    with pytest.raises(BitneuronError, match=message):
        numbers(read(content))


def test_true_and_false_are_numbers(read):
    assert numbers(read("True,FALSE\nfalse,true\n")) == [[1, 0], [0, 1]]


def test_cells_may_be_missing_for_a_caller_that_fills_them(read):
    table = read("a,b,c\n1,,x\nNA,?,\n")
    np.testing.assert_equal(table.numbers([0, 1], missing=True), [[1, np.nan], [np.nan] * 2])
    assert table.text(2, missing=True) == ["x", ""]
    with pytest.raises(BitneuronError, match=r"row 3, .* the whole row is empty"):
        numbers(read("a,b\n1,2\n,\n3,4\n"), missing=True)


def test_columns_are_found_and_ignored_by_name(read):
    table = read("a,A,b,b\n1,2,3,4\n")
    assert (table.column("a"), table.column("A")) == (0, 1)
    with pytest.raises(BitneuronError, match="2 columns named 'b'"):
        table.column("b")
    with pytest.raises(BitneuronError, match="no column 'c': it has 'a', 'A'"):
        read("a,A\n1,2\n", ignore="c")
    assert numbers(read("id,a,note\nr7,1,x\n", ignore=["ID", "note"])) == [[1]]
    assert numbers(read("r7,1\nr8,2\n", ignore="1")) == [[1], [2]]
    with pytest.raises(BitneuronError, match="names of columns as text, not 0"):
        read("r7,1\nr8,2\n", ignore=[0])


def test_a_file_past_the_limit_is_refused(read, tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "MAX_TEXT_BYTES", 1 << 20)
    monkeypatch.setattr(arrays, "MAX_ARRAY_BYTES", 1 << 20)
    with pytest.raises(BitneuronError, match="limit of 1 MB"):
        read("1,2\n" * 300_000)
    np.savez_compressed(tmp_path / "data.npz", x=np.zeros(200_000))
    with pytest.raises(BitneuronError, match="limit of 1 MB"):
        read_table(tmp_path / "data.npz")


@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(
            st.sampled_from(["a", "#b", "# ;,\t1", 'c;"d"', "e\nf", "g,h", "日本"]),
            *[st.floats(allow_nan=False, allow_infinity=False)] * 2,
        ),
        max_size=6,
    ),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
    st.sampled_from([1, 20, 1000]),
)
def test_what_a_csv_writer_writes_comes_back(tmp_path_factory, rows, separator, mark, batch):
    path, rows = tmp_path_factory.mktemp("csv") / "data.csv", [*rows, ("z", 0.5, 2.0)]
    with path.open("w", newline="", encoding="utf-8") as file:
        cells = [[row[0], *(repr(x).replace(".", mark) for x in row[1:])] for row in rows]
        csv.writer(file, delimiter=separator).writerows([["kind", "x", "y"], *cells])
    table = read_table(path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(delimited, "BATCH_CELLS", batch)
        assert table.numbers([1, 2]).tolist() == [list(row[1:]) for row in rows]
        assert table.text(0) == [row[0] for row in rows]


def test_batches_hold_every_row_once_and_name_the_row_at_fault(tmp_path, monkeypatch):
    monkeypatch.setattr(delimited, "BATCH_CELLS", 32)
    path = tmp_path / "data.csv"
    path.write_text(text := "a,y\n" + "".join(f"{k},{k % 3}\n" for k in range(200)))
    batches = list(read_batches(path, "y"))
    assert len(batches) > 10
    assert [x for each in batches for x in each.rows[:, 0]] == list(range(200))
    assert [y for each in batches for y in each.labels] == [str(k % 3) for k in range(200)]
    path.write_text(text + "x,1\n")
    with pytest.raises(BitneuronError, match="row 202, column 'a'"):
        read_samples(path, "y")


def test_images_in_numpy_files_flatten_to_rows(tmp_path):
    images, labels = np.arange(24, dtype=np.uint8).reshape(2, 3, 4), np.array(["cat", "dog"])
    np.save(tmp_path / "x.npy", images)
    np.savez(path := tmp_path / "data.npz", x=images, y=labels, x_test=images[:1])
    with pytest.raises(BitneuronError, match="--ignore 'x_test'"):
        read_samples(path, "y")
    source = DataSource(path, ignore="x_test")
    with pytest.raises(BitneuronError, match="--label or --ignore"):
        read_samples(source)
    samples = read_samples(source, "y")
    assert (samples.names, samples.labels, samples.label_column) == (None, ("cat", "dog"), "y")
    assert samples.rows.tolist() == images.reshape(2, 12).tolist()
    assert read_samples(tmp_path / "x.npy").rows.tolist() == samples.rows.tolist()
    assert read_table(source).array("x").tolist() == images.tolist()


class Marker:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_objects_are_never_unpickled(tmp_path):
    objects = np.array([Marker(tmp_path / "ran")])
    np.save(tmp_path / "x.npy", objects)
    np.savez(tmp_path / "x.npz", x=objects)
    for name in ("x.npy", "x.npz"):
        with pytest.raises(BitneuronError, match="Python objects"):
            read_table(tmp_path / name)
    assert not (tmp_path / "ran").exists()


def test_a_data_frame_keeps_its_names_text_and_gaps():
    table = read_table(pd.DataFrame({"a": [0.5, None], "b": [True, False], "c": ["x", None]}))
    assert table.array("B").tolist() == [1, 0]
    assert table.text(2, missing=True) == ["x", ""]
    np.testing.assert_equal(table.numbers([0], missing=True), [[0.5], [np.nan]])
    with pytest.raises(BitneuronError, match="row 2, column 'a'"):
        table.numbers([0])


def test_spellings_of_a_label_are_one_class():
    samples = read_samples(np.eye(5), ["Yes", "no", "yes", " yes", "NO "])
    assert samples.distinct_labels() == ("no", "yes")
    assert len(read_samples(np.eye(2), ["a b", "a\N{NO-BREAK SPACE}b"]).distinct_labels()) == 1
    assert samples.classes(("no", "yes")).tolist() == [1, 0, 1, 1, 0]
