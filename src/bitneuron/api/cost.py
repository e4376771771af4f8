"""The cost of designs. A table that is cached whole is given without any heavy import."""

import json
import os
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import Executor
from dataclasses import asdict, dataclass, fields
from itertools import product
from math import prod
from typing import TYPE_CHECKING, Any

from bitneuron.analyses.cost.rows import Costs, Row
from bitneuron.api.designs import DesignLike
from bitneuron.support.defaults import DEFAULT_BOARD, DEFAULT_SEED
from bitneuron.support.errors import BitneuronError, ParameterError, require_range
from bitneuron.support.memo import Memo
from bitneuron.support.progress import Progress, quiet

if TYPE_CHECKING:
    from bitneuron.boards.board import Board
    from bitneuron.networks.data.samples import Label
    from bitneuron.support.tables import Data

MAX_COST_ROWS = 10_000
_READING = ("ignore", "header", "decimal")


@dataclass(frozen=True)
class Question:
    """All that the rows of one point depend on. With a `baseline`, only that has a row."""

    design: DesignLike
    baseline: DesignLike | None
    parameters: Mapping[str, Any]
    binary: bool
    board: Board | str
    route: bool
    data: Data | None
    label: Label
    reading: Mapping[str, Any]
    seed: int

    @property
    def text(self) -> str | None:
        """The question as JSON, unless it holds an object, which text cannot stand for."""
        try:
            return json.dumps([getattr(self, x.name) for x in fields(self)], default=os.fspath)
        except TypeError:
            return None


def cost(
    *designs: DesignLike | Sequence[DesignLike],
    vary: Mapping[str, Iterable[Any]] | None = None,
    binary: bool = False,
    baseline: DesignLike | Sequence[DesignLike] = (),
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

    `binary` adds twins, and `baseline` modules on binary words that compute what the first design
    does. Without `route` there is no Fmax, and no need for nextpnr. Each row is a job on
    `executor`, or else on a thread for each core. Other keywords are `bits`, the parameters of the
    designs that have them, or say how to read `data`: `ignore`, `header`, `decimal`.
    """
    named = [each for given in designs for each in _several(given)]
    if not named:
        raise BitneuronError("cost needs a design")
    axes = {k: [v] if isinstance(v, str) else list(v) for k, v in (vary or {}).items()}
    if twice := axes.keys() & parameters.keys():
        raise ParameterError(f"{min(twice)} is both set and varied")
    pairs = [(each, None) for each in named] + [(named[0], each) for each in _several(baseline)]
    require_range(
        "the number of rows", len(pairs) * prod(map(len, axes.values())), 1, MAX_COST_ROWS
    )
    reading = {k: parameters.pop(k) for k in _READING if k in parameters and data is not None}
    options = binary, board, route, data, label, reading, seed
    questions = [
        Question(design, rival, parameters | dict(zip(axes, values, strict=True)), *options)
        for design, rival in pairs
        for values in product(*axes.values())
    ]
    with Memo("cost") as memo:
        kept = [text and memo.recall(text) for text in (each.text for each in questions)]
        answers = [each and [Row(**row) for row in each] for each in kept]
        rows = [row for each in answers for row in each or ()]
        used = {"bits"}.union(*(row.parameters for row in rows if row.design != "binary"))
        twinned = not binary or any(row.design == "binary" for row in rows)
        if not (all(answers) and twinned and used >= questions[0].parameters.keys()):
            from bitneuron.api.cost_search import answer

            wanted = [k for k, each in enumerate(answers) if not each]
            for k, found in answer(questions, wanted, executor, progress):
                answers[k] = found
                if text := questions[k].text:
                    memo.depend_on_modules()
                    memo.keep(text, [asdict(row) for row in found])
    return Costs([row for each in answers for row in each or ()])


def _several(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple) else [given]
