"""The narrowest fixed-point baseline that is as accurate as a design."""

from bitneuron.analyses.cost.accuracy import Score, Trial
from bitneuron.circuits.baseline import MAX_WIDTH, MIN_WIDTH
from bitneuron.designs.design import Design
from bitneuron.support.errors import BitneuronError

_FIRST_WIDTH = 6


def no_baseline(title: str) -> BitneuronError:
    """The error for a design whose `binary_baseline` is None."""
    return BitneuronError(
        f"{title} has no fixed-point baseline: only a circuit or a compiled network has"
    )


class Widths:
    """A design's `baseline` at every width, each scored on `trial` when that is first needed."""

    def __init__(self, baseline: Design, trial: Trial) -> None:
        if trial.wanted is None:
            raise BitneuronError(
                "a circuit has no fixed-point baseline unless its blocks have an ideal"
            )
        self._baseline, self._trial = baseline.calibrated_on(trial.rows), trial
        self._scores: dict[int, Score] = {}

    def at(self, width: int) -> Design:
        """The baseline with inputs of `width` bits."""
        return self._baseline.with_parameters(width=width)

    def score(self, width: int) -> Score:
        """Its error."""
        if width not in self._scores:
            self._scores[width] = self._trial.score(self.at(width), 1)
        return self._scores[width]

    def narrowest(self, error: float | None) -> int:
        """The width at which the baseline errs no more than `error`, and one bit less would."""

        def suffices(width: int) -> bool:
            return (self.score(width).error or 0) <= (error or 0)

        width = _FIRST_WIDTH
        while width < MAX_WIDTH and not suffices(width):
            width += 1
        while MIN_WIDTH < width <= _FIRST_WIDTH and suffices(width - 1):
            width -= 1
        return width


def as_accurate(design: Design, trial: Trial, bits: int) -> Design:
    """The narrowest baseline that errs no more on `trial` than the design does at `bits`."""
    if (baseline := design.binary_baseline()) is None:
        raise no_baseline(design.title)
    widths = Widths(baseline, trial)
    return widths.at(widths.narrowest(trial.score(design, bits).error))
