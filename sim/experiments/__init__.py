"""Experiments: each takes a design and gives measurements.

Only what works on any design may enter. None of it takes a design or a runner by name.
"""
