import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mbgen import InputError, Memory, load_memory
from mbgen.memory.storage import pack_memory

SHAPES = ((3, 2), (3, 1), (3, 1, 2), (3, 2, 2), (3,))
MEMORY = Memory(*(np.random.default_rng(0).normal(size=shape) for shape in SHAPES))
PACKED = pack_memory(MEMORY, "hash")


@settings(max_examples=300)
@given(st.integers(0, len(PACKED) - 1), st.integers(0, 255), st.booleans())
def test_corrupt_file_is_rejected_or_loads_unchanged(tmp_path_factory, index, byte, truncates):
    path = tmp_path_factory.getbasetemp() / "damaged.npz"
    path.write_bytes(PACKED[:index] + (b"" if truncates else bytes([byte]) + PACKED[index + 1 :]))
    try:
        assert pack_memory(*load_memory(path)) == PACKED
    except InputError as error:
        assert "damaged" in str(error)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"version": 2}, "version 2, from a newer mbgen"),
        ({"values": np.zeros(4)}, "damaged"),
        ({"values": np.array([{}, {}, {}])}, "damaged"),
    ],
)
def test_newer_version_or_invalid_array_is_rejected(tmp_path, change, message):
    path = tmp_path / "memory.npz"
    np.savez(path, **{"version": 1, "solve_hash": "", **vars(MEMORY)})
    assert np.array_equal(load_memory(path)[0].gains, MEMORY.gains)
    np.savez(path, **{"version": 1, "solve_hash": "", **vars(MEMORY), **change})
    with pytest.raises(InputError, match=message):
        load_memory(path)
