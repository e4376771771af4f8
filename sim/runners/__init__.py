"""The contract of a runner, ports as arrays, and Amaranth's own simulator.

Only what every runner needs may enter, and the reference that the others are held to.
"""
