"""Back ends: each is one architecture of network.

Only what makes a model into a rig, and says what that costs, may enter.
"""
