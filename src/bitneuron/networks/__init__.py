"""Classifying networks, from a trained model or from data to a stored design.

Only what holds for every back end may stand loose here.
"""
