"""The timing of the iCE40 UltraPlus's SPRAM and DSP blocks, in picoseconds.

nextpnr takes every pin of a DSP for a register with a delay of 0.1 ns, however the block is set up,
and has the same stand-in for the SPRAM's setup times. These are the slowest corner of Project
IceStorm's `timings_up5k.txt`. That lists only some of the DSP's modes, so the delay of any other is
bounded by the sum of the stages that lie on its path.
"""

from bitneuron.boards.netlist import ZERO, MappedCell
from bitneuron.boards.static_timing import CellDelays

SPRAM_DELAYS = CellDelays(
    through={},
    setups={"ADDRESS": 268, "CHIPSELECT": 404, "DATAIN": 143, "MASKWREN": 143, "WREN": 289},
    clock_to_output=1821,
)

_CLOCK_TO_OUTPUT = 2120
_MULTIPLY = 9050
"""From an operand to the output, through a 16 x 16 multiplier with no registers."""
_ADD = 5263
"""The same through the 32-bit adder. It also bounds the addition of the partial products."""
_SETUP_AT_THE_PIN = 431
_SETUP_BEFORE_ADDING = 2761
_SETUP_BEFORE_MULTIPLYING = 6504
_ADDER_CONTROLS = ("ADDSUBTOP", "ADDSUBBOT", "OLOADTOP", "OLOADBOT", "CI")
_ENABLES = ("CE", "AHOLD", "BHOLD", "CHOLD", "DHOLD", "OHOLDTOP", "OHOLDBOT")
_SUM, _REGISTERED_SUM = 0, 1
"""Two choices for a half of the output. The others are products."""


def mac16_delays(cell: MappedCell) -> CellDelays:
    """The delays of an `SB_MAC16`, from which of its registers are in use.

    Its stages are the operands' registers, the partial products and their registers, their sum and
    its register, and the adder and its register.
    """
    outputs = {cell.number(f"{half}OUTPUT_SELECT") for half in ("TOP", "BOT")}
    output_is_registered = outputs == {_REGISTERED_SUM}
    adding = _ADD if _SUM in outputs else 0
    product_is_registered = cell.number("PIPELINE_16x16_MULT_REG2")
    parts_are_registered = cell.number("PIPELINE_16x16_MULT_REG1")

    # The logic between the last register and the output.
    if output_is_registered:
        last_stage = 0
    elif product_is_registered:
        last_stage = adding
    elif parts_are_registered:
        last_stage = _ADD + adding
    else:
        last_stage = _MULTIPLY + adding

    through, setups = {}, dict.fromkeys(_ENABLES, _SETUP_AT_THE_PIN)
    for bus in ("A", "B"):
        if cell.number(f"{bus}_REG"):
            setups[bus] = _SETUP_AT_THE_PIN
            continue
        setups[bus] = _SETUP_BEFORE_MULTIPLYING
        if not (output_is_registered or product_is_registered or parts_are_registered):
            through[bus] = last_stage
    for bus in ("C", "D", *_ADDER_CONTROLS):
        setups[bus] = _SETUP_BEFORE_ADDING
        if adding and not (bus in ("C", "D") and cell.number(f"{bus}_REG")):
            through[bus] = adding

    if cell.net("CLK") == ZERO:
        return CellDelays(through, {}, None)
    return CellDelays(through, setups, _CLOCK_TO_OUTPUT + last_stage)
