"""From a formula to blocks: tracing, ranges, lowering, and the fixed-point baseline.

Only what turns a Python function into a design may enter. The blocks themselves are in `hdl`.
"""
