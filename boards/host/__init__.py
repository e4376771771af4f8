"""The computer's end of the link.

Only what talks to a board, real or virtual, may enter.
"""
