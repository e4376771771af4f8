"""The cost of designs, beside binary."""

from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from itertools import product
from math import prod
from typing import Any

from bitneuron.analyses.cost.rows import Costs
from bitneuron.analyses.cost.search import CostSearch, Pending
from bitneuron.analyses.cost.widths import no_baseline
from bitneuron.api.designs import DesignLike, load_design
from bitneuron.api.rows import trial_for
from bitneuron.boards.board import Board, find_board
from bitneuron.boards.flow.toolchain import require_tools
from bitneuron.designs.design import Design
from bitneuron.designs.own import OwnBlock
from bitneuron.networks.data.samples import Label
from bitneuron.sim.fast.machine import cores
from bitneuron.support.defaults import DEFAULT_BOARD, DEFAULT_SEED
from bitneuron.support.errors import BitneuronError, ParameterError, require_range, whole_number
from bitneuron.support.progress import Progress, quiet
from bitneuron.support.tables import Data, DataSource, Reading

MAX_COST_ROWS = 10_000


def cost(
    *designs: DesignLike | Sequence[DesignLike],
    vary: Mapping[str, Iterable[Any]] | None = None,
    binary: bool = False,
    baseline: DesignLike | Sequence[DesignLike] = (),
    harden: str | Sequence[str] = (),
    board: Board | str = DEFAULT_BOARD,
    route: bool = True,
    data: Data | None = None,
    label: Label = None,
    seed: int = DEFAULT_SEED,
    executor: Executor | None = None,
    progress: Progress = quiet,
    **parameters: Any,
) -> Costs:
    """A row for each design at each combination of the values in `vary`.

    `binary` adds each design's fixed-point baseline, and `baseline` modules on binary words that
    compute what the first design does. Without `route` there is no Fmax, and no need for nextpnr.
    Each row is a job on `executor`, or else on a thread for each core. Other keywords are `bits`,
    the parameters of the designs that have them, or say how to read `data`: `ignore`, `header`,
    `decimal`. `harden` applies to the designs, and not to their baselines.
    """
    if data is not None:
        reading = {k: parameters.pop(k) for k in Reading.__annotations__ if k in parameters}
        data = DataSource(data, **reading)
    loaded = [load_design(each, harden=harden) for given in designs for each in _several(given)]
    if not loaded:
        raise BitneuronError("cost needs a design")
    modules = [_module(each) for each in _several(baseline)]
    points = _points(parameters, {} if vary is None else vary, len(loaded) + len(modules))
    shown = points[0].keys()
    _require_parameters(shown, loaded, modules)
    if binary and not any(design.binary_baseline() for design in loaded):
        raise no_baseline(loaded[0].title)
    board = find_board(board)
    if route:
        _require_nextpnr(board)

    # Every point is checked before any is measured.
    streams = [_at(design, point) for design in loaded for point in points]
    rivals = [
        (_module(module, **_among(point, module.keywords)), like)
        for module in modules
        for point, (like, _) in zip(points, streams, strict=False)
    ]
    with ExitStack() as stack:
        executor = executor or stack.enter_context(ThreadPoolExecutor(cores()))
        search = CostSearch(board, executor, route=route)
        stack.callback(search.cancel)
        pending: list[Pending] = []
        for done, (design, bits) in enumerate(streams):
            progress("measuring errors", done / len(streams))
            trial = trial_for(design, data, label, seed)
            pending.append(row := search.design(design, trial, bits, shown))
            if binary and (fixed := search.fixed_point(design, trial, row.known["error"])):
                pending.append(fixed)
        for module, like in rivals:
            pending.append(search.baseline(module, like, trial_for(like, data, label, seed), shown))
        jobs = {each.job for each in pending}
        progress("synthesising", 0)
        for done, job in enumerate(as_completed(jobs), 1):
            job.result()  # A failure ends the search at once.
            progress("synthesising", done / len(jobs))
    return Costs([each.row() for each in pending])


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]


def _module(design: DesignLike, **parameters: Any) -> OwnBlock:
    return load_design(design, **parameters).own_block("a baseline")


def _points(
    fixed: dict[str, Any], vary: Mapping[str, Iterable[Any]], designs: int
) -> list[dict[str, Any]]:
    """The `fixed` parameters, with each combination of those that vary."""
    if not isinstance(vary, Mapping):
        raise ParameterError('vary must map parameters to values, as in {"bits": [64, 256]}')
    axes = {
        name: [values] if isinstance(values, str | int | float) else list(values)
        for name, values in vary.items()
    }
    if twice := axes.keys() & fixed.keys():
        raise ParameterError(f"{min(twice)} is both set and varied")
    require_range("the number of rows", designs * prod(map(len, axes.values())), 1, MAX_COST_ROWS)
    return [fixed | dict(zip(axes, values, strict=True)) for values in product(*axes.values())]


def _require_parameters(
    names: Iterable[str], designs: Sequence[Design], modules: Sequence[OwnBlock]
) -> None:
    known = ["bits", *(name for design in designs for name in design.parameters)]
    known += [name for module in modules for name in module.keywords]
    if unknown := set(names).difference(known):
        choices = ", ".join(dict.fromkeys(known))
        raise ParameterError(f"no design has a parameter {min(unknown)!r}: choose from {choices}")


def _require_nextpnr(board: Board) -> None:
    try:
        require_tools(board)
    except BitneuronError as error:
        raise BitneuronError(f"{error}, or go without Fmax: --no-route") from None


def _among(point: Mapping[str, Any], parameters: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in point.items() if name in parameters and name != "bits"}


def _at(design: Design, point: Mapping[str, Any]) -> tuple[Design, int]:
    """The design with those parameters of a point that it has, and its stream length there."""
    design, bits = load_design(design, **_among(point, design.parameters)), point.get("bits")
    if bits is None:
        bits = design.length
    elif isinstance(bits, str):
        bits = whole_number("bits", bits)
    require_range("bits", bits, 1, design.rig().max_bits)
    return design, int(bits)
