"""Passes, which leave a back end fewer layers and fewer kinds of layer.

Only what makes one graph into another of the same meaning may enter.
"""
