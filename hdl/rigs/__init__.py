"""Rigs: blocks wired into something that can be measured.

Only `Rig`, its subclasses and what no block needs may enter.
"""
