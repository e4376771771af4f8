"""The folded back end: compiles a graph for the accelerator in `bitneuron.hdl.folded`.

| step | module | result |
|---|---|---|
| 1 | `lowering` | fused operations in floating point: convolve, activate, max-pool |
| 2 | `quantiser`, `rounding` | the same in integers, a `QuantisedNetwork`, at given precisions |
| 3 | `compiler` | the lowest precisions that meet the acceptance criteria |
| 4 | `sizing` | the machine that suits a board: its array, and where its memories go |
| 5 | `tiling`, `schedule` | the `Program` for that machine: tiles, loop nests and memory image |

Steps 4 and 5 change the area and the time, and never a result.

The words are the machine's. An activation is an unsigned fixed-point *level* of 14 bits, and a
*buffer* is a tensor of them in the activation RAM. A layer of *precision* p multiplies *codes*,
the top p bits of levels, by weights of p bits and a sign. It does so in one of two `arithmetic`s:
with bit streams of 2^p bits, or in binary. A *count* is the unit of its sums, which with streams
is a 1 in a stream. In a *round*, the array multiplies some input codes for each of its *lanes*,
which make one output each. The outputs that share their rounds are a *tile*.

The *machine* is that accelerator, and the *rig* is the top-level circuit around it, with the ports
that every design has. A machine is *loadable* if its weights are sent to it after configuration.
The *host* is the computer that sends it *rows*, each one sample's input features, and the *link*
is a board's serial interface between the two.
"""
