"""Problem file parsing, validation and error messages."""

import math
import re
import tomllib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ROOT

from mbgen.config import Problem, load_problem, sanitize_name, schema
from mbgen.errors import InputError

BASE_TOML = """name = "rig"
model = "parts/rig.xml"
rate_hz = 50.0

[states]
pole = { weight = 10.0, goal = "180 deg", wrap = true }
cart = { start = [-1.0, 1.0] }

[success]
hold_s = 2.0
"""
REORDERED = """rate_hz = 50.0
success.hold_s = 2.0
model = 'parts\\rig.xml'
name = "rig"  # é
[states.cart]
start = [-1.0, 1.0]
[states.pole]
wrap = true
goal = "180 deg"
weight = 10.0
"""


@pytest.fixture
def load_text(tmp_path):
    def load_text(text, *changes, encoding="utf-8"):
        path = tmp_path / "Mön dossier" / "2 pendules.toml"
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(text.encode(encoding))
        return load_problem(path, changes)

    return load_text


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + BASE_TOML.replace("\n", "\r\n"),
        BASE_TOML.replace(".0", ""),
        REORDERED,
        *(BASE_TOML.replace("180 deg", angle) for angle in ("180°", "0.5 turn", " +180 Degrees ")),
    ],
)
def test_equivalent_toml_gives_equal_problem(load_text, text, tmp_path):
    problem = load_text(text)
    assert problem == load_text(BASE_TOML)
    assert problem.states["pole"].goal == math.pi
    assert problem.model == tmp_path / "Mön dossier/parts/rig.xml"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("weight", "wieght", "line 6: states.pole.wieght is not a known key. Did you mean weight?"),
        ("rate_hz", "rate", "line 3: rate is not a known key. Did you mean rate_hz?"),
        ("[success]", "[sucess]", "line 9: sucess is not a known key. Did you mean success?"),
        ("hold_s", "horizon_s", "Move horizon_s above the first [table]"),
        ("[success]", "[rig.encoders.cart]\ncount = 1", "Did you mean counts?"),
        ("10.0", "nan", "line 6: states.pole.weight = nan: Input should be a finite number"),
        ("10.0", "1e300", "no larger than 1e+12"),
        ("10.0", "true", "Input should be a valid number"),
        ("10.0", "-1", "greater than or equal to 0"),
        ("[-1.0, 1.0]", "[1, -1]", "line 7: states.cart.start = [1, -1]: the range is reversed"),
        ("[-1.0, 1.0]", "1", "write a range as [low, high]"),
        ("180 deg", "180", 'an angle such as "180 deg"'),
        ("180 deg", "0,5 turn", 'an angle such as "180 deg"'),
        ("{ start = [-1.0, 1.0] }", "3", "write a table"),
        ('"rig"', '"2-link"', 'Try "plant_2_link"'),
        ('"rig"', '"int"', 'Try "plant_int"'),
        ('"rig"', '"stdint"', 'Try "plant_stdint"'),
        ('"rig"', '"*/"', 'Try "plant"'),
        ('model = "parts/rig.xml"', "", "model is missing"),
        ('model = "parts/rig.xml"', 'equations = "f.py"', "FILE.py:FUNCTION"),
        ("parts/rig", "C:\\Users\\rig", "Write paths with /"),
        ("name = ", "name =\xa0", "Retype its spaces"),
        ("name", "<mujoco", "`mbgen init` writes a problem file"),
        ("50.0", "50\nhorizon_s = 201", "10050 control steps in the horizon; the limit is 10000"),
        ("cart =", "".join(f"s{i} = {{}}\n" for i in range(31)) + "cart =", "33 states; the limit"),
        ("2.0", "4000", "control steps in a run; the limit is 200000"),
    ],
)
def test_invalid_key_error_gives_line_and_hint(load_text, old, new, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load_text(BASE_TOML.replace(old, new))


def test_non_utf8_file_is_rejected(load_text):
    with pytest.raises(InputError, match="Save it again as UTF-8"):
        load_text(BASE_TOML, encoding="utf-16")


def test_name_defaults_to_file_stem(load_text):
    assert load_text(BASE_TOML.replace('name = "rig"', "")).name == "plant_2_pendules"


def test_changes_apply_to_file_and_problem(load_text):
    changed = load_text(BASE_TOML, "states.pole.weight=3")
    assert (changed.states["pole"].weight, changed.states["pole"].wrap) == (3, True)
    reloaded = load_problem(load_text(BASE_TOML), ["states.pole.weight=3"])
    assert (reloaded, reloaded.model_fields_set) == (changed, changed.model_fields_set)
    with pytest.raises(InputError, match="Write KEY=VALUE"):
        load_text(BASE_TOML, "states.pole.weight")


@given(st.text() | st.from_regex(r"[\w ]{30,60}"))
def test_any_text_converts_to_valid_name(text):
    name = Problem(name=sanitize_name(text), model="m.xml").name
    assert re.fullmatch("[A-Za-z][A-Za-z0-9_]{0,39}", name)


def test_reference_lists_all_keys_and_valid_examples(load_text):
    reference = (ROOT / "docs/problem-file.md").read_text(encoding="utf-8")
    for section in ("Problem", "State", "Input", "Overrides", "Success", "Method", "Budget"):
        for key in getattr(schema, section).model_fields:
            assert f"`{key}`" in reference or f"`[{key}]`" in reference
    for text in re.findall("```toml\n(.*?)```", reference, re.DOTALL):
        Problem(**{"model": "m.xml"} | tomllib.loads(text))


def test_empty_table_change_clears_only_that_table(load_text):
    text = BASE_TOML + "[rig]\ndelay_ms = 2\nnoise.pole = 0.1\n[overrides]\nmass.pole = 1"
    for problem in (
        load_text(text, "rig.noise={}"),
        load_problem(load_text(text), ["rig.noise={}"]),
    ):
        assert (problem.rig.noise, problem.rig.delay_ms) == ({}, 2)
    assert load_text(text, "overrides.mass={}", "overrides.mass.cart=2").overrides.mass == {
        "cart": 2
    }
    assert load_text(text, "rig={}").rig == load_text(BASE_TOML).rig
