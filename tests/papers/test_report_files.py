from bitneuron import sweep
from bitneuron.papers.report.content import Section
from bitneuron.papers.report.files import files
from bitneuron.papers.report.pictures import drawn, swept
from bitneuron.sim.plot import styled
from bitneuron.support.tables import read_table
from bitneuron.support.text import TextTable


def test_each_figure_comes_with_the_numbers_that_it_draws(tmp_path):
    result = sweep("tanh", bits=256)
    with styled(3, 2) as figure:
        figure.subplots().plot([1, 2], [1 / 3, 0.25], label="a, b")
        line = drawn("A line.", figure)
    table = TextTable("Sizes", ["design", "bits", "paper"], [["f(x, y)", "1,024", "-"]])
    section = Section("", ["text", swept("Figure 7. Counts.", {"tanh": result}), line, table])
    found = dict(files("the demo", section))
    assert b"<svg" in found.pop("figure-7.svg")
    assert b"<svg" in found.pop("demo-figure-2.svg")
    (path := tmp_path / "counts.csv").write_text(found.pop("figure-7.csv"))
    assert read_table(path).array("count").tolist() == result.traces[0].counts.tolist()
    assert found == {
        "demo-figure-2.csv": f'panel,line,x,y\n,"a, b",1.0,{1 / 3}\n,"a, b",2.0,0.25\n',
        "demo-table-1.csv": 'design,bits,paper\n"f(x, y)",1024,\n',
    }
