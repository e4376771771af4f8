import gc
import os
import signal
import tempfile
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from bitneuron.cli import main

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Keep the tests out of the user's cache. Workers and subprocesses inherit this one."""
    # A shell's background job ignores Ctrl-C, and so would the programs that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    # By default, collecting the cycles in netlists takes a good part of the run.
    gc.set_threshold(100_000)
    if not hasattr(config, "workerinput"):
        # There is a worker for each core already.
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        folder = tempfile.TemporaryDirectory(prefix="bitneuron-cache-")
        os.environ["BITNEURON_CACHE"] = folder.name
        config.add_cleanup(folder.cleanup)


@pytest.fixture
def root():
    return Path(__file__).parent.parent


@pytest.fixture
def cli(capsys):
    """Runs the command line in this process, and returns its status, output and errors."""

    def run(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def refused(cli):
    """Runs a command that must exit 2 with one line on standard error, and returns the line."""

    def run(*arguments):
        status, output, errors = cli(*arguments)
        assert (status, output) == (2, "")
        assert len(errors.splitlines()) == 1
        return errors

    return run
