"""Writes reference/python.md and reference/blocks.md from the docstrings: `make reference`."""

import inspect
import warnings
from annotationlib import Format
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from pkgutil import resolve_name

from amaranth import Cat, Module
from amaranth.hdl import UnusedElaboratable
from amaranth.lib.wiring import In

from bitneuron.hdl.block import Block
from bitneuron.hdl.sources import Sources
from bitneuron.sim.area import area
from bitneuron.support.files import write_atomic

FOLDER = Path(__file__).parent / "reference"

API = {
    "Sweep and run a design": [
        *("load_design", "sweep", "run", "replay", "record", "exact_transfer"),
        *("scc", "autocorrelation", "reproduce", "BitneuronError"),
        *("sim.export.write_csv", "sim.plot.write_plot"),
    ],
    "Make a design": [
        *("circuit", "call", "shape", "OwnBlock", "Verilog"),
        "Rig datapath stepped sampled add_integrator",
        "hdl.sources.Sources stream number",
        "hdl.source.one_design",
    ],
    "Cost and faults": ["cost", "faults", "sim.area.area"],
    "Networks": [
        *("compile_network", "train", "classify", "plot_accuracy"),
        *("load_network", "save_network"),
    ],
    "Verilog and boards": ["export_verilog", "export_core", "core", "build", "flash", "compare"],
    "Runners and the simulator": [
        "open_runner",
        "sim.runners.runner.Runner run",
        "sim.fast.Kernel expect",
        "sim.fast.Machine set get step state flip",
        *("sim.fast.pack_lanes", "sim.fast.unpack_lanes"),
        "sim.live.Live measure rates",
        "sim.theory.chain.Chain from_table law",
    ],
}
"""Each entry is a name within `bitneuron`, and then the members of it to show."""

RESULTS = [
    "analyses.sweep.Sweep verdict by_length",
    "analyses.trace.Trace rates distance_from_theory expected_distance distance_from_ideal bias"
    " distance interval pooled",
    "analyses.transfer.Transfer",
    "circuits.circuit.Circuit explain twin",
    "designs.shaped.ShapedNeuron chances error worst_error save",
    "analyses.cost.rows.Costs as_json as_csv as_markdown as_latex",
    "analyses.faults.report.FaultReport outcomes as_json as_csv",
    "analyses.faults.report.Harm outcomes failed interval",
    "networks.calibration.Calibration table as_json",
    "networks.classify.Classification predictions accuracy float_accuracy agreement by_class",
    "networks.study.Study mean interval",
    "cores.core.Core",
    "boards.flow.build.Build",
    "api.comparison.Comparison failed",
    "papers.reproduce.Report findings",
]
"""The same, for classes that users are given and do not make."""

PYTHON_OPENING = """# Python API

`make reference` writes this page from the docstrings. The functions print nothing, and raise
`BitneuronError` for a mistake that you can mend. Long jobs take `progress`, a function that is
given a stage's name and the fraction done. [Commands](commands.md) explains the keywords that many
functions share, such as `bits`, `seed` and `on`."""

BLOCKS_OPENING = """# Library of blocks

`make reference` writes this page from the docstrings, and measures the sizes.

Each block is an Amaranth component in `bitneuron.hdl` that can be used alone. It takes one step a
clock: wrap it in `EnableInserter` or `ResetInserter` to slow or restart it. P(`o`) is the chance
that a bit of the stream `o` is 1. Streams are unipolar unless the text says otherwise.

- Latency is in clocks, and 0 is combinational.
- Sizes are iCE40 LUTs and flip-flops from Yosys's `synth_ice40`, with the block's reset.
  [`area`](python.md#simareaarea) measures any component in the same way.
- Sources start from `seed` on `load`, and step while `en` is high, as it is unless driven. No two
  in a design make the same sequence: see [`one_design`](python.md#hdlsourceone_design).
- A block with the keyword `sources` draws random numbers from that allocator, whose generators are
  not in its size.
- A block with the keyword `register` makes its state registers with that function.
  `upsets.Upsets(every=100).register` makes ones that are overwritten at random.
- `unevenness` is the discrepancy that a block allows for: how far an input's count of ones may
  stray from its mean. The default, 32, suits random streams, and 1 suits `DeltaSigma`."""


def signature(name: str, thing: object) -> str:
    """How `thing` is called, without annotations. It is just the name of a property."""
    if not callable(thing) or (isinstance(thing, type) and issubclass(thing, Exception)):
        return name
    parameters = []
    for each in inspect.signature(thing, annotation_format=Format.STRING).parameters.values():
        if callable(each.default) and each.default is not each.empty:
            each = each.replace(default=...)
        if each.name != "self":
            parameters.append(each.replace(annotation=each.empty))
    return name + str(inspect.Signature(parameters)).replace("=Ellipsis", "=...")


def described(entry: str, *, callable_by_users: bool = True) -> Iterator[str]:
    """The paragraphs for one entry of `API` or `RESULTS`."""
    path, *members = entry.split()
    module, _, name = f"bitneuron.{path}".rpartition(".")
    thing = resolve_name(f"{module}:{name}")
    yield f"### {path}"
    if callable_by_users:
        yield f"`{signature(f'bitneuron.{path}', thing)}`"
    yield inspect.getdoc(thing)
    for member in members:
        attribute = getattr(thing, member)
        yield f"**`{signature(f'{name}.{member}', attribute)}`**\n{inspect.getdoc(attribute)}"


def python_page() -> str:
    paragraphs = [PYTHON_OPENING]
    for heading, entries in API.items():
        paragraphs += [f"## {heading}", *(text for each in entries for text in described(each))]
    paragraphs.append("## What the functions return")
    paragraphs += [text for each in RESULTS for text in described(each, callable_by_users=False)]
    return "\n\n".join(paragraphs) + "\n"


class Unsourced(Block):
    """A block with the numbers that it drew from `sources` as one more input, `drawn`."""

    def __init__(self, block: Block, sources: Sources) -> None:
        self.block = block
        self.numbers = Cat(draw.o for draw in sources.draws)
        super().__init__({**block.signature.members, "drawn": In(len(self.numbers))})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.block = self.block
        m.d.comb += self.numbers.eq(self.drawn)
        for name, member in self.block.signature.members.items():
            outer, inner = getattr(self, name), getattr(self.block, name)
            m.d.comb += inner.eq(outer) if member.flow == In else outer.eq(inner)
        return m


def examples() -> Iterator[tuple[str, str, Block, Sources]]:
    """For each call in blocks.txt: its heading, its text, the block that it makes, its sources."""
    for section in (FOLDER / "blocks.txt").read_text().strip().split("\n\n"):
        heading, *calls = section.splitlines()
        for call in calls:
            module, _, constructor = call.partition(".")
            names, sources = vars(import_module(f"bitneuron.hdl.{module}")), Sources()
            yield heading, call, eval(constructor, {**names, "sources": sources}), sources


def blocks_page(measure=area) -> str:
    sections: dict[str, dict[type, list[str]]] = {}
    for heading, call, block, sources in examples():
        size = measure(Unsourced(block, sources) if sources.draws else block)
        ports = ", ".join(f"`{name}`" for name in block.signature.members)
        row = f"| `{call}` | {ports} | {block.latency} | {size.luts} | {size.ffs} |"
        sections.setdefault(heading, {}).setdefault(type(block), []).append(row)
    paragraphs = [BLOCKS_OPENING]
    for heading, kinds in sections.items():
        table = ["| block | ports | latency | LUTs | FFs |", "|---|---|--:|--:|--:|"]
        paragraphs += [heading, "\n".join(table + [row for rows in kinds.values() for row in rows])]
        for kind in kinds:
            paragraphs.append(f"**`{signature(kind.__name__, kind)}`**\n{inspect.getdoc(kind)}")
    return "\n\n".join(paragraphs) + "\n"


if __name__ == "__main__":
    warnings.simplefilter("ignore", UnusedElaboratable)  # A cached size needs no elaboration.
    write_atomic(FOLDER / "python.md", python_page())
    write_atomic(FOLDER / "blocks.md", blocks_page())
