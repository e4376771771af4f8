"""Mathematics written from the papers, never from the RTL.

Only laws, chains and the verdict may enter, and nothing that imports gateware.
"""
