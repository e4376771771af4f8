"""A bit-sliced, cycle-based logic simulator with a just-in-time compiler.

In bit slicing, each wire of a design is one SIMD register, and each bit of that register belongs
to a separate copy of the design, called a *lane*. So one AND instruction evaluates an AND gate in
hundreds of runs at once. A `Kernel` is a design made ready to run, a `Machine` holds the state of
some lanes and clocks them, and `FastRunner` uses machines to run a *rig*: a design in its test
harness, which takes settings and returns counts.

The modules, in the order in which a design meets them:

- Front end: `netlist` reads an Amaranth design into the word-level cells of `logic`. For fault
  injection, `saboteurs` adds logic to it and `duplicates` merges registers as synthesis does.
- Middle: `lower` turns cells into the three-input gates of `gates`, through `frame`, `bitblast`
  and `memory_layout`. `stages` partitions the gates, and `schedule` orders them.
- Back ends: `program` writes bytecode for the interpreter. `compiler` and `emit` write SIMD code,
  and `scalar` writes ordinary code for one lane, both through `ir` and LLVM. `unrolling` and
  `uniform` are speculative optimisations, which rest on the guesses of `control`.
- Run time: `plan` chooses a back end for each job, and `engine` loads its code. `runtime`,
  `transfers`, `transpose` and `memory_ports` generate the routines that all designs share.

All but `layered`, which runs a stochastic network one layer at a time, is for any digital design.
"""

from bitneuron.sim.fast.kernel import Kernel
from bitneuron.sim.fast.logic import Unsupported
from bitneuron.sim.fast.machine import Machine
from bitneuron.sim.fast.runner import FastRunner
from bitneuron.sim.fast.transfers import Gather, pack_lanes, unpack_lanes

__all__ = ["FastRunner", "Gather", "Kernel", "Machine", "Unsupported", "pack_lanes", "unpack_lanes"]
