"""What a report is made of.

Only what the sections of every paper share may enter.
"""
