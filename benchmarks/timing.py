"""Wall-clock time and peak memory."""

import json
import os
import resource
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

T = TypeVar("T")
BITNEURON = str(Path(sys.executable).with_name("bitneuron"))

# A child's peak memory starts from its parent's, so a small process stands between.
_LAUNCHER = """
import json, resource, subprocess, sys, time
start = time.perf_counter()
run = subprocess.run(sys.argv[2:], capture_output=True, text=True)
seconds = time.perf_counter() - start
if not 0 <= run.returncode <= int(sys.argv[1]):
    sys.exit(run.stdout + run.stderr)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
print(json.dumps([seconds, megabytes, run.stdout, usage.ru_utime + usage.ru_stime]))
"""


@dataclass(frozen=True, order=True)
class Cost:
    """What a whole process took, and what it printed."""

    seconds: float
    megabytes: float
    output: str
    cpu_seconds: float


def cost(
    command: Sequence[str], *, cache: Path, cwd: Path | None = None, runs: int = 1, status: int = 0
) -> Cost:
    """The median of `runs` runs of `command`, with `cache` as bitneuron's cache.

    An exit status above `status` is a failure.
    """
    launch = [sys.executable, "-S", "-c", _LAUNCHER, str(status), *command]
    environment = os.environ | {"BITNEURON_CACHE": str(cache)}
    costs = [
        Cost(*json.loads(subprocess.check_output(launch, cwd=cwd, env=environment)))
        for _ in range(runs)
    ]
    return sorted(costs)[runs // 2]


def cpu_timed[T](job: Callable[[], T], runs: int = 1) -> tuple[float, T]:
    """The least CPU seconds of `runs` calls of `job`, children included, and its result."""

    def now() -> float:
        return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    seconds = []
    for _ in range(runs):
        start = now()
        result = job()
        seconds.append(now() - start)
    return min(seconds), result


def timed[T](job: Callable[[], T], runs: int = 1) -> tuple[float, T]:
    """The median seconds of `runs` calls of `job`, and its result."""
    seconds = []
    for _ in range(runs):
        start = time.perf_counter()
        result = job()
        seconds.append(time.perf_counter() - start)
    return sorted(seconds)[runs // 2], result
