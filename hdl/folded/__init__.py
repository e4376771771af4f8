"""The folded machine: one array of stream multipliers, which works through a network's layers.

It is an output-stationary convolution accelerator. A layer is a nest of loops, and in each *round*
the array takes `taps` input activations and multiplies every one by a weight for each of `lanes`
output channels. Each lane accumulates until its sum is complete.

| module | part |
|---|---|
| `program` | the layer descriptors and ROM contents that the compiler makes |
| `loops` | the loop counters, and the address generators that follow them |
| `stream_array` | the multiply-accumulate array: all that is stochastic computing |
| `requantiser` | from a finished sum to an activation: bias, shift, saturate, table, max-pool |
| `engine` | the activation RAM, and the wiring of the parts |

An activation is an unsigned fixed-point *level* of `LEVEL_WIDTH` bits. Its top bits are its *code*.
A layer of *precision* p multiplies codes of p bits by weights of p bits and a sign.
"""
