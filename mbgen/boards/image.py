"""Firmware images: the generated C, an application and the board's port, linked together."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

from mbgen.boards.catalog import Board
from mbgen.boards.elf import Program, parse_elf
from mbgen.codegen import allow_failed, compute_sources_hash
from mbgen.errors import InputError
from mbgen.resources import FIRMWARE, render_template

_FLAGS = ("-std=gnu99", "-g", "-ffunction-sections", "-fdata-sections", "-Wl,--gc-sections")
_STACK_RESERVE_BYTES = 384


@dataclass(frozen=True)
class Image:
    path: Path
    """The ELF file, in the build cache."""
    program: Program


def create_firmware_files(
    application: str, name: str, sources: Mapping[str, str]
) -> dict[str, str]:
    """Return the C text of `firmware/<application>` by file name.

    The result includes the header that binds the application to the controller `name` with the C
    files `sources`.
    """
    binding = render_template("firmware/image.h", name=name, hash=compute_sources_hash(sources))
    return _read_files(sorted((FIRMWARE / application).glob("*.[ch]"))) | {"mbgen_image.h": binding}


def build_validation_image(board: Board, name: str, sources: Mapping[str, str]) -> Image:
    """Build the `mbgen validate` image for the controller `name` with the C files `sources`."""
    return build_image(
        board, {**sources, **create_firmware_files("link", name, sources)}, board.port
    )


def build_image(board: Board, files: Mapping[str, str], port: Iterable[Path]) -> Image:
    """Link `files` (C text by file name) with the `port` files for `board`.

    Raise `InputError` if the image exceeds the board's flash or RAM. The sources of a failed build
    also compile: the calling command decides whether they may be flashed.
    """
    # The prefix prevents a name collision between port files and controller files.
    files = allow_failed(files) | {
        f"mbgen_port_{name}" if name.endswith(".c") else name: text
        for name, text in _read_files(port).items()
    }
    flags = [*board.flags, board.optimize, *_FLAGS]
    flags += [f"-DMBGEN_{clock}_HZ={board.clock_hz}UL" for clock in ("CLOCK", "TICK")]
    if board.origins:
        layout = {"origins": board.origins, "ram_bytes": board.ram_bytes}
        files["mbgen.ld"] = render_template("firmware/sections.ld", **layout)
        flags += ["-nostartfiles", "-Wl,-T,mbgen.ld", "-Wl,-e,mbgen_reset"]
    path = board.cross_compiler.build(files, flags, ".elf")
    program = parse_elf(path.read_bytes())
    for memory, required_bytes, available_bytes in (
        ("flash", program.flash_bytes, board.flash_bytes),
        (
            "RAM, including the stack reserve",
            program.ram_bytes + _STACK_RESERVE_BYTES,
            board.ram_bytes,
        ),
    ):
        if required_bytes > available_bytes:
            raise InputError(
                f"The image needs {required_bytes:,} B of {memory}, "
                f"and {board.name} has {available_bytes:,} B. "
                "Build with a smaller [budget] flash_bytes, or use a larger board."
            )
    return Image(path, program)


def _read_files(paths: Iterable[Path]) -> dict[str, str]:
    return {path.name: path.read_text(encoding="utf-8-sig", errors="replace") for path in paths}
