import csv

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bitneuron.support import tables
from bitneuron.support.errors import BitneuronError
from bitneuron.support.tables import read_csv


@pytest.fixture
def read(tmp_path):
    def run(content, **options):
        path = tmp_path / "data.csv"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_csv(path, **options)

    return run


@pytest.mark.parametrize(
    "text",
    [
        "a,b,kind\n1.5,-2,x\n0.125,1e3,y z\n",
        "\ufeffa,b,kind\r\n1.5,-2,x\r\n0.125,1E+03,y z",
        "a,b,kind\r1.5,-2,x\r0.125,1000,y z\r",
        "a;b;kind\n1,5;-2;x\n0,125;1000;y z\n",
        "sep=;\na;b;kind\n1.5;-2;x\n0.125;1000;y z\n",
        "a\tb\tkind\n1,5\t-2\tx\n0,125\t1000\ty z\n",
        '"a","b","kind"\n"1,5","-2","x"\n"0,125","1000","y z"\n',
        "Measurements,,\n,,\nA , B , Kind\n1.5, -2, x\n\n0.125, 1000, y z\n,,\n",
        "a,b,kind,,\n1.5,-2,x,,\n0.125,1000,y z,,\n",
        ",a,b,kind\n0,1.5,-2,x\n1,0.125,1000,y z\n",
        "# a,b,kind\n1.5,-2,x\n0.125,1000,y z\n",
    ],
)
def test_files_as_spreadsheets_save_them_read_alike(read, text):
    table = read(text)
    assert table.columns == [table.column(name) for name in ("a", "b", "kind")]
    assert table.numbers(table.columns[:2]).tolist() == [[1.5, -2], [0.125, 1000]]
    assert table.text(table.column("kind")) == ["x", "y z"]


@pytest.mark.parametrize(
    ("text", "expected", "header"),
    [
        ("0,1\n2,3\n", (), None),
        ("1,2,cat\n3,4,dog\n", (), None),
        ("x\n1\n", (), ("x",)),
        ("0,1,2,3\n5,6,7,8\n", (), ("0", "1", "2", "3")),
        ("400,410,420,kind\n1,2,3,cat\n", ["kind"], ("400", "410", "420", "kind")),
        ("1,2,3\n4,5,6\n", ["3"], None),
    ],
)
def test_the_header_is_optional(read, text, expected, header):
    assert read(text, expected=expected).header == header


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("a,b\n", "a header but no rows"),
        ("a,b\n1,2\n\n3,\n", "row 4, column 'b': the cell is empty"),
        ("a,b\n1,n/a\n", "row 2, column 'b': 'n/a' is not a plain"),
        ("a,b\n1,2\nnan,2\n", "row 3, column 'a': 'nan' is not"),
        ("1,oops,3\n4,5,6\n", "row 1, column 2: 'oops'"),
        ("a,b\n1,2\n3\n", "row 3: the first row has 2 cells, and it has 1"),
        ("a,b\n1,2\n3,4,5\n", "row 3: .* it has 3"),
        ("a,b\n1,5,2,5\n", "row 2: the header has 2 cells, and it has 4"),
        ('a,b\n"1,234",2\n', "'1,234' is ambiguous"),
        ("a;b\n1.234;2\n", "'1.234' is ambiguous"),
        ("a;b\n1,5;1.234\n", "decimal mark is ','"),
        ("a,b\n1,\x1b[2J\n", r"'\\x1b\[2J'"),
        ("a,b\n1,2\n".encode("utf-16"), "not UTF-8"),
        ("é,b\n1,2\n".encode("cp1252"), "not UTF-8"),
    ],
)
def test_bad_files_are_refused_by_row_and_column(read, content, message):
    with pytest.raises(BitneuronError, match=message):
        table = read(content)
        table.numbers(table.columns)


def test_missing_and_repeated_columns_are_named(read):
    table = read("a,A,b,b\n1,2,3,4\n")
    assert (table.column("a"), table.column("A")) == (0, 1)
    with pytest.raises(BitneuronError, match="2 columns named 'b'"):
        table.column("b")
    with pytest.raises(BitneuronError, match="no column 'c': it has 'a', 'A'"):
        table.column("c")


def test_a_file_past_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr(tables, "MAX_BYTES", 1 << 20)
    with pytest.raises(BitneuronError, match="limit of 1 MB"):
        read("1,2\n" * 300_000)


@settings(max_examples=60)
@given(
    st.lists(st.tuples(*[st.floats(allow_nan=False, allow_infinity=False)] * 2), max_size=6),
    st.sampled_from(["a,b", 'c;"d"', "e\nf", "日本"]),
    st.sampled_from(",;\t"),
    st.sampled_from(".,"),
)
def test_what_a_csv_writer_writes_comes_back(tmp_path_factory, rows, label, separator, mark):
    path, rows = tmp_path_factory.mktemp("csv") / "data.csv", [*rows, (0.5, 2.0)]
    with path.open("w", newline="", encoding="utf-8") as file:
        cells = [[*(repr(x).replace(".", mark) for x in row), label] for row in rows]
        csv.writer(file, delimiter=separator).writerows([["x", "y", "kind"], *cells])
    table = read_csv(path)
    assert table.numbers([0, 1]).tolist() == [list(row) for row in rows]
    assert table.text(2) == [label] * len(rows)


def test_a_stray_quotation_mark_does_not_swallow_rows(read):
    with pytest.raises(BitneuronError, match="row 3: a quotation mark is not closed"):
        read('a,note\n1,x\n2,"see photo\n3,y\n4,z\n')
    assert len(read('a,note\n1,x\n2,"see\nphoto"\n3,y\n').rows) == 3


def test_a_header_of_numbers_with_one_missing_is_still_a_header(read):
    table = read("400,420,430,440\n1,2,3,4\n", expected=["400", "410", "420", "430"])
    with pytest.raises(BitneuronError, match="no column '410'"):
        table.column("410")
