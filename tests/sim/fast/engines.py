"""Forcing each of the ways in which a kernel can run."""

import os
import tempfile
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from bitneuron.sim.fast import kernel, schedule, stages, storage

ENGINES = ("interpreter", "slices", "words")


@contextmanager
def running_on(engine, *, small=False, **environment):
    """With `small`, designs are cut up as large ones are, and small RAMs count as deep."""
    settings = [
        (kernel, "CLOCKS_WORTH_COMPILING", 1 << 62 if engine == "interpreter" else 0),
        (kernel, "OPS_PER_INSTRUCTION", 1e-9 if engine == "words" else 1e9),
    ]
    with ExitStack() as stack:
        if small:
            settings += [(schedule, "BLOCK_SIZE", 7), (kernel, "STAGE_SIZE", 8)]
            settings += [(storage, "_DEEP", 2), (stages, "_WORTH_A_CUT", 0)]
            environment["BITNEURON_CACHE"] = stack.enter_context(tempfile.TemporaryDirectory())
        for setting in settings:
            stack.enter_context(patch.object(*setting))
        stack.enter_context(patch.dict(os.environ, environment))
        yield
