import math

import numpy as np
import pytest
from support import load_example_plant

from mbgen.config import State
from mbgen.model.operating_point import find_operating_point
from mbgen.model.physics import load_physics


def find_point(name, goal, allow_goal_shift):
    plant = load_example_plant(name)
    states = [State(goal=value) for value in goal]
    return find_operating_point(
        load_physics(plant.problem), states, plant.task.input_limits, allow_goal_shift
    )


@pytest.mark.parametrize(("pole", "expected"), [(2.0, math.pi), (3.14, math.pi), (-1.2, 0.0)])
def test_goal_moves_to_nearest_equilibrium(pole, expected):
    point = find_point("furuta", [0.3, pole, 0.0, 0.0], allow_goal_shift=True)
    np.testing.assert_allclose(point.state, [0.3, expected, 0, 0], atol=1e-9)


@pytest.mark.parametrize("allow_goal_shift", [False, True])
def test_equilibrium_goal_is_returned_exactly(allow_goal_shift):
    goal = [0.3, math.pi, 0.0, 0.0]
    assert find_point("furuta", goal, allow_goal_shift).state.tolist() == goal
