"""Both papers' figures and tables, measured on the RTL, as one HTML page."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from pkgutil import resolve_name

from bitneuron.papers.report.content import Finding, Section, summary
from bitneuron.papers.report.files import files, to_csv, to_html
from bitneuron.support.defaults import DEFAULT_FOLDER, DEFAULT_SEED
from bitneuron.support.files import PathLike, make_folder, require_writable, write_atomic
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.text import TextTable

SECTIONS = {
    "the 1995 neuron": "bitneuron.papers.van_daalen.neuron:section",
    "re-randomising": "bitneuron.papers.van_daalen.rerandomising:section",
    "the 2021 ReLUs": "bitneuron.papers.yoshioka.relu:section",
    "the feedback ReLU": "bitneuron.papers.yoshioka.relu_feedback:section",
    "upsets and area": "bitneuron.papers.yoshioka.relu_costs:section",
    "Iris": "bitneuron.papers.yoshioka.iris:section",
    "beside binary": "bitneuron.papers.binary.section:section",
}
"""For each stage, the function of a seed and a `Progress` that measures its `Section`."""


@dataclass(frozen=True)
class Report:
    """The page that was written, and what is on it."""

    path: Path
    sections: Sequence[Section]

    @property
    def failures(self) -> list[str]:
        """The verdicts that came out `fail`."""
        return [failure for section in self.sections for failure in section.failures]

    @property
    def findings(self) -> list[Finding]:
        """Each claim of the papers that was tested."""
        return [finding for section in self.sections for finding in section.findings]

    @property
    def summary(self) -> TextTable:
        """What did and did not reproduce."""
        return summary(self.findings)


def reproduce(
    out: PathLike = DEFAULT_FOLDER,
    *,
    seed: int = DEFAULT_SEED,
    progress: Progress = quiet,
) -> Report:
    """Run every experiment and write `report.html` in the folder `out`.

    Its figures, their numbers and its tables also go in `out/report`, a file each.
    """
    path = make_folder(out) / "report.html"
    folder = make_folder(path.with_suffix(""))
    require_writable(path, folder / "findings.csv")
    sections = []
    for stage, name in SECTIONS.items():
        progress(stage, 0)
        sections.append(resolve_name(name)(seed, _within(stage, progress)))
        progress(stage, 1)
    report = Report(path, sections)
    write_atomic(path, to_html(report.summary, sections, seed))
    write_atomic(folder / "findings.csv", to_csv(report.summary))
    for stage, section in zip(SECTIONS, sections, strict=True):
        for name, contents in files(stage, section):
            write_atomic(folder / name, contents)
    return report


def _within(stage: str, progress: Progress) -> Progress:
    return lambda part, fraction: progress(f"{stage}: {part}", fraction)
