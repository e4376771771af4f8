from dataclasses import replace

import numpy as np

import bitneuron
from bitneuron.analyses.faults.report import Harm
from bitneuron.analyses.run import typical_rows
from bitneuron.papers.binary.contests import CIRCUITS, RATES, Side
from bitneuron.papers.binary.section import written
from bitneuron.papers.reproduce import CONTESTS
from tests.analyses.cost.rows import ROW


def test_the_circuits_are_those_of_the_examples(root):
    assert CONTESTS[1:] == tuple(CIRCUITS)
    for design, file in zip(CIRCUITS.values(), ("edges", "gamma", "lowpass"), strict=True):
        example = bitneuron.load_design(f"{root}/examples/{file}.py:{design.title}")
        rows = typical_rows(example, 50, 0)
        assert design.takes == example.takes
        np.testing.assert_array_equal(design.reference(rows), example.reference(rows))


def test_each_sentence_follows_from_the_figures():
    def contest(name, cells, harm, float_error=None):
        streams = replace(ROW, design=name, cells=cells, clocks=64, error=0.04)
        streams = replace(streams, cell_clocks=64 * cells)
        binary = replace(ROW, bits=None, cells=100, cell_clocks=100, error=0.05)
        binary = replace(binary, parameters={"width": 5})
        whole, baseline = ([Harm(9, 0, x, 1, x / 2)] * len(RATES) for x in (harm, 0.2))
        return Side(streams, baseline, whole, float_error), Side(binary, baseline, [], float_error)

    section = written([contest("net", 25, 0.6, 0.03), contest("sum", 300, 0.1)])
    text = " ".join(part for part in section.parts if isinstance(part, str))
    for sentence in (
        "binary wins 6 and streams win 2.",
        "97.0% of them right, streams 96.0% and binary 95.0%.",
        "In logic cells, binary wins on sum (3.0 times); streams win on net (4.0 times).",
        "In clocks, binary wins on net (64 times), sum (64 times).",
        "In toggles, neither wins.",
        "In harm from upsets, binary wins on net (3.0 times); streams win on sum (2.0 times).",
    ):
        assert sentence in text
    assert [row[2] for row in section.tables[1].rows if row[1] == "streams, all"] == [
        "0.300",
        "0.100",
    ]
