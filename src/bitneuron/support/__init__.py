"""The lowest layer: errors, defaults, files, the cache, progress, outside tools and users' tables.

Only what needs no gateware and no theory may enter.
"""
