"""The bytes on the wire, for both the gateware and the host. See docs/reference/protocol.md."""

import struct
import zlib
from dataclasses import dataclass

import numpy as np

from bitneuron.hdl.image_loader import salt
from bitneuron.hdl.rigs.rig import Rig
from bitneuron.sim.runners.ports import Bits, Port
from bitneuron.sim.runners.runner import Table

VERSION = 2
BAUD = 3_000_000
BYTE_SECONDS = 10 / BAUD
MIN_CLOCKS_PER_BAUD = 6
BAUD_MHZ = BAUD // 1_000_000
CLOCKS_MHZ = range(MIN_CLOCKS_PER_BAUD * BAUD_MHZ, 256, BAUD_MHZ)
"""The clocks from which the UART's rate divides exactly."""
SHORTEST_QUEUE = 512
MAX_COPIES = 255

DATA_BITS = 7
"""A request's byte with its top bit clear carries this many bits. The others are commands."""
RUN, IDENTIFY, LOAD, IDLE, RESET = 0x80, 0x81, 0x83, 0xFE, 0xFF
CHECK_BYTES = 4

MAGIC = b"BN"
MAX_NAME_BYTES = 80
_HEADER = struct.Struct("<2sBBB8sB")
SHORTEST_IDENTITY = _HEADER.size + CHECK_BYTES
LONGEST_IDENTITY = SHORTEST_IDENTITY + MAX_NAME_BYTES


def queue_bytes(settings_width: int) -> int:
    """The size of a board's queue: enough for nearly all of a request to arrive during a run."""
    return max(SHORTEST_QUEUE, 1 << (settings_width // 8 - 1).bit_length())


def checksum(start: int, request: bytes, payload: bytes) -> bytes:
    """What ends a reply: the CRC-32 of the request as the board read it, and of the payload.

    It has its `start` from the design's hash, so that another design's replies never pass. On a
    board that takes an image, every reply but the first after `RESET` starts from the checksum of
    the image that it holds instead.
    """
    return zlib.crc32(request + payload, start).to_bytes(CHECK_BYTES, "little")


def data_bytes(data: bytes) -> bytes:
    """The bits of `data`, `DATA_BITS` to a byte, with zeros to fill the last."""
    bits = np.unpackbits(np.frombuffer(data, np.uint8), bitorder="little")
    groups = np.pad(bits, (0, -len(bits) % DATA_BITS)).reshape(-1, DATA_BITS)
    return np.packbits(groups, axis=1, bitorder="little").tobytes()


@dataclass(frozen=True)
class Identity:
    """What a board says of itself."""

    name: str
    design_hash: bytes
    copies: int
    clock_mhz: int
    version: int = VERSION

    def payload(self) -> bytes:
        """The reply to `IDENTIFY`, less its checksum."""
        name = self.name.encode("ascii", "replace")[:MAX_NAME_BYTES]
        fields = self.version, self.copies, self.clock_mhz, self.design_hash, len(name)
        return _HEADER.pack(MAGIC, *fields) + name

    @classmethod
    def ending(cls, received: bytes, request: bytes) -> Identity | None:
        """The answer to `request` that `received` ends with, whatever came before it."""
        for length in range(SHORTEST_IDENTITY, min(len(received), LONGEST_IDENTITY) + 1):
            payload, check = received[-length:-CHECK_BYTES], received[-CHECK_BYTES:]
            magic, version, copies, clock_mhz, design_hash, _ = _HEADER.unpack_from(payload)
            if magic == MAGIC and check == checksum(salt(design_hash), request, payload):
                name = payload[_HEADER.size :].decode("ascii", "replace")
                printable = "".join(letter if letter.isprintable() else "?" for letter in name)
                return cls(printable, design_hash, copies, clock_mhz, version)
        return None


class RegisterMap:
    """Where each port of `copies` of a rig lies in a request and in its reply.

    A request holds the `loaded` arrays, word by word. Then come `bits`, which the copies share, and
    each copy's other `held` settings. A reply holds each copy's `results`. Ports are in the
    signature's order, least significant bit first.
    """

    def __init__(self, rig: Rig, copies: int) -> None:
        self.copies = copies
        self.held = {name: Port.of(name, port.shape) for name, port in rig.settings.items()}
        self.results = {name: Port.of(name, port.shape) for name, port in rig.results.items()}
        self.length = self.held.pop("bits")
        self.loaded = {name: self.held.pop(name) for name in rig.loaded}
        self.held_width = self.length.width + copies * _width(self.held)
        self.loaded_width = copies * _width(self.loaded)
        self.results_width = copies * _width(self.results)
        self.request_bytes = -(-(self.loaded_width + self.held_width) // DATA_BITS) + 1
        self.queue_bytes = queue_bytes(self.loaded_width + self.held_width)
        self.payload_bytes = max(1, -(-self.results_width // 8))
        self.reply_bytes = self.payload_bytes + CHECK_BYTES

    def request(self, rows: Table) -> bytes:
        """The requests that run `rows`: one for every `copies` rows, which must share `bits`."""
        lengths = rows["bits"][:: self.copies]
        count = len(lengths)

        def wires(port: Port, words: int) -> Bits:
            """The port's bits by request, word, copy and wire. Spare copies get zeros."""
            bits = np.zeros((count * self.copies, port.width), np.uint8)
            bits[: len(rows["bits"])] = port.to_bits(rows[port.name]).T
            return bits.reshape(count, self.copies, words, -1).swapaxes(1, 2)

        loaded = [wires(port, port.axes[0]) for port in self.loaded.values()]
        held = np.concatenate([wires(port, 1) for port in self.held.values()], axis=-1)
        # Loaded words are counted from a request's start and held bits from its end, so the padding
        # goes between them.
        padding = np.zeros((count, -(self.loaded_width + self.held_width) % DATA_BITS), np.uint8)
        parts = [*loaded, padding, self.length.to_bits(lengths).T, held]
        bits = np.hstack([part.reshape(count, -1) for part in parts]).reshape(count, -1, DATA_BITS)
        requests = np.full((count, self.request_bytes), RUN, np.uint8)
        requests[:, :-1] = np.packbits(bits, axis=-1, bitorder="little")[..., 0]
        return requests.tobytes()

    def rows(self, payloads: bytes) -> Table:
        """The results of every copy in each of a run of payloads."""
        data = np.frombuffer(payloads, np.uint8).reshape(-1, self.payload_bytes)
        wires = np.unpackbits(data, axis=1, count=self.results_width, bitorder="little")
        wires = wires.reshape(len(data) * self.copies, -1).T
        ends = np.cumsum([port.width for port in self.results.values()], dtype=int)
        ports = zip(self.results.items(), np.split(wires, ends), strict=False)
        return {name: port.from_bits(bits) for (name, port), bits in ports}


def _width(ports: dict[str, Port]) -> int:
    return sum(port.width for port in ports.values())
