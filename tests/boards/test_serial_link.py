"""The serial session over an unreliable line, and with failing boards."""

import struct
import time
from types import SimpleNamespace

import numpy as np
import pytest
from boards.helpers import load_short_horizon_controller, run_closed_loop
from boards.serial_line import SerialLine, build_host_firmware
from support import require_programs

from mbgen.boards import PilDevice, SerialSession, open_port
from mbgen.boards.pil import LinkDevice
from mbgen.codegen import SilDevice, compute_sources_hash
from mbgen.errors import ControlError, InputError

pytestmark = require_programs("gcc")


class SlowBootLine(SerialLine):
    def to_board(self, data):
        return data if time.monotonic() > self.start_time + 2 else b""


class BootBannerLine(SerialLine):
    banner = b"rst:0x1 (POWERON_RESET)\r\n\0\xff\x05boot" * 20

    def to_host(self, data):
        data, self.banner = self.banner + data, b""
        return data


class HighLatencyLine(SerialLine):
    def to_board(self, data):
        time.sleep(0.02)
        return data


class NoisyLine(SerialLine):
    """Drops, duplicates or changes 1% of the bytes, in both directions."""

    rng = np.random.default_rng(0)

    def to_board(self, data):
        def corrupt_byte(byte):
            return [b"", bytes([byte, byte]), self.rng.bytes(1)][self.rng.integers(3)]

        return b"".join(corrupt_byte(b) if self.rng.random() < 0.01 else bytes([b]) for b in data)

    to_host = to_board


class DuplicatingLine(SerialLine):
    def to_board(self, data):
        return data * 2


class EchoingLine(SerialLine):
    """Echoes the requests, as a half-duplex line does, and drops every third reply."""

    last_request = b""

    def to_board(self, data):
        self.last_request = data
        return data

    def to_host(self, data):
        echo, self.last_request = self.last_request, b""
        return echo + (data if self.request_count % 3 else b"")


class NoReplyLine(SerialLine):
    def to_host(self, data):
        return b""


class HangingLine(SerialLine):
    def to_host(self, data):
        return data if self.request_count < 15 else b""


class ResettingLine(SerialLine):
    def to_board(self, data):
        if self.request_count == 15:
            self.reset()
        return data


class DisconnectingLine(SerialLine):
    def to_board(self, data):
        self.is_connected &= self.request_count < 15
        return data


def run_over_line(line_class, flashed=None, expected=None, **options):
    """Run on the board's outputs alone or, given `expected`, compare them with its C."""
    stored = load_short_horizon_controller("qube", 40)
    with (
        line_class(build_host_firmware(flashed or stored)).open_pty() as path,
        open_port(path) as port,
    ):
        link = SerialSession(port, compute_sources_hash(stored.sources), **options)
        reference = expected and SilDevice(stored.spec.plant, expected.sources)
        return run_closed_loop(
            stored, PilDevice(link, reference) if reference else LinkDevice(link)
        ), link


@pytest.mark.parametrize(
    "line_class",
    [
        SerialLine,
        SlowBootLine,
        BootBannerLine,
        HighLatencyLine,
        NoisyLine,
        DuplicatingLine,
        EchoingLine,
    ],
)
def test_unreliable_line_gives_identical_run(line_class):
    runs, link = run_over_line(line_class)
    np.testing.assert_array_equal(
        runs.inputs, run_closed_loop(load_short_horizon_controller("qube", 40)).inputs
    )
    assert link.retries or line_class not in (NoisyLine, EchoingLine)


@pytest.mark.parametrize(
    ("line_class", "message"),
    [
        (NoReplyLine, "did not reply within"),
        (HangingLine, "stopped replying"),
        (ResettingLine, "reset during the run"),
        (DisconnectingLine, "disconnected"),
    ],
)
def test_board_failure_is_diagnosed(line_class, message):
    with pytest.raises(ControlError, match=message):
        run_over_line(line_class, timeout_s=1.5)


def test_stale_firmware_is_diagnosed():
    with pytest.raises(ControlError, match=r"stale.*mbgen flash"):
        run_over_line(
            SerialLine, flashed=load_short_horizon_controller("qube", 40, 'method.lookup="lc"')
        )


def test_output_mismatch_aborts_run():
    with pytest.raises(ControlError, match="differs from the host"):
        run_over_line(
            SerialLine, expected=load_short_horizon_controller("qube", 40, "rig.delay_ms=6")
        )


def create_link_mock(reply):
    return SimpleNamespace(send_request=lambda kind, body: reply)


def test_status_mismatch_aborts_run():
    stored, x = load_short_horizon_controller("qube", 40), np.array([[100, -200, 300, 400]])
    host = SilDevice(stored.spec.plant, stored.sources)
    u, status = (output.item() for output in host.control(x))
    device = PilDevice(create_link_mock(struct.pack("<IBh", 9, status + 1, u)), host)
    with pytest.raises(ControlError, match=f"status {status + 1}, not"):
        device.control(x)


@pytest.mark.parametrize("length", [0, 5, 8])
def test_invalid_reply_length_raises(length):
    with pytest.raises(ControlError, match=f"invalid length of {length} B"):
        LinkDevice(create_link_mock(bytes(length))).control(np.zeros((1, 4), int))


def test_missing_port_raises_input_error(tmp_path):
    with pytest.raises(InputError, match="Cannot open"), open_port(str(tmp_path / "tty")):
        pass
