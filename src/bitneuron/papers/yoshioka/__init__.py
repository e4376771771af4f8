"""Yoshioka, Kawashima and Tamukoh (2021).

Only that paper's experiments, its networks and its sections of the report may enter.
"""
