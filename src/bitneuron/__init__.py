"""Stochastic-computing neural hardware: one RTL, simulated fast, and held against exact theory.

The names in `__init__.pyi` are imported on first use, so that the command line starts at once.
Only those names may enter the root package: all code is in its folders.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
