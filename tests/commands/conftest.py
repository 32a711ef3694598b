import shutil

import pytest
from tiny import write_tiny_problem

from mbgen import build


@pytest.fixture(scope="session")
def tiny_built(tmp_path_factory):
    """The output directory of a minimal build. It is shared: use `tiny_copy` to modify it."""
    root = tmp_path_factory.mktemp("tiny")
    assert build(write_tiny_problem(root), root / "out").passed
    return root / "out"


@pytest.fixture
def tiny_copy(tiny_built, tmp_path):
    """A copy of `tiny_built`, with tiny.toml and its model in the parent directory."""
    return shutil.copytree(tiny_built.parent, tmp_path / "côpy of it") / "out"
