"""The flash contents, RAM usage and symbols of a linked ELF program."""

import io
from dataclasses import dataclass


@dataclass(frozen=True)
class Program:
    machine: str
    """The ELF header's `e_machine`, such as EM_ARM."""
    entry: int
    sections: dict[int, bytes]
    """The contents of each section, by virtual (run-time) address."""
    flash: dict[int, bytes]
    """The contents of each section, by load address."""
    ram_bytes: int
    """The total size of the writable sections."""
    symbols: dict[str, tuple[int, int]]
    """The (address, size) of each symbol, by name."""

    @property
    def flash_bytes(self) -> int:
        return sum(map(len, self.flash.values()))

    def to_binary(self) -> bytes:
        """Return the flash contents from the lowest load address, with gaps padded by 0xFF."""
        base_address, image = min(self.flash), bytearray()
        for address, data in sorted(self.flash.items()):
            image = image.ljust(address - base_address, b"\xff") + data
        return bytes(image)


def parse_elf(image: bytes) -> Program:
    """Parse `image`, the contents of an ELF file."""
    # elftools is slow to import, and most commands read no image.
    from elftools.elf.constants import SH_FLAGS
    from elftools.elf.elffile import ELFFile

    elf = ELFFile(io.BytesIO(image))
    segments = list(elf.iter_segments("PT_LOAD"))
    sections, flash, ram_bytes = {}, {}, 0
    for section in elf.iter_sections():
        address, flags = section["sh_addr"], section["sh_flags"]
        if not (flags & SH_FLAGS.SHF_ALLOC and section["sh_size"]):
            continue
        if flags & SH_FLAGS.SHF_WRITE:
            ram_bytes += section["sh_size"]
        if section["sh_type"] == "SHT_PROGBITS":
            segment = next(
                candidate for candidate in segments if candidate.section_in_segment(section)
            )
            load_address = address - segment["p_vaddr"] + segment["p_paddr"]
            sections[address] = flash[load_address] = section.data()
    symbols = {
        symbol.name: (symbol["st_value"], symbol["st_size"])
        for table in elf.iter_sections("SHT_SYMTAB")
        for symbol in table.iter_symbols()
    }
    return Program(elf["e_machine"], elf["e_entry"], sections, flash, ram_bytes, symbols)
