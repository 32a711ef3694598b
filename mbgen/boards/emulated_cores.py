"""Emulated cores that call one function at a time and record its basic-block trace."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np
import unicorn
from unicorn import arm_const, riscv_const

from mbgen.arrays import Ints
from mbgen.boards.elf import parse_elf
from mbgen.boards.simavr import Avr
from mbgen.boards.worst_case import Block, estimate_worst_case_cost

_STACK_FILL_BYTE = 0xC5
_PAGE_BYTES = 0x1000


class Core(ABC):
    """A loaded ELF file. RAM from `free_address` to `stack_top` holds arguments and stack."""

    free_address: int
    stack_top: int

    def __init__(self, image: bytes) -> None:
        self.program = parse_elf(image)
        self.flash_bytes = self.program.flash_bytes

    @abstractmethod
    def write(self, address: int, data: bytes) -> None:
        """Store `data` in RAM at `address`."""

    @abstractmethod
    def read(self, address: int, size: int) -> bytes:
        """Return `size` bytes of RAM from `address`."""

    @abstractmethod
    def run(self, entry: int, *pointers: int) -> tuple[int, list[Block]]:
        """Call the function at `entry` with the arguments `pointers`.

        Return the low byte of its result, and its basic-block trace.
        """

    @abstractmethod
    def count_instructions(self, block: Block) -> int: ...

    def estimate_worst_case(self, paths: Sequence[Sequence[Block]]) -> int:
        """Return the maximum instruction count over all combinations of the branches in `paths`."""
        return estimate_worst_case_cost(paths, self.count_instructions)

    def paint_stack(self, bottom: int) -> None:
        """Fill the RAM from `bottom` to `stack_top` with the stack watermark pattern."""
        self.write(bottom, bytes([_STACK_FILL_BYTE]) * (self.stack_top - bottom))

    def measure_stack_bytes(self, bottom: int) -> int:
        """Return the peak stack usage since `paint_stack(bottom)`."""
        return len(self.read(bottom, self.stack_top - bottom).lstrip(bytes([_STACK_FILL_BYTE])))


class UnicornCore(Core):
    """A Cortex-M or RV32 core in Unicorn. A block is (address, size in bytes)."""

    free_address, stack_top = 0x2000_0000, 0x2001_0000
    _OUTPUT_ADDRESS, _RETURN_ADDRESS = free_address + 0x400, stack_top

    def __init__(self, image: bytes) -> None:
        super().__init__(image)
        self._is_thumb = self.program.machine == "EM_ARM"
        if self._is_thumb:
            self._cpu = unicorn.Uc(unicorn.UC_ARCH_ARM, unicorn.UC_MODE_THUMB)
            self._cpu.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
            names = ("SP", "LR", "R0", "R1", "R2")
            self._registers = [getattr(arm_const, f"UC_ARM_REG_{name}") for name in names]
        else:
            self._cpu = unicorn.Uc(unicorn.UC_ARCH_RISCV, unicorn.UC_MODE_RISCV32)
            names = ("SP", "RA", "A0", "A1", "A2")
            self._registers = [getattr(riscv_const, f"UC_RISCV_REG_{name}") for name in names]
        self._cpu.mem_map(0, 0x100_0000)
        self._cpu.mem_map(self.free_address, self.stack_top - self.free_address + _PAGE_BYTES)
        for address, data in self.program.sections.items():
            self.write(address, data)

        # A hook on each instruction would miss those that an IT block skips.
        self._path: list[Block] = []
        self._cpu.hook_add(
            unicorn.UC_HOOK_BLOCK, lambda _, start, size, __: self._path.append((start, size))
        )

    def write(self, address: int, data: bytes) -> None:
        self._cpu.mem_write(address, data)

    def read(self, address: int, size: int) -> bytes:
        return bytes(self._cpu.mem_read(address, size))

    def run(self, entry: int, *pointers: int) -> tuple[int, list[Block]]:
        values = (self.stack_top, self._RETURN_ADDRESS | self._is_thumb, *pointers)
        for register, value in zip(self._registers, values, strict=False):
            self._cpu.reg_write(register, value)
        self._path = []
        self._cpu.emu_start(entry | self._is_thumb, self._RETURN_ADDRESS)
        return self._cpu.reg_read(self._registers[2]) & 0xFF, self._path

    def call(self, argument: Ints) -> list[Block]:
        """Call the entry point as `entry(const void *in, void *out)`, and return its trace.

        `in` points to the bytes of `argument`.
        """
        self.write(self.free_address, argument.tobytes())
        return self.run(self.program.entry, self.free_address, self._OUTPUT_ADDRESS)[1]

    def read_output(self, size: int) -> bytes:
        """Return the first `size` bytes that the last `call` wrote to `out`."""
        return self.read(self._OUTPUT_ADDRESS, size)

    def count_instructions(self, block: Block) -> int:
        """Count the instructions of `block`. Each is 1 or 2 halfwords, as its first encodes."""
        halfwords = iter(np.frombuffer(self.read(*block), "<u2").tolist())
        count = 0
        for halfword in halfwords:
            count += 1
            if halfword >= 0xE800 if self._is_thumb else halfword & 3 == 3:
                next(halfwords, None)
        return count


class AvrCore(Core):
    """An AVR core in simavr. A block is (address, instruction count, cycle count)."""

    _RAM_BASE = 0x80_0000  # the base address of RAM in an AVR ELF file

    def __init__(self, image: bytes, mcu: str) -> None:
        super().__init__(image)
        self._chip = Avr(mcu, 1_000_000, self.program.to_binary())
        self._chip.data[:32] = 0
        for address, data in self.program.sections.items():
            if address >= self._RAM_BASE:
                self.write(address - self._RAM_BASE, data)
        self.free_address = self.program.symbols["_end"][0] - self._RAM_BASE
        self.stack_top = len(self._chip.data)

    def write(self, address: int, data: bytes) -> None:
        self._chip.data[address : address + len(data)] = np.frombuffer(data, np.uint8)

    def read(self, address: int, size: int) -> bytes:
        return self._chip.data[address : address + size].tobytes()

    def run(self, entry: int, *pointers: int) -> tuple[int, list[Block]]:
        for register, pointer in zip((24, 22, 20), pointers, strict=False):
            self.write(register, pointer.to_bytes(2, "little"))
        path = self._chip.call(entry)
        return int(self._chip.data[24]), list(map(tuple, path.tolist()))

    def count_instructions(self, block: Block) -> int:
        return block[1]

    @staticmethod
    def count_cycles(block: Block) -> int:
        return block[2]
