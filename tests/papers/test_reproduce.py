"""The report's jobs, in worker processes. The wheel's test runs the real ones."""

import os
import signal
import tempfile
from pathlib import Path

import pytest

from bitneuron import BitneuronError
from bitneuron.papers import reproduce
from bitneuron.papers.report.content import Section
from bitneuron.support.user_code import UserCodeError


def untidy(seed):
    return Section(f"{os.getpid()} {tempfile.mkdtemp()}", [])


def refusing(seed):
    raise UserCodeError(("a.py", 3), "no room")


def dying(seed):
    os._exit(1)


def interrupted(scratch, prepare=reproduce._prepare):
    signal.raise_signal(signal.SIGINT)
    prepare(scratch)


@pytest.fixture
def run(monkeypatch, tmp_path):
    """Runs the stage `function` on two workers, with nothing to hold beside binary."""

    def run(function):
        monkeypatch.setattr(reproduce, "cpu_count", lambda: 2)
        monkeypatch.setattr(reproduce, "SECTIONS", {"Iris": f"{__name__}:{function}"})
        monkeypatch.setattr(reproduce, "CONTESTS", ())
        monkeypatch.setattr(reproduce, "BESIDE_BINARY", f"{__name__}:untidy")
        return reproduce.reproduce(tmp_path)

    return run


def test_jobs_run_in_workers_and_leave_no_temporary_file(run):
    for section in run("untidy").sections:
        worker, folder = section.title.split(" ", 1)
        assert int(worker) != os.getpid()
        assert not Path(folder).exists()


@pytest.mark.parametrize(
    ("function", "cause"), [("refusing", "a.py, line 3: no room"), ("dying", "memory runs out")]
)
def test_a_worker_that_fails_gives_one_line(run, function, cause):
    with pytest.raises(BitneuronError, match=cause):
        run(function)


def test_ctrl_c_does_not_reach_a_worker_that_is_still_starting(run, monkeypatch, capfd):
    monkeypatch.setattr(reproduce, "_prepare", interrupted)
    handler = signal.getsignal(signal.SIGINT)
    assert len(run("untidy").sections) == 2
    assert "Traceback" not in capfd.readouterr().err
    assert signal.getsignal(signal.SIGINT) is handler
