"""`icebox_vlog`, with the same arguments, plus the SPRAMs and DSPs that it leaves out.

Their wires and settings are read from the bitstream by IceStorm's own tables.
"""

import contextlib
import io
import re
import runpy
import shutil
import sys
from collections import defaultdict
from itertools import batched
from pathlib import Path

FLIP_FLOP = re.compile(r"/\* FF .*\*/ always @\(posedge (\w+)\) if \((\S+)\) (\w+) <= ([^;]*);\n")


def buses(named_bits):
    """Bits called `A_0`, `A_1` and so on, as Verilog's named concatenations."""
    found = defaultdict(dict)
    for name, bit in named_bits.items():
        bus, place = re.fullmatch(r"(.*?)(?:_(\d+))?", name).groups("0")
        found[bus][int(place)] = bit
    return ", ".join(
        f".{bus}({{{', '.join(bits[k] for k in sorted(bits, reverse=True))}}})"
        for bus, bits in found.items()
    )


def hard_blocks(icebox, chip, nets):
    def setting(x, y, name):
        (place,) = (row[0] for row in chip.tile_db(x, y) if row[1:] == ["IpConfig", name])
        row, column = map(int, re.findall(r"\d+", place[0]))
        return f"1'b{chip.tile(x, y)[row][column]}"

    def wires(pins):
        def unconnected(pin):
            if re.match("DATAOUT|O_|CO", pin):
                return "unread"
            return "1'b1" if pin == "CE" else "1'b0"

        return buses({pin: nets.get(place) or unconnected(pin) for pin, place in pins.items()})

    yield "wire unread;"
    for (_, _, z), pins in icebox.spram_db.get(chip.device, {}).items():
        if setting(*pins.pop("SPRAM_EN")) == "1'b1":
            yield f"SB_SPRAM256KA spram{z} ({wires(pins)});"
    for x, y in chip.dsp_tiles[0]:
        pins = chip.get_dsp_nets_db(x, y)
        if any(place in nets for pin, place in pins.items() if pin.startswith("O_")):
            places = chip.get_dsp_config_db(x, y)
            parameters = buses({name: setting(*place) for name, place in places.items()})
            yield f"SB_MAC16 #({parameters}) dsp_{x}_{y} ({wires(pins)});"
            # Yosys's model leaves these unknown, and a chip clears them.
            for register in ("A", "B", "C", "D", "F", "J", "K", "G", "H", "Q", "S"):
                yield f"initial dsp_{x}_{y}.r{register} = 0;"


def in_groups(flip_flops):
    """A process for every few flip-flops. Icarus spends most of its time on one for each."""
    by_clock = defaultdict(list)
    for clock, enable, output, following in flip_flops:
        by_clock[clock].append((output, f"{enable} ? ({following}) : {output}"))
    for clock, registers in by_clock.items():
        for group in batched(sorted(registers), 24, strict=False):
            outputs, following = (f"{{{', '.join(part)}}}" for part in zip(*group, strict=True))
            name = f"after_{group[0][0]}"
            yield f"wire [{len(group) - 1}:0] {name} = {following};"
            yield f"wire {name}_differs = {name} !== {outputs};"
            yield f"always @(posedge {clock}) if ({name}_differs) {outputs} <= {name};"


def main():
    script = Path(shutil.which("icebox_vlog")).resolve()
    sys.path.insert(0, str(script.parent))
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        names = runpy.run_path(str(script))
    blocks = hard_blocks(names["icebox"], names["ic"], names["seg2net"])
    logic = re.sub(r"/\* DSP.*\n", "", printed.getvalue())
    registers = in_groups(FLIP_FLOP.findall(logic))
    ending = "\n".join([*blocks, *registers, "endmodule"])
    print(FLIP_FLOP.sub("", logic).replace("endmodule", ending))


if __name__ == "__main__":
    main()
