"""The board's end of the link.

Only logic that goes on the chip around the rigs may enter.
"""
