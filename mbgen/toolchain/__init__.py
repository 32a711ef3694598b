"""Compile, cache and load C. No other package runs a compiler."""

from mbgen.toolchain.compiler import Compiler, get_host_compiler, get_zig_compiler, load_library
from mbgen.toolchain.kernel import Batch, Kernel, compile_kernels
from mbgen.toolchain.lanes import Stage, create_kernel_stage, generate_lane_sources

__all__ = [
    "Batch",
    "Compiler",
    "Kernel",
    "Stage",
    "compile_kernels",
    "create_kernel_stage",
    "generate_lane_sources",
    "get_host_compiler",
    "get_zig_compiler",
    "load_library",
]
