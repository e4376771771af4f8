"""FPGA boards.

Only facts may stand loose here: a file for each board, the chips' families, and the protocol.
"""
