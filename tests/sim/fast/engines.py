"""Forcing each of the ways in which a kernel can run."""

import os
import tempfile
from contextlib import ExitStack, contextmanager
from unittest.mock import patch

from bitneuron.sim.fast import emit, memory_layout, plan, stages, unrolling

ENGINES = ("interpreter", "simd", "speculative", "scalar")


def scalar_if_possible(circuit, target, lanes):
    return circuit.scalar_instructions < float("inf")


def never(*_):
    return False


@contextmanager
def running_on(engine, *, small=False, **environment):
    """With `small`, designs are cut up as large ones are, and small RAMs count as deep."""
    settings = [
        # A fast path falls back on the interpreter at first, and soon on compiled code.
        (plan, "COMPILE_THRESHOLD", {"interpreter": 1 << 62, "speculative": 100}.get(engine, 0)),
        (plan, "SPECULATION_THRESHOLD", 0 if engine == "speculative" else 1 << 62),
        (plan, "UNIFORM_THRESHOLD", 0 if engine == "speculative" else 1 << 62),
        (plan, "scalar_is_quicker", scalar_if_possible if engine == "scalar" else never),
    ]
    if engine == "speculative":
        settings += [(plan, "MAX_UNROLLED_INSTRUCTIONS", 1 << 20)]
        settings += [(unrolling, "unrolled_size", lambda _: 1 << 20)]
    with ExitStack() as stack:
        if small:
            settings += [(emit, "OPS_PER_FUNCTION", 50), (stages, "STAGE_SIZE", 30)]
            settings += [(memory_layout, "MIN_ROWS_BY_LANE", 2), (stages, "MIN_SIZE_OVER_LOOP", 0)]
            environment["BITNEURON_CACHE"] = stack.enter_context(tempfile.TemporaryDirectory())
        for setting in settings:
            stack.enter_context(patch.object(*setting))
        stack.enter_context(patch.dict(os.environ, environment))
        yield
