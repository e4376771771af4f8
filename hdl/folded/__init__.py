"""The folded machine: one array of multipliers, which works through a network's layers.

It is an output-stationary convolution accelerator. A layer is a nest of loops, and in each *round*
the array takes some input activations and multiplies every one by a weight for each of `lanes`
output channels. Each lane accumulates until its sum is complete.

| module | part |
|---|---|
| `array` | what the machine asks of an array, and the lanes' accumulators |
| `stream_array`, `binary_array` | the two arithmetics, which are all that differs between them |
| `machine` | the layer descriptors, and the clocks that each layer takes |
| `program` | the memory image: descriptors, weights, biases and tables |
| `loops` | the loop counters, the address generators that follow them, and the timing of rounds |
| `memories` | the registers of the current descriptor, the activation RAM and the weights |
| `requantiser` | from a finished sum to an activation: bias, shift, saturate, table, max-pool |
| `engine` | the wiring of the parts |

An activation is an unsigned fixed-point *level* of `LEVEL_WIDTH` bits. Its top bits are its *code*.
A layer of *precision* p multiplies codes of p bits by weights of p bits and a sign.
"""
