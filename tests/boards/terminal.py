"""A virtual board on a pseudo-terminal, behind a cable that can go wrong."""

import os
import select
import threading
import tty


class Terminal:
    """Serves `board` on the port `name` while its `with` block lasts.

    `up` and `down` turn each byte to and from the board into the bytes that arrive. `events`
    maps a number of bytes from the board to a function to call once that many have passed.
    """

    def __init__(self, board, *, up=None, down=None, events=None):
        self.board, self.events, self.heard = board, dict(events or {}), b""
        self.up, self.down = (fault or (lambda byte: [byte]) for fault in (up, down))
        self._master, self._slave = os.openpty()
        tty.setraw(self._slave)
        os.set_blocking(self._master, False)
        self.name = os.ttyname(self._slave)
        self._plugged = True
        self._thread = threading.Thread(target=self._serve)

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *exception):
        self.unplug()
        self._thread.join()
        os.close(self._slave)

    def unplug(self):
        self._plugged = False

    def reset(self):
        """What losing the PLL's lock does."""
        self.board.rack.machine.set("rst", 1)
        self.board.rack.run(200)
        self.board.rack.machine.set("rst", 0)

    def _serve(self):
        passed = 0
        try:
            while self._plugged:
                if select.select([self._master], [], [], 0.002)[0]:
                    self.heard += (data := os.read(self._master, 4096))
                    self.board.write(bytes(out for byte in data for out in self.up(byte)))
                data = self.board.read(4096)
                os.write(self._master, bytes(out for byte in data for out in self.down(byte)))
                passed += len(data)
                for count in [count for count in self.events if count <= passed]:
                    self.events.pop(count)(self)
        finally:
            os.close(self._master)
