"""Both papers' figures and tables, measured on the RTL, as one HTML page."""

import gc
import os
import shutil
import signal
import tempfile
import threading
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import BrokenExecutor
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from joblib import Parallel, cpu_count, delayed

from bitneuron.papers.report.content import Finding, Section, summary
from bitneuron.papers.report.files import files, to_csv, to_html
from bitneuron.support.defaults import DEFAULT_FOLDER, DEFAULT_SEED
from bitneuron.support.errors import BitneuronError
from bitneuron.support.files import PathLike, make_folder, require_writable, write_atomic
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.text import TextTable

SECTIONS = {
    "the 1995 neuron": "bitneuron.papers.van_daalen.neuron:section",
    "re-randomising": "bitneuron.papers.van_daalen.rerandomising:section",
    "the 2021 ReLUs": "bitneuron.papers.yoshioka.relu:section",
    "the feedback ReLU": "bitneuron.papers.yoshioka.relu_feedback:section",
    "upsets and area": "bitneuron.papers.yoshioka.relu_costs:section",
    "hardening": "bitneuron.papers.yoshioka.hardening:section",
    "Iris": "bitneuron.papers.yoshioka.iris:section",
    "a convolutional network": "bitneuron.papers.yoshioka.convolutional:section",
}
"""For each stage, the function of a seed that measures its `Section`."""
BESIDE_BINARY = "bitneuron.papers.binary.section:section"
CONTESTS = ("digits", "roberts", "gamma", "lowpass")
"""The last stage's function, and the designs whose measurements it takes."""
HIDDEN = 10
"""The hidden neurons for the digits. Synthesis of the baseline takes about a second for each."""
_STAGE = "measuring and synthesising"
_MOST_WORKERS = 4
"""More would only wait for the digits' baseline, which is over a quarter of the work."""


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
    try:
        sections = _measure(seed, progress)
    except BrokenExecutor as error:
        raise BitneuronError("a worker process was ended, as when memory runs out") from error
    report = Report(path, list(sections.values()))
    write_atomic(path, to_html(report.summary, report.sections, seed))
    write_atomic(folder / "findings.csv", to_csv(report.summary))
    for stage, section in sections.items():
        for name, contents in files(stage, section):
            write_atomic(folder / name, contents)
    return report


def _measure(seed: int, progress: Progress) -> dict[str, Section]:
    """Each stage's section. The jobs run in processes, as most of their time is in Python."""
    stages: dict[Any, Any] = {stage: (function, seed) for stage, function in SECTIONS.items()}
    sides = {
        (name, binary): ("bitneuron.papers.binary.contests:side", name, binary, HIDDEN, seed)
        for name, binary in product(CONTESTS, (True, False))
    }
    # The longest go first, so that no core is left idle while one of them ends.
    jobs, done = {"Iris": stages["Iris"]} | sides | dict(reversed(stages.items())), {}
    with tempfile.TemporaryDirectory(prefix="bitneuron-") as scratch:
        workers = min(cpu_count(), _MOST_WORKERS)
        options = {"initializer": _prepare, "initargs": (scratch,), "idle_worker_timeout": 10}
        parallel = Parallel(workers, batch_size=1, return_as="generator_unordered", **options)
        progress(_STAGE, 0)
        for key, result in _started(parallel, jobs):
            done[key] = result
            progress(_STAGE, len(done) / len(jobs))
        pairs = [(done[name, False], done[name, True]) for name in CONTESTS]
        last = _started(parallel, {"beside binary": (BESIDE_BINARY, pairs)})
        return {stage: done[stage] for stage in SECTIONS} | dict(last)


def _started(parallel: Parallel, jobs: dict[Any, Any]) -> Iterable[tuple[Any, Any]]:
    """Each job's key and result, as they come.

    Ctrl-C is ignored for the moment that it takes to launch the workers. They inherit that, and so
    print no traceback if it comes during their imports, before `_prepare`.
    """
    calls = [delayed(_run)(key, *job) for key, job in jobs.items()]
    if threading.current_thread() is not threading.main_thread():
        return parallel(calls)
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        return parallel(calls)
    finally:
        signal.signal(signal.SIGINT, handler)


def _prepare(scratch: str) -> None:
    """Set a worker up. After Ctrl-C its parent kills it, and removes `scratch`."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ["TMPDIR"] = tempfile.tempdir = scratch
    # Collecting the netlists' cycles would take a tenth of the time, and a worker ends soon.
    gc.disable()

    def end_with(parent: int) -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        shutil.rmtree(scratch, ignore_errors=True)
        os._exit(1)

    threading.Thread(target=end_with, args=[os.getppid()], daemon=True).start()


def _run(key: object, function: str, *arguments: object) -> tuple[Any, Any]:
    return key, resolve_name(function)(*arguments)
