"""A search of 36 points with `bitneuron cost`, from an empty cache and then again.

With the argument `digits`: the report's comparison with binary, but for the 64-32-10 network.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.timing import BITNEURON, cost, cpu_timed
from bitneuron.papers.binary.contests import side
from bitneuron.papers.binary.section import section
from bitneuron.support.defaults import DEFAULT_SEED

VARIED = "states=8,16,32,64", "bits=64,256,1024", "source=lfsr,sobol,halton"


def search() -> None:
    command = [BITNEURON, "cost", "relu-feedback", *(f"--vary={each}" for each in VARIED)]
    with tempfile.TemporaryDirectory() as cache:
        for name in ("first", "second"):
            seconds, found = cpu_timed(lambda: cost(command, cache=Path(cache)))
            print(f"{name} call: {found.seconds:.2f} s, {seconds:.2f} s of CPU")
    print(found.output)


def digits() -> None:
    streams, twin = (side("digits", binary, 32, DEFAULT_SEED) for binary in (False, True))
    print(*section([(streams, twin)]).tables, sep="\n\n")


if __name__ == "__main__":
    digits() if sys.argv[1:] == ["digits"] else search()
