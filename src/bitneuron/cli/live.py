"""Watch a design's curves fill in and sharpen, in the terminal."""

import argparse
import shutil
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

from bitneuron.cli import options
from bitneuron.cli.bars import progress_bar
from bitneuron.support.defaults import DEFAULT_RUNNER, LIVE_BITS
from bitneuron.support.errors import BitneuronError, require_range

if TYPE_CHECKING:
    from curses import window

    from bitneuron.sim.live import Live

_KEYS = "←→ stream length   ↑↓ threshold or curve   space pause   r restart   q quit"
_FRAME_SECONDS = 0.05


def add_arguments(parser: argparse.ArgumentParser) -> None:
    options.add_design(parser)
    options.add_bits(parser, LIVE_BITS)
    parser.add_argument("--curve", metavar="NAME", help="measure only this curve, such as t=3")
    parser.add_argument(
        "--passes",
        type=int,
        metavar="N",
        help="stop after N passes (default: never, or 1 if the output is not a terminal)",
    )
    options.add(parser, "--seed", "--on")


class _KeyPressed(Exception):
    """Breaks off a measurement, so that a slow runner does not hold the keys up."""


class _Screen:
    """Measures and draws by turns, until `q` or the last of `passes`."""

    def __init__(self, screen: window, live: Live, passes: int | None) -> None:
        import curses

        self.screen, self.live, self.passes = screen, live, passes
        self.paused, self.points = False, 1
        self.colours, self.faint = [curses.A_NORMAL], curses.A_DIM
        with suppress(curses.error):
            curses.use_default_colors()
            for pair, colour in enumerate((6, 2, 3, 5, 1, -1), 1):
                curses.init_pair(pair, colour, -1)
            self.colours = [curses.color_pair(pair) | curses.A_BOLD for pair in range(1, 7)]
        with suppress(curses.error):
            curses.curs_set(0)
        screen.nodelay(True)

    def run(self) -> None:
        while self.passes is None or self.live.passes < self.passes:
            self._draw()
            began = time.monotonic()
            try:
                self._listen()
                if not self.paused:
                    self.live.measure(self.points, self._listen)
            except _KeyPressed as key:
                if key.args[0] == "q":
                    return
                self._press(*key.args)
                continue
            spare = _FRAME_SECONDS - (time.monotonic() - began)
            # As many points as fit a frame, but few enough that the eye can follow.
            most = 2 if self.live.passes == 0 else 32
            self.points = max(1, min(most, self.points * 2 if spare > 0 else self.points // 2))
            time.sleep(max(0, spare))

    def _listen(self, stage: str = "", fraction: float = 0) -> None:
        import curses

        if (key := self.screen.getch()) >= 0:
            raise _KeyPressed(curses.keyname(key).decode(errors="replace"))

    def _press(self, key: str) -> None:
        live = self.live
        if key in ("KEY_RIGHT", "+", "KEY_LEFT", "-", "r"):
            factor = {"KEY_LEFT": 0.5, "-": 0.5, "r": 1}.get(key, 2)
            live.restart(max(1, min(int(live.bits * factor), live.runner.rig.max_bits)))
            self.points = 1
        elif key in ("KEY_DOWN", "KEY_UP"):
            ring = [None, *(curve.name for curve in live.curves)]
            place = 0 if live.chosen is None else live.chosen + 1
            live.choose(ring[(place + (1 if key == "KEY_DOWN" else -1)) % len(ring)])
        elif key == " ":
            self.paused = not self.paused

    def _draw(self) -> None:
        import curses

        from bitneuron.cli.live_picture import Text, picture

        height, width = self.screen.getmaxyx()
        keys = Text(height - 1, 0, _KEYS.replace("pause", "go on") if self.paused else _KEYS)
        self.screen.erase()
        for row, column, text, curve in [*picture(self.live, height - 1, width), keys]:
            style = curses.A_NORMAL
            if curve is not None:
                shown = self.live.chosen in (None, curve)
                style = self.colours[curve % len(self.colours)] if shown else self.faint
            # Whatever does not fit a small window is left out.
            with suppress(curses.error):
                self.screen.addnstr(row, column, text, max(0, width - column), style)
        self.screen.refresh()


def _watch(live: Live, passes: int | None) -> None:
    try:
        import curses
    except ImportError:
        raise BitneuronError("live needs curses: pip install windows-curses") from None
    try:
        curses.setupterm()
    except curses.error as error:
        raise BitneuronError(f"cannot draw on this terminal ({error}): check $TERM") from error
    curses.wrapper(lambda screen: _Screen(screen, live, passes).run())


def run(args: argparse.Namespace) -> int:
    from bitneuron.api.designs import load_stream_design
    from bitneuron.api.runners import open_runner
    from bitneuron.cli.live_picture import picture, plain
    from bitneuron.sim.live import Live

    if args.passes is not None:
        require_range("passes", args.passes, 1, 1_000_000)
    design = load_stream_design(options.design(args))
    with open_runner(design.rig(), args.on or DEFAULT_RUNNER, title=design.full_title) as runner:
        live = Live(design, runner, **options.keywords(args, "on", "curve", "passes"))
        live.choose(args.curve)
        try:
            if sys.stdin.isatty() and sys.stdout.isatty():
                _watch(live, args.passes)
            else:
                with progress_bar() as progress:
                    for _ in range(args.passes or 1):
                        live.measure(len(live.values), progress)
        finally:
            # The last picture stays, even if the board has gone.
            if live.runs.any():
                width, height = shutil.get_terminal_size()
                print(plain(picture(live, height - 2, width)))
    return 0
