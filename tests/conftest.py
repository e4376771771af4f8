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
    gc.set_threshold(1_000_000, 100)
    if not hasattr(config, "workerinput"):
        # There is a worker for each core already.
        os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")
        folder = tempfile.TemporaryDirectory(prefix="bitneuron-cache-")
        os.environ["BITNEURON_CACHE"] = folder.name
        config.add_cleanup(folder.cleanup)


def pytest_collection_modifyitems(items):
    """The longest test goes first. At the end, it would leave the other workers idle."""
    items.sort(key=lambda item: item.path.name != "test_wheel.py")


@pytest.fixture
def root():
    return Path(__file__).parent.parent


@pytest.fixture
def dask(request):
    """The executor of a Dask cluster with one worker: a thread, or with "process" a process."""
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=1,
        processes=getattr(request, "param", "thread") == "process",
        protocol="tcp",  # So jobs are pickled for a thread too.
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
    )
    with cluster, Client(cluster) as client:
        yield client.get_executor()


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
