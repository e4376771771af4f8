"""The defaults that both the functions and `--help` state. This module imports nothing."""

DEFAULT_SEED = 1995
DEFAULT_RUNNER = "fast"
DEFAULT_BOARD = "icebreaker"
DEFAULT_FOLDER = "build"
SWEEP_BITS, RUN_BITS, LIVE_BITS = 5000, 256, 128
SHAPED_INPUTS = 7
