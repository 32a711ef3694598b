import shutil

import pytest


@pytest.fixture
def qube_copy(qube_out, tmp_path):
    """A writable copy of `qube_out`, with qube.toml in its parent directory."""
    return shutil.copytree(qube_out.parent, tmp_path / "a côpy") / "out"
