"""The bit-sliced simulator: one run in each bit of a vector register.

A design goes through `netlist` and `compiler` to become a `Kernel`, which `runtime` interprets
until machine code is worth the wait. A `Machine` steps a kernel, and `FastRunner` runs rigs
on machines. Only what knows nothing of neurons may enter.
"""

from bitneuron.sim.fast.kernel import Kernel
from bitneuron.sim.fast.logic import Unsupported
from bitneuron.sim.fast.machine import Machine
from bitneuron.sim.fast.runner import FastRunner

__all__ = ["FastRunner", "Kernel", "Machine", "Unsupported"]
