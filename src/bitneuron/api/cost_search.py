"""The rows of `cost` that are not cached."""

from collections.abc import Iterator, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor, as_completed
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from bitneuron.analyses.cost.rows import Row
from bitneuron.analyses.cost.search import CostSearch, Pending
from bitneuron.analyses.cost.twins import no_twin, twin_of
from bitneuron.api.designs import load_design
from bitneuron.api.rows import trial_for
from bitneuron.boards.board import find_board
from bitneuron.boards.flow.toolchain import require_tools
from bitneuron.designs.design import Design
from bitneuron.designs.own import OwnBlock
from bitneuron.sim.fast.machine import cores
from bitneuron.support.errors import BitneuronError, ParameterError, require_range, whole_number
from bitneuron.support.progress import Progress
from bitneuron.support.tables import DataSource

if TYPE_CHECKING:
    from bitneuron.api.cost import Question


def answer(
    questions: Sequence[Question],
    wanted: Sequence[int],
    executor: Executor | None,
    progress: Progress,
) -> Iterator[tuple[int, list[Row]]]:
    """The rows for each `wanted` question, as they come. The questions share their options."""
    first, board = questions[0], find_board(questions[0].board)
    if first.route:
        try:
            require_tools(board)
        except BitneuronError as error:
            raise BitneuronError(f"{error}, or go without Fmax: --no-route") from None
    loaded = _load(questions)
    points = {k: _point(questions[k], loaded) for k in wanted}
    data = None if first.data is None else DataSource(first.data, **first.reading)
    with ExitStack() as stack:
        executor = executor or stack.enter_context(ThreadPoolExecutor(cores()))
        search = CostSearch(board, executor, route=first.route)
        stack.callback(search.cancel)
        pending: dict[int, list[Pending]] = {}
        for k, (design, own, bits) in points.items():
            progress("measuring errors", len(pending) / len(points))
            trial, shown = trial_for(design, data, first.label, first.seed), first.parameters
            if own:
                pending[k] = [search.baseline(own, design, trial, shown)]
                continue
            row = search.design(design, trial, bits, shown)
            twin = search.twin(design, trial, row.known["error"]) if first.binary else None
            pending[k] = [row, twin] if twin else [row]
        progress("synthesising", 0)
        for _ in as_completed({each.job for some in pending.values() for each in some}):
            for k in [k for k, some in pending.items() if all(each.job.done() for each in some)]:
                yield k, [each.row() for each in pending.pop(k)]
            progress("synthesising", 1 - len(pending) / len(points))


def _load(questions: Sequence[Question]) -> dict[int, Design]:
    """Each design and baseline, by the `id` of what named it. Unusable options are refused."""
    designs = {id(x.design): x.design for x in questions}
    baselines = {id(x.baseline): x.baseline for x in questions if x.baseline is not None}
    loaded = {key: load_design(name) for key, name in (designs | baselines).items()}
    known = {name: None for key in designs for name in loaded[key].parameters}
    for own in map(loaded.__getitem__, baselines):
        if not isinstance(own, OwnBlock):
            raise BitneuronError(f"a baseline is an Amaranth or Verilog module, not {own.title}")
        known |= dict.fromkeys(own.keywords)
    for name in questions[0].parameters.keys() - {"bits", *known}:
        choices = ", ".join(["bits", *known])
        raise ParameterError(f"no design has a parameter {name!r}: choose from {choices}")
    if questions[0].binary and not any(twin_of(loaded[key]) for key in designs):
        raise no_twin(loaded[next(iter(designs))].title)
    return loaded


def _point(question: Question, loaded: dict[int, Design]) -> tuple[Design, Any, int]:
    """The design and any baseline, each with those parameters that it has, and the length."""
    given, design = dict(question.parameters), loaded[id(question.design)]
    bits = given.pop("bits", None)
    design = load_design(design, **{k: v for k, v in given.items() if k in design.parameters})
    if isinstance(own := loaded.get(id(question.baseline)), OwnBlock):
        own = load_design(own, **{k: v for k, v in given.items() if k in own.keywords})
    bits = whole_number("bits", bits) if isinstance(bits, str) else bits
    require_range("bits", bits := design.length if bits is None else bits, 1, design.rig().max_bits)
    return design, own, int(bits)
