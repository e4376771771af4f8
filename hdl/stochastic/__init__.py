"""The layers of a network of stochastic neurons, which pass streams to one another."""
