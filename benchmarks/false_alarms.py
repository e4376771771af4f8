"""How often the verdict fails a sound state machine: `python -m benchmarks.false_alarms`.

The RTL of each bare block is fed ideal bits from NumPy, and each sweep is judged by its theory.
"""

import argparse

from bitneuron import load_design
from bitneuron.api.designs import BUILT_IN
from bitneuron.designs.fsm import ActivationDesign
from bitneuron.sim.theory.verdict import FALSE_ALARM_RATE
from bitneuron.support.text import TextTable
from tests.designs.ideal_sweeps import false_alarms


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sweeps", type=int, default=2000)
    parser.add_argument("--bits", type=int, nargs="+", default=[256, 1024])
    args = parser.parse_args()
    designs = {name: load_design(name) for name in BUILT_IN}
    designs["relu-feedback, sum=clip"] = load_design("relu-feedback", sum="clip")
    rows = [
        [name, *(str(false_alarms(design, bits, args.sweeps)) for bits in args.bits)]
        for name, design in designs.items()
        if isinstance(design, ActivationDesign)
    ]
    caption = (
        f"False alarms in {args.sweeps:,} sweeps "
        f"(the bound allows {args.sweeps * FALSE_ALARM_RATE:g} on average)"
    )
    print(TextTable(caption, ["design", *(f"{bits:,} bits" for bits in args.bits)], rows))


if __name__ == "__main__":
    main()
