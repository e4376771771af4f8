"""Verilog import: Yosys elaborates a user's module, and its netlist becomes an Amaranth block."""
