"""The table that every paper in the field needs: streams beside binary.

Only that comparison, and its part of the report, may enter.
"""
