"""A design as a core to build into other hardware.

Only what wraps any `Design` in streams, or writes that out with its test bench, may enter.
"""
