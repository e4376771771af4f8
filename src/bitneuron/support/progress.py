"""How long jobs tell their caller where they are."""

from collections.abc import Callable

Progress = Callable[[str, float], None]
"""Called with the name of the current stage and the fraction of it that is done."""


def quiet(stage: str, fraction: float) -> None:
    """The `Progress` that shows nothing."""
