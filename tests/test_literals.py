"""TOML that mbgen writes is read back by the standard library's parser."""

import tomllib

from hypothesis import example, given
from hypothesis import strategies as st

from mbgen.literals import format_toml_comment, format_toml_key, format_toml_value

SCALARS = st.text() | st.booleans() | st.floats(allow_nan=False)
VALUES = SCALARS | st.lists(SCALARS) | st.dictionaries(st.text(), SCALARS | st.lists(SCALARS))


@given(st.text(), VALUES, st.text())
@example("a.b\x7f", {'"\n': "\\\x7f"}, "\x01\ninjected = 1")
def test_keys_values_and_comments_round_trip(key, value, comment):
    text = f"{format_toml_comment(comment)}\n{format_toml_key(key)} = {format_toml_value(value)}"
    assert tomllib.loads(text) == {key: value}
    assert text.count("\n") == 1
