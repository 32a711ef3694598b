"""The target cores and the compiler for flash and instruction counts."""

from mbgen.boards import Target
from mbgen.toolchain import Compiler

GCC = Compiler(("arm-none-eabi-gcc",), "Install gcc-arm-none-eabi and libnewlib-arm-none-eabi.")
_BARE_METAL_FLAGS = ("-mthumb", "-nostartfiles", "--specs=nano.specs", "--specs=nosys.specs")
_FPU_FLAGS = ("-mfloat-abi=hard", "-mfpu=fpv4-sp-d16")

CORES = {
    "M0": Target("Cortex-M0", GCC, ("-mcpu=cortex-m0", *_BARE_METAL_FLAGS)),
    "M4": Target("Cortex-M4", GCC, ("-mcpu=cortex-m4", *_FPU_FLAGS, *_BARE_METAL_FLAGS)),
}
