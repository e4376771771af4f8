"""Finds the packages. Everything else about the build is in pyproject.toml.

`hdl/`, `sim/` and `boards/` stand at the top of the repository and install under `bitneuron`. The
symbolic links to them in `src/bitneuron/` cannot be relied on, as Git on Windows leaves them out.
"""

from setuptools import find_packages, setup

top_level = find_packages(".", include=["hdl*", "sim*", "boards*"])
setup(packages=sorted({*find_packages("src"), *(f"bitneuron.{name}" for name in top_level)}))
