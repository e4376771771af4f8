"""Applying a design to a table or to arrays."""

from typing import Any

from bitneuron.analyses.run import Outputs, run_checked
from bitneuron.api.designs import DesignLike, load_design
from bitneuron.api.rows import read_rows, stack_rows
from bitneuron.api.runners import open_runner
from bitneuron.designs.design import Design, arrays, shape_of
from bitneuron.support.aliases import Floats
from bitneuron.support.defaults import DEFAULT_RUNNER, DEFAULT_SEED
from bitneuron.support.errors import BitneuronError
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.tables import Data, DataSource, Reading
from bitneuron.support.text import listed


def run(
    design: DesignLike,
    data: Data | None = None,
    /,
    *,
    bits: int | None = None,
    seed: int = DEFAULT_SEED,
    on: str = DEFAULT_RUNNER,
    anyway: bool = False,
    progress: Progress = quiet,
    **keywords: Any,
) -> Any:
    """The RTL's outputs, in the design's own units: one array, or a dict of them by name.

    The inputs are the columns of `data`, or keywords, whose arrays are broadcast as in NumPy. Other
    keywords are the design's parameters, or say how to read `data`: `ignore`, `header`, `decimal`.
    Without `bits`, the streams are lengthened until the results are close to a circuit's formula or
    a block's `ideal`, and the run is refused if no length will do. A network refuses rows far out
    of its ranges. `anyway` skips these checks.
    """
    found = load_design(design, harden=keywords.pop("harden", ()))
    # A user's own parameters can change the inputs, and an input may have a parameter's name.
    found = load_design(found, **{k: keywords.pop(k) for k in found.keywords if k in keywords})
    names = found.parameters.keys() - (arrays(found.takes) if data is None else ())
    found = load_design(found, **{k: keywords.pop(k) for k in names & keywords.keys()})
    groups = Reading.__annotations__ if data is not None else arrays(found.takes)
    given = {name: keywords.pop(name) for name in groups if name in keywords}
    if inputs := keywords.keys() & arrays(found.takes):
        raise BitneuronError(f"give {min(inputs)} in the data, or every input by keyword")
    if data is None and keywords and len(given) < len(groups):
        takes = listed(list(groups))
        raise BitneuronError(f"{found.title} has no input {min(keywords)!r}: it takes {takes}")
    load_design(found, **keywords)  # Refuses whatever is left.
    rows = (
        stack_rows(found, given, anyway=anyway)
        if data is None
        else read_rows(found, DataSource(data, **given), anyway=anyway)
    )
    outputs = run_array(found, rows, bits=bits, seed=seed, on=on, anyway=anyway, progress=progress)
    named = by_name(found, outputs.values)
    return named if len(named) > 1 else named.popitem()[1]


def run_array(
    design: Design,
    rows: Floats,
    *,
    bits: int | None = None,
    seed: int = DEFAULT_SEED,
    on: str = DEFAULT_RUNNER,
    anyway: bool = False,
    progress: Progress = quiet,
) -> Outputs:
    """`run` on inputs that lie along the last axis of `rows`, as the outputs then do."""
    flat = rows.reshape(-1, rows.shape[-1])
    with open_runner(design.rig(), on, title=design.full_title) as runner:
        outputs = run_checked(
            design, runner, flat, bits=bits, seed=seed, anyway=anyway, progress=progress
        )
    return Outputs(outputs.values.reshape(*rows.shape[:-1], len(design.gives)), outputs.bits)


def by_name(design: Design, values: Floats) -> dict[str, Floats]:
    """Each output in its own shape, from an array that has them all along its last axis."""
    return {
        name: values[..., columns].reshape(values.shape[:-1] + shape_of(design.gives, columns))
        for name, columns in arrays(design.gives).items()
    }
