"""The firmware, built for the host with sanitizers, on a serial line with fault injection."""

import os
import select
import subprocess
import threading
import time
import tty
from contextlib import contextmanager

from boards.helpers import STRICT_FLAGS, TEST_DIRECTORY

from mbgen.boards.image import create_firmware_files
from mbgen.toolchain import Compiler


def build_host_firmware(stored):
    name = stored.spec.plant.name
    files = stored.sources | create_firmware_files("link", name, stored.sources)
    files["mbgen_main.c"] = (TEST_DIRECTORY / "pipe_port.c").read_text()
    flags = ["-std=c99", "-fsanitize=address,undefined", "-fno-sanitize-recover", *STRICT_FLAGS]
    return Compiler(("gcc",), "").build(files, flags, ".exe")


class SerialLine:
    """Relays bytes unchanged. Subclasses override `to_board` or `to_host` to inject faults."""

    def __init__(self, program):
        self.program, self.request_count, self.is_connected = program, 0, True
        self.board = self._start_firmware()
        self.start_time = time.monotonic()

    def to_board(self, data):
        return data

    def to_host(self, data):
        return data

    def reset(self):
        self._stop_firmware()
        self.board = self._start_firmware()

    @contextmanager
    def open_pty(self):
        master, slave = os.openpty()
        tty.setraw(slave)
        thread = threading.Thread(target=self._relay_bytes, args=(master,))
        thread.start()
        try:
            yield os.ttyname(slave)
        finally:
            self.is_connected = False
            thread.join()
            os.close(slave)
            self._stop_firmware()

    def _start_firmware(self):
        pipe = subprocess.PIPE
        return subprocess.Popen([self.program], stdin=pipe, stdout=pipe, bufsize=0)

    def _stop_firmware(self):
        self.board.communicate()
        assert self.board.returncode == 0

    def _relay_bytes(self, master):
        while self.is_connected:
            ready = select.select([master, self.board.stdout], [], [], 0.01)[0]
            if self.board.stdout in ready:
                os.write(master, self.to_host(self.board.stdout.read(4096)))
            if master in ready:
                self.request_count += 1
                data = self.to_board(os.read(master, 4096))
                self.board.stdin.write(data)
        os.close(master)
