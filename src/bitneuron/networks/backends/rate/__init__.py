"""The rate back end: a fully unrolled network, with a binary rate multiplier for each weight."""
