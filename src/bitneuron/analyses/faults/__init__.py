"""Fault injection in the simulator, with a different fault in each lane. The RTL is not changed.

`campaign` chooses the faults and sorts the runs into outcomes, `simulator` runs them, and `report`
holds what was found.
"""
