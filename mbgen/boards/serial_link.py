"""Requests and replies over a serial port that may drop, duplicate or corrupt bytes."""

import secrets
import struct
import time
from collections.abc import Iterator
from contextlib import contextmanager

import serial

from mbgen.boards.frames import PROTOCOL_VERSION, REPLY_FLAG, FrameParser, Message, MessageKind
from mbgen.errors import ControlError, InputError

BAUD = 115_200
REPLY_TIMEOUT_S = 5.0
"""The total time to wait for a reply, over all retransmissions."""

_MIN_RETRY_INTERVAL_S, _MAX_RETRY_INTERVAL_S = 0.02, 0.25
_REFLASH_HINT = "Run `mbgen flash` with this output directory."


@contextmanager
def open_port(path: str, baud: int = BAUD) -> Iterator[serial.Serial]:
    """Open the serial port `path` exclusively at `baud`. Raise `InputError` on failure."""
    try:
        port = serial.Serial(
            path, baud, timeout=_MIN_RETRY_INTERVAL_S, write_timeout=REPLY_TIMEOUT_S, exclusive=True
        )
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot open {path} ({error}). Check the cable and the port's name, close any "
            "serial monitor, and on Linux join the group dialout."
        ) from error
    with port:
        yield port


class SerialSession:
    """A session with a validation image. The handshake checks that the image has `table_hash`."""

    def __init__(
        self, port: serial.Serial, table_hash: str, timeout_s: float = REPLY_TIMEOUT_S
    ) -> None:
        self._port, self._parser, self._timeout_s = port, FrameParser(), timeout_s
        self._sequence = secrets.randbits(32)
        self._round_trip_s = _MAX_RETRY_INTERVAL_S
        self.retries = 0

        hello = self.send_request(MessageKind.HELLO)
        if hello[:1] != bytes([PROTOCOL_VERSION]) or len(hello) != 13:
            raise ControlError(f"The firmware is from another version of mbgen. {_REFLASH_HINT}")
        _, firmware_hash, tick_hz = struct.unpack("<BQI", hello)
        if f"{firmware_hash:016x}" != table_hash[:16]:
            raise ControlError(
                f"The firmware on {port.port} is stale: its table hash is "
                f"{firmware_hash:016x}, and this build's is {table_hash[:16]}. {_REFLASH_HINT}"
            )
        if not tick_hz:
            raise ControlError("The firmware's timer frequency is 0 Hz. Correct MBGEN_TICK_HZ.")
        self.tick_hz: int = tick_hz
        self.retries = 0

    def send_request(self, kind: MessageKind, body: bytes = b"") -> bytes:
        """Send a request of `kind` with `body`, and return the body of the reply.

        The board executes a request once, even if it is retransmitted.
        """
        self._sequence = (self._sequence + 1) % 2**32
        try:
            reply = self._exchange(Message(kind, self._sequence, body))
        except OSError as error:
            raise ControlError(
                f"The board on {self._port.port} was disconnected ({error}). Check the cable."
            ) from error
        if reply is None and kind == MessageKind.HELLO:
            raise ControlError(
                f"The board on {self._port.port} did not reply within {self._timeout_s:g} s. "
                "Check the port, and that the board runs the validation image. "
                f"{_REFLASH_HINT}"
            )
        if reply is None:
            raise ControlError(
                f"The board on {self._port.port} stopped replying during the run. "
                "Check its power and its cable."
            )
        if reply.kind == MessageKind.NO_SESSION:
            raise ControlError(
                f"The board on {self._port.port} reset during the run. "
                "Check its power, and that nothing else opens the port."
            )
        if reply.kind != kind | REPLY_FLAG:
            raise ControlError(f"The firmware rejected the request {kind.name}. {_REFLASH_HINT}")
        return reply.body

    def _exchange(self, request: Message) -> Message | None:
        """Retransmit `request` with exponential backoff. Return the reply, or None on timeout."""
        frame = request.encode_frame()
        retry_interval = max(3 * self._round_trip_s, _MIN_RETRY_INTERVAL_S)
        deadline = time.monotonic() + self._timeout_s
        while (send_time := time.monotonic()) < deadline:
            self._port.write(frame)
            while time.monotonic() < send_time + min(retry_interval, _MAX_RETRY_INTERVAL_S):
                for reply in self._parser.feed(self._port.read(self._port.in_waiting or 1)):
                    if reply.sequence == request.sequence and reply.kind & REPLY_FLAG:
                        self._round_trip_s += (
                            time.monotonic() - send_time - self._round_trip_s
                        ) / 4
                        return reply
            self.retries += 1
            retry_interval *= 2
        return None
