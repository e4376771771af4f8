"""A script that runs the command in its arguments for only as long as its own input stays open.

The system closes that pipe however the process at its other end dies, so the command never
outlives it. The command's temporary files go with it.
"""

import os
import signal
import subprocess
import sys
import tempfile
import threading


def main() -> int:
    """Run the command, and return its status."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: None)
    with tempfile.TemporaryDirectory(prefix="bitneuron-") as scratch:
        environment = os.environ | {"TMPDIR": scratch}
        command = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, env=environment)

        def watch() -> None:
            os.read(0, 1)
            command.kill()

        threading.Thread(target=watch, daemon=True).start()
        status = command.wait()
    if status < 0:
        cause = ", as when memory runs out" if -status == signal.SIGKILL else ""
        sys.exit(f"\nERROR: ended by {signal.Signals(-status).name}{cause}")
    return status


if __name__ == "__main__":
    sys.exit(main())
