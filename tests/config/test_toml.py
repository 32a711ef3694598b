"""Deeply nested TOML is an input error."""

import time

import pytest

from mbgen.config import Problem, load_problem
from mbgen.errors import InputError

TEMPLATES = {
    "arrays": lambda depth: "rate_hz = " + "[" * depth + "]" * depth,
    "inline tables": lambda depth: "rig = " + "{a = " * depth + "1" + "}" * depth,
    "dotted key": lambda depth: "rig" + ".a" * depth + " = 1",
    "table header": lambda depth: "[rig" + ".a" * depth + "]",
}


@pytest.mark.parametrize("depth", [40, 900, 100_000])
@pytest.mark.parametrize("kind", TEMPLATES)
def test_deep_nesting_is_rejected_quickly(tmp_path, kind, depth):
    text, start_time = TEMPLATES[kind](depth), time.process_time()
    (path := tmp_path / "deep.toml").write_text(text)
    with pytest.raises(InputError, match=r"deep\.toml nests .* more than 32 levels"):
        load_problem(path)
    with pytest.raises(InputError, match=r"^The change .{,40} nests .* more than 32 levels"):
        load_problem(Problem(model="m.xml"), [text])
    assert time.process_time() - start_time < 2
