"""Simulation. The folders hold the work.

Only what shows a design or a sweep to people may stand loose here.
"""
