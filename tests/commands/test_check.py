"""`check` refuses what `build` would, and names the keys that have no effect."""

import pytest
from support import load_example_plant

from mbgen import check, load_problem
from mbgen.errors import InputError
from mbgen.resources import EXAMPLES
from mbgen.task import find_ineffective_keys


@pytest.mark.parametrize("board", ["unoo", "absent.toml"])
def test_unknown_board_is_rejected(board):
    with pytest.raises(InputError, match=board):
        check(load_problem(EXAMPLES / "pendulum.toml", [f'budget.board = "{board}"']))


def test_ineffective_keys_are_named():
    changes = {
        "states.wheel.weight": "2",
        "success.tolerance": "0.1",
        "overrides.drop_limits": '["pole"]',
        "overrides.fixed_base": "true",
        "wiring.rest.poel": "0",
        "rig.spread.damping": "0.5\noverrides.damping = {pole = 0, wheel = 0}",
    }
    problem = load_problem(EXAMPLES / "wheel.toml", [f"{k} = {v}" for k, v in changes.items()])
    assert check(problem).ineffective_keys.keys() == changes.keys()


@pytest.mark.parametrize("name", ["wheel", "qube"])
def test_example_has_no_ineffective_key(name):
    problem = load_problem(EXAMPLES / f"{name}.toml")
    assert not find_ineffective_keys(problem, load_example_plant(name))
