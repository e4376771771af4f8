"""A search of 36 points with `bitneuron cost`, from an empty cache and then again."""

import tempfile
from pathlib import Path

from benchmarks.timing import BITNEURON, cost, cpu_timed

SEARCH = "relu-mux --vary states=8,16,32,64 --vary bits=64,256,1024 --vary source=lfsr,sobol,halton"

if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as cache:
        for name in ("first", "second"):
            command = [BITNEURON, "cost", *SEARCH.split()]
            seconds, found = cpu_timed(lambda command=command: cost(command, cache=Path(cache)))
            print(f"{name} call: {found.seconds:.2f} s, {seconds:.2f} s of CPU")
    print(found.output)
