"""From a design to a bitstream, and onto a board.

Only what drives Yosys, nextpnr, a packer or a programmer may enter.
"""
