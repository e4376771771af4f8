"""The folded back end: from a graph to a program for one array of stream multipliers.

Only what quantises, schedules or sizes a folded network may enter.
"""
