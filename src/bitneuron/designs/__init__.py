"""Designs: each builds a rig and says what its ports mean.

Only built-in designs and users' own blocks may enter, with their theory.
"""
