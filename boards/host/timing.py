"""How long requests take: for the driver's flow control, and for the rate that a build reports."""

from dataclasses import dataclass
from math import ceil

from bitneuron.boards.protocol import BYTE_SECONDS, RegisterMap
from bitneuron.hdl.rigs.rig import Rig

FTDI_DELAY = 0.016
"""How long an FTDI chip may hold bytes back from the host, in seconds."""
_ROUND_TRIP = 2 * FTDI_DELAY / BYTE_SECONDS
"""The bytes to keep in flight, to cover `FTDI_DELAY` and as long again for the host."""
_FAST_HOST = 1.025
"""The host's UART may run faster than the board's by this factor."""
_CLOCKS_PER_REQUEST_BYTE, _CLOCKS_AROUND_A_RUN = 9, 12
_SPARE_BYTES = 4


@dataclass(frozen=True)
class RequestPace:
    """How to send requests of one length, as docs/reference/protocol.md derives it.

    At most `window` are unanswered, with `idle` bytes between them on average. One is answered
    every `period` seconds. Alone, one takes `latency` from its first byte to its reply's last.
    """

    window: int
    idle: float
    period: float
    latency: float


def pace(rig: Rig, registers: RegisterMap, clock_mhz: int, bits: int) -> RequestPace:
    """The pace that keeps the line or the rigs busy, and never overflows the queue."""
    # Every time here is in bytes on the line.
    clock = 1 / (clock_mhz * 1e6 * BYTE_SECONDS)
    request, reply, queue = registers.request_bytes, registers.reply_bytes, registers.queue_bytes
    run = (rig.clocks(bits) + _CLOCKS_AROUND_A_RUN) * clock
    service = run + _CLOCKS_PER_REQUEST_BYTE * request * clock
    latency = request + run + reply

    window, period = 1 + (queue - 1) // request, max(request, service, reply)
    if (latency + _ROUND_TRIP) / window < 1.05 * period:
        period = max(period, (latency + FTDI_DELAY / BYTE_SECONDS) / window)
        return RequestPace(window, 0, period * BYTE_SECONDS, latency * BYTE_SECONDS)

    spacing = max(
        request,
        _FAST_HOST * max(service, reply),
        _FAST_HOST * run + request - queue + _SPARE_BYTES,
    )
    window = ceil((latency + _ROUND_TRIP) / spacing)
    return RequestPace(window, spacing - request, spacing * BYTE_SECONDS, latency * BYTE_SECONDS)
