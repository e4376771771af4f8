"""A network's data: rows, labels, and each feature's range.

Only what needs no model may enter.
"""
