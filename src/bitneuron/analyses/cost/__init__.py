"""Area, speed and switching, beside binary.

Only what measures those for any `Design`, or makes its binary rival, may enter.
"""
