"""The folded back end: compiles a graph for the accelerator in `bitneuron.hdl.folded`.

| step | module | result |
|---|---|---|
| 1 | `lowering` | fused operations in floating point: convolve, activate, max-pool |
| 2 | `quantiser`, `rounding` | the same in integers, a `QuantisedNetwork`, at given precisions |
| 3 | `compiler` | the lowest precisions that meet the acceptance criteria |
| 4 | `sizing` | the size of array that suits a board |
| 5 | `schedule` | the `Program` for that array: tiles, loop nests and ROM contents |

Steps 4 and 5 change the area and the time, and never a result.

The words are the machine's. An activation is an unsigned fixed-point *level* of 14 bits, and a
*buffer* is a tensor of them in the activation RAM. A layer of *precision* p multiplies *codes*,
the top p bits of levels, by weights of p bits and a sign, using bit streams of 2^p bits. It adds
up the products in *counts*: ones in those streams. In a *round*, the array multiplies `taps` input
codes for each of `lanes` outputs. The outputs that share their rounds are a *tile*. A
multiplier handles two stream bits a clock, on two wires, so a round takes about 2^(p - 1) clocks.

The *machine* is that accelerator, and the *rig* is the top-level circuit around it, with the ports
that every design has. The *host* is the computer that sends it rows, and the *link* is a board's
serial interface between the two.
"""
