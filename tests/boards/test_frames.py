"""Both frame parsers, against each other and against noise."""

import re
import struct
import subprocess

import numpy as np
from boards.serial_line import build_host_firmware
from cobs import cobs
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT, load_stored_controller, require_programs

from mbgen.boards.frames import REPLY_FLAG, FrameParser, Message, MessageKind
from mbgen.codegen import SilDevice, compute_sources_hash

pytestmark = require_programs("gcc")
messages = st.builds(
    Message, st.integers(0, 255), st.integers(0, 2**32 - 1), st.binary(max_size=40)
)
COUNTS = struct.pack("<2i", 3, 1000)


def exchange_messages(*requests):
    """Send `requests`, messages or raw bytes, to the firmware, and return its replies."""
    data = b"".join(
        request if isinstance(request, bytes) else request.encode_frame() for request in requests
    )
    process = subprocess.run(
        [build_host_firmware(load_stored_controller("qube"))], input=data, capture_output=True
    )
    assert process.returncode == 0, process.stderr.decode()
    return FrameParser().feed(process.stdout)


def mutate_frame(frame, rng, count):
    """Yield `count` copies of `frame` with bytes changed, dropped or duplicated, none intact."""
    while count:
        data = bytearray(frame)
        for _ in range(rng.integers(1, 4)):
            index = rng.integers(len(data))
            data[index : index + 1] = [rng.bytes(1), b"", data[index : index + 1] * 2][
                rng.integers(3)
            ]
        if frame[1:-1] not in data:
            count -= 1
            yield bytes(data)


@given(st.lists(st.tuples(st.binary(max_size=600), messages), max_size=5), st.integers(1, 50))
def test_host_parses_frames_among_noise(parts, chunk_size):
    data = b"".join(noise + message.encode_frame() for noise, message in parts)
    parser = FrameParser()
    parsed = [
        decoded
        for offset in range(0, len(data), chunk_size)
        for decoded in parser.feed(data[offset : offset + chunk_size])
    ]
    assert parsed == [message for _, message in parts]


@given(st.lists(st.binary(max_size=600), max_size=5), st.integers(0, 2**32 - 1))
def test_firmware_parses_frames_among_noise(noises, first_sequence):
    requests = [Message(MessageKind.HELLO, first_sequence)]
    for i, noise in enumerate(noises):
        requests += [noise, Message(MessageKind.STACK, (first_sequence + 1 + i) % 2**32)]
    expected = [request.sequence for request in requests if isinstance(request, Message)]
    assert [reply.sequence for reply in exchange_messages(*requests)] == expected


def test_both_parsers_reject_corrupted_frames():
    rng = np.random.default_rng(0)
    corrupted = b"".join(
        mutate_frame(Message(MessageKind.INIT, 6, COUNTS).encode_frame(), rng, 20_000)
    )
    noise_bytes = rng.integers(0, 6, 200_000, np.uint8).tobytes() + rng.bytes(200_000)
    noise_bytes += b"".join(cobs.encode(b"\1" * size) + b"\0" for size in range(300))
    assert FrameParser().feed(corrupted + noise_bytes) == []
    assert exchange_messages(corrupted + noise_bytes) == []


def test_firmware_answers_or_rejects_any_valid_frame():
    rng = np.random.default_rng(1)
    requests = [
        Message(int(rng.integers(2, 8)), i, rng.bytes(rng.integers(14))) for i in range(1, 5000)
    ]
    responses = exchange_messages(
        Message(MessageKind.HELLO, 0), Message(MessageKind.STEP, 1, COUNTS), *requests[1:]
    )
    assert responses[1].kind == MessageKind.REFUSED, "a step before any init"
    is_initialized = False
    body_sizes = {
        MessageKind.CONTROL: 8,
        MessageKind.INIT: 8,
        MessageKind.STEP: 8,
        MessageKind.STACK: 0,
    }
    for request, response in zip(requests[1:], responses[2:], strict=True):
        is_valid = body_sizes.get(request.kind) == len(request.body)
        is_initialized |= is_valid and request.kind == MessageKind.INIT
        is_valid &= is_initialized or request.kind != MessageKind.STEP
        assert response.kind == (request.kind | REPLY_FLAG if is_valid else MessageKind.REFUSED)


def test_duplicate_and_late_frames_do_not_step_estimator():
    stored = load_stored_controller("qube")
    counts = np.array([[3, 1000], [5, 1004], [8, 1009], [9, 1012]], "<i4")
    hello, init = Message(MessageKind.HELLO, 10), Message(MessageKind.INIT, 11, counts[0].tobytes())
    a, b, c = (Message(MessageKind.STEP, 12 + i, row.tobytes()) for i, row in enumerate(counts[1:]))
    responses = exchange_messages(hello, init, init, a, a, a, b, a, init, hello, b, c)
    assert [reply.sequence for reply in responses] == [10, 11, 11, 12, 12, 12, 13, 10, 13, 14]

    step = SilDevice(stored.spec.plant, stored.sources).start(counts[:1])
    expected = {12 + i: step(row[None])[0].item() for i, row in enumerate(counts[1:])}
    for response in responses:
        if response.kind == MessageKind.STEP | REPLY_FLAG:
            assert struct.unpack("<IBh", response.body) == (7, 0, expected[response.sequence])


def test_hello_reply_has_table_hash():
    (response,) = exchange_messages(Message(MessageKind.HELLO, 1))
    table = int(compute_sources_hash(load_stored_controller("qube").sources)[:16], 16)
    assert struct.unpack("<BQI", response.body) == (1, table, 1_000_000)


def test_documented_example_frame_is_answered():
    page = (ROOT / "docs" / "serial-protocol.md").read_text(encoding="utf-8")
    frame = bytes.fromhex(re.search(r"^00( [0-9a-f]{2})+$", page, re.MULTILINE)[0])
    assert [(reply.kind, reply.sequence) for reply in exchange_messages(frame)] == [(0x81, 0x1234)]
