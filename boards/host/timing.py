"""How long requests take: for the driver's flow control, and to work out what the link costs."""

from dataclasses import dataclass

from bitneuron.boards import protocol
from bitneuron.boards.protocol import BYTE_SECONDS, Identity, RegisterMap
from bitneuron.hdl.rigs.rig import Rig

FTDI_DELAY = 0.016
"""How long an FTDI chip may hold bytes back from the host, in seconds."""
_STREAMING_BYTES = 8192
_CLOCKS_PER_REQUEST_BYTE = 9
_GREETING_BYTES = 7


def busy_seconds(rig: Rig, registers: RegisterMap, clock_mhz: int, bits: int) -> float:
    """How long a queued request keeps the board: to shift it in, run it and send the reply."""
    clocks = _CLOCKS_PER_REQUEST_BYTE * registers.request_bytes + rig.clocks(bits)
    return clocks / (clock_mhz * 1e6) + (registers.reply_bytes + 1) * BYTE_SECONDS


def window(registers: RegisterMap, busy: float) -> int:
    """How many requests may be unanswered at once.

    The board serves one, and its queue must hold the rest. But a board that is faster than the
    line never has more than a part of one request queued, and can be sent a stream of them.
    """
    size = registers.request_bytes
    keeps_up = busy < 0.95 * min(size, protocol.QUEUE_BYTES) * BYTE_SECONDS
    return 1 + (_STREAMING_BYTES if keeps_up else protocol.QUEUE_BYTES - 1) // size


@dataclass(frozen=True)
class LinkCost:
    """The `bytes` of a job in both directions, its `seconds`, and how long the rigs run in it."""

    bytes: int
    seconds: float
    running_seconds: float

    @property
    def share(self) -> float:
        """The part of the job's time in which the rigs wait for the link."""
        return 1 - self.running_seconds / self.seconds


def link_cost(rig: Rig, identity: Identity, *, rows: int, bits: int) -> LinkCost:
    """What `rows` runs take, from the greeting on, if every reply is held for `FTDI_DELAY`."""
    registers = RegisterMap(rig, identity.copies)
    requests = -(-rows // identity.copies)
    busy = busy_seconds(rig, registers, identity.clock_mhz, bits)
    greeting = _GREETING_BYTES + len(identity.payload()) + protocol.CHECK_BYTES
    arrived = served = greeting * BYTE_SECONDS + FTDI_DELAY
    # When the host may send each request: at once, and then as each reply reaches it.
    allowed = [arrived] * window(registers, busy)
    for k in range(requests):
        arrived = max(arrived, allowed[k]) + registers.request_bytes * BYTE_SECONDS
        served = max(served, arrived) + busy
        allowed.append(served + FTDI_DELAY)
    return LinkCost(
        greeting + requests * (registers.request_bytes + registers.reply_bytes),
        allowed[-1],
        requests * rig.clocks(bits) / (identity.clock_mhz * 1e6),
    )
