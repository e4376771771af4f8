"""Forcing each of the ways in which a kernel can run."""

import os
import tempfile
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from bitneuron.sim.fast import emit, kernel, stages, steady, storage

ENGINES = ("interpreter", "slices", "tuned", "words")


@contextmanager
def running_on(engine, *, small=False, **environment):
    """With `small`, designs are cut up as large ones are, and small RAMs count as deep."""
    settings = [
        (kernel, "CLOCKS_WORTH_COMPILING", 1 << 62 if engine == "interpreter" else 0),
        (kernel, "CLOCKS_WORTH_TUNING", 0 if engine == "tuned" else 1 << 62),
        (kernel, "OPS_PER_INSTRUCTION", 1e-9 if engine == "words" else 1e9),
    ]
    if engine == "tuned":
        settings += [(kernel, "OPS_WORTH_UNROLLING", 1 << 20)]
        settings += [(steady, "unrolled_size", lambda _: 1 << 20)]
    with ExitStack() as stack:
        if small:
            settings += [(emit, "OPS_PER_FUNCTION", 50), (stages, "STAGE_SIZE", 30)]
            settings += [(storage, "_DEEP", 2), (stages, "_WORTH_A_CUT", 0)]
            environment["BITNEURON_CACHE"] = stack.enter_context(tempfile.TemporaryDirectory())
        for setting in settings:
            stack.enter_context(patch.object(*setting))
        stack.enter_context(patch.dict(os.environ, environment))
        yield
