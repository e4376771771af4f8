"""The functions that users call.

Only what turns names, paths and text into designs and runners, and hands them on, may enter.
"""
