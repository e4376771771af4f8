"""From a formula to blocks: tracing, ranges, lowering, and the binary twin.

Only what turns a Python function into a design may enter. The blocks themselves are in `hdl`.
"""
