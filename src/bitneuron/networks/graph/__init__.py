"""The float model that readers make, passes rewrite and back ends build.

Only its layers and their arithmetic may enter: no file format and no gateware.
"""
