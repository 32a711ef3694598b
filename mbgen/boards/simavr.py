"""In-process, cycle-accurate AVR emulation through libsimavr."""

import ctypes
import weakref
from functools import cache

import numpy as np

from mbgen.arrays import Ints
from mbgen.boards.external_programs import get_install_hint
from mbgen.errors import InputError, ToolError
from mbgen.resources import FIRMWARE
from mbgen.toolchain.compiler import get_host_compiler

_MAX_BLOCKS = 1 << 18


def load_simavr(source: str) -> ctypes.CDLL:
    """Compile the C text `source`, link it with libsimavr, and load it."""
    flags = ["-O2", "-g0", "-fPIC", "-shared", "-lsimavr"]
    try:
        return ctypes.CDLL(str(get_host_compiler().build({"chip.c": source}, flags, ".so")))
    except (ToolError, OSError) as error:
        raise ToolError(f"Cannot load libsimavr. {get_install_hint('simavr')}\n{error}") from error


@cache
def _load_library() -> ctypes.CDLL:
    library = load_simavr((FIRMWARE / "simavr" / "chip.c").read_text(encoding="utf-8"))
    library.chip_open.restype = library.chip_core.restype = ctypes.c_void_p
    library.chip_data.restype = ctypes.POINTER(ctypes.c_uint8)
    return library


class Avr:
    """An emulated `mcu` with the flash contents `flash`. A reset jumps to the address `boot`."""

    def __init__(self, mcu: str, clock_hz: int, flash: bytes, boot: int = 0) -> None:
        self.clock_hz, self._library = clock_hz, _load_library()
        handle = self._library.chip_open(mcu.encode(), clock_hz, flash, len(flash), boot)
        if not handle:
            raise InputError(
                f"simavr has no chip {mcu!r} with {len(flash):,} B of flash. "
                "Correct the board file, or use a larger board."
            )
        self._chip = ctypes.c_void_p(handle)
        weakref.finalize(self, self._library.chip_close, self._chip)
        self._pending_input, self._output_buffer = b"", ctypes.create_string_buffer(4096)
        self._blocks = np.empty((_MAX_BLOCKS, 3), np.uint32)

        self.core = ctypes.c_void_p(self._library.chip_core(self._chip))
        """simavr's `avr_t *`, for C code that connects peripherals to the pins."""
        size = self._library.chip_data_size(self._chip)
        self.data: Ints = np.ctypeslib.as_array(self._library.chip_data(self._chip), (size,))
        """The registers and the RAM, by address. Valid for the lifetime of this object."""

    def reset(self) -> None:
        """Reset the MCU, and discard the queued UART input."""
        self._pending_input = b""
        self._library.chip_reset(self._chip)

    def run(self, cycles: int, received: bytes = b"") -> bytes:
        """Queue `received` as UART input, run for `cycles`, and return the UART output."""
        queue = self._pending_input + received
        self._pending_input = queue[self._library.chip_send(self._chip, queue, len(queue)) :]
        size = self._library.chip_run(
            self._chip, cycles, self._output_buffer, len(self._output_buffer)
        )
        return ctypes.string_at(self._output_buffer, size)

    def call(self, entry: int) -> Ints:
        """Call the function at `entry`, and return its trace (blocks, 3).

        Each row is a block's address, instruction count and cycle count.
        """
        blocks = ctypes.c_void_p(self._blocks.ctypes.data)
        count = self._library.chip_call(self._chip, entry, blocks, _MAX_BLOCKS)
        if not count:
            raise ValueError(f"the function at {entry:#x} does not return")
        return self._blocks[:count].copy()
