import numpy as np
import pytest

from bitneuron import sweep
from bitneuron.papers.report.content import Finding, Section, summary
from bitneuron.papers.report.files import to_html
from bitneuron.papers.report.measure import follows_theory, near_published
from bitneuron.papers.yoshioka import iris


def missed(changes):
    """The claims that fail on the paper's own Iris results, with `changes` to them."""
    flowers = {
        (name, every): right
        for name, pair in iris.PUBLISHED_FLOWERS.items()
        for every, right in zip((0, iris.UPSET_EVERY), pair, strict=True)
    }
    curves = {
        key: np.full(len(iris.IRIS_LENGTHS), n / 30) for key, n in (flowers | changes).items()
    }
    curves["MUX", 0][:-1] = 0.5
    return [each.claim.split(": ")[1] for each in iris.findings(curves) if not each.reproduced]


@pytest.mark.parametrize(
    ("changes", "claims"),
    [
        ({}, []),
        ({("MUX", 100): 26}, ["MUX bears upsets"]),
        ({("weighted MUX", 0): 26}, ["weighted MUX reaches 93.3%"]),
        ({("APC", 0): 28, ("APC", 100): 28}, ["APC reaches 86.7%"]),
        ({("APC", 0): 15}, ["APC reaches 86.7%", "APC needs fewer bits"]),
    ],
)
def test_the_papers_iris_results_meet_the_criteria_and_others_do_not(changes, claims):
    assert missed(changes) == claims


def test_every_error_must_be_near_the_papers():
    assert near_published("", [0.8, 1.2]).reproduced
    assert not near_published("", [1, 1.3]).reproduced
    assert not near_published("", [0.7, 1]).reproduced


def test_a_sweep_without_a_verdict_does_not_count_as_following_theory():
    calm, upset = sweep("tanh", bits=256), sweep("tanh", bits=256, upset_every=10)
    assert follows_theory("", [calm]).reproduced
    assert not follows_theory("", [calm, upset]).reproduced


def test_the_page_opens_with_what_did_not_reproduce():
    table = summary([Finding("a < b", "", "", True), Finding("c", "", "", False)])
    page = to_html(table, [Section("First", ["text"])], 1)
    assert page.startswith("<!doctype html>")
    assert (
        page.index("1 of the") < page.index("a &lt; b") < page.index(">NO<") < page.index("First")
    )
