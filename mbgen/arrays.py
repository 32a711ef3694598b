"""Type aliases for NumPy arrays, and pointers to them. Shapes are documented at each use."""

import ctypes
from typing import Any

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.floating[Any]]
type Ints = NDArray[np.integer[Any]]
type Bools = NDArray[np.bool_]


def get_pointer(array: NDArray[Any]) -> object:
    """Return a ctypes argument that points to the data of `array`, which must be C-contiguous."""
    if array.flags.writeable and array.size:  # several times faster than `array.ctypes`
        return ctypes.byref(ctypes.c_char.from_buffer(array))
    return ctypes.c_void_p(array.ctypes.data)
