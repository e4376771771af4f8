"""The folded machine: a loop nest, an array of stream multipliers, and the drain behind it.

Only the parts of that machine, and the program that it runs, may enter.
"""
