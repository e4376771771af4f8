"""Networks of stochastic neurons: random streams, gates, adders and an activation block."""
