"""The block library: flat, one concept a file.

Only components that can be used alone may enter. What only a rig needs is in `rigs`.
"""
