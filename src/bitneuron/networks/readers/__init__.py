"""Readers of trained models.

Only what turns another library's model into a graph may enter.
"""
