"""The border with Verilog.

Only what turns a component into Verilog, or Verilog into a component, may enter.
"""
