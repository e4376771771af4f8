"""A script that stands for the `yosys` program, since the pyosys package has only its library.

It takes the few options that bitneuron and Amaranth's build plans give, and is always quiet.
"""

import argparse
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_STACK_BYTES = 255 << 20
"""Yosys recurses once for each cell in a chain. Only the pages that are used take memory."""


def main() -> None:
    """Run the script, or else the commands. On an error, Yosys logs it and ends the process."""
    from pyosys import libyosys

    parser = argparse.ArgumentParser(prog="yosys")
    parser.add_argument("-q", action="store_true")
    parser.add_argument("-l", dest="log", required=True)
    parser.add_argument("-p", dest="commands")
    parser.add_argument("script", nargs="?", default="commands.ys")
    args = parser.parse_args()
    if args.commands is not None:
        Path(args.script).write_text(args.commands, "utf-8")
    threading.stack_size(_STACK_BYTES)
    with ThreadPoolExecutor(1) as thread:
        thread.submit(libyosys.run_pass, f"tee -q -o {args.log} script {args.script}").result()


if __name__ == "__main__":
    main()
