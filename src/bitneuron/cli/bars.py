"""Progress bars, on standard error and only if that is a terminal."""

import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from bitneuron.support.progress import Progress, quiet


@contextmanager
def progress_bar(first_stage: str = "preparing") -> Iterator[Progress]:
    """A `Progress` that shows the current stage, and leaves nothing behind when it ends.

    Work that reports nothing still shows `first_stage`, with a running clock.
    """
    if not sys.stderr.isatty():
        yield quiet
        return
    from tqdm import tqdm

    layout = "{desc} {percentage:3.0f}% |{bar:30}| {elapsed}"
    bar = tqdm(desc=first_stage, total=1.0, bar_format=layout, leave=False, delay=0.2, miniters=0)
    with bar:

        def show(stage: str, fraction: float) -> None:
            bar.set_description_str(stage, refresh=False)
            bar.n = min(fraction, 1.0)

        def tick() -> None:
            """Redraw, also while a tool that reports nothing is running."""
            while not ended.wait(0.1):
                bar.update(0)

        ended, ticker = threading.Event(), threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield show
        finally:
            ended.set()
            ticker.join()
