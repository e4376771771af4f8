from pkgutil import resolve_name

from bitneuron.papers.report.content import Picture
from bitneuron.papers.reproduce import SECTIONS


def measured(stage):
    """The captions of a section's pictures, and its tables' numbers by the labels of each row."""
    section = resolve_name(SECTIONS[stage])(1)
    assert not section.failures
    tables = [
        {
            " ".join(row[: table.labels]): [float(c.replace(",", "")) for c in row[table.labels :]]
            for row in table.rows
        }
        for table in section.tables
    ]
    return [part.caption for part in section.parts if isinstance(part, Picture)], tables


def test_the_papers_figures_and_table_are_there():
    captions, (_, inaccuracy) = measured("the 2021 ReLUs")
    assert [caption[:8] for caption in captions] == ["Figure 7", "Figure 8", "Figure 9"]
    for column in (0, 1):
        ranked = sorted(inaccuracy, key=lambda name: inaccuracy[name][column])
        assert ranked[:2] == ["relu-feedback", "relu-mux"]


def test_sobol_beats_the_lfsr_in_every_column():
    _, (errors,) = measured("the feedback ReLU")
    lfsr = [e for name, row in errors.items() if "LFSR" in name for e in row]
    sobol = [e for name, row in errors.items() if "Sobol" in name for e in row]
    assert (len(lfsr), len(sobol)) == (8, 16)
    assert max(sobol) < min(lfsr)


def test_the_accumulator_stands_beside_the_others_under_upsets_and_in_size():
    _, (upsets, cells) = measured("upsets and area")
    moved = {name: row[-1] for name, row in upsets.items()}
    assert moved.pop("relu-accumulator") > 5 * max(moved.values())
    assert cells["relu-apc"][0] < cells["relu-accumulator, for 1,024 bits"][0]
