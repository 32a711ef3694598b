"""Noise and zero error are rejected on a state that the controller does not measure."""

import pytest
from models import create_mjcf, load_test_plant

from mbgen.config import load_problem
from mbgen.errors import InputError
from mbgen.task import load_plant

ENCODERS = "rig.encoders.a = 2048\n"
FILTERED = create_mjcf(actuators='<general name="u" joint="a" dyntype="filter" dynprm="0.1"/>')


@pytest.mark.parametrize("key", ["noise", "zero_error"])
@pytest.mark.parametrize("state", ["a_vel", "u_act"])
def test_unmeasured_state_error_is_rejected_with_encoders(key, state):
    keys = f"rig.{key}.{state} = 0.1"
    assert (
        sensors := load_test_plant(FILTERED, keys).sensors
    ).noise.sum() + sensors.bias.sum() == 0.1
    with pytest.raises(InputError, match=f"rig.{key}.{state} = 0.1 has no effect.* position: a"):
        load_test_plant(FILTERED, ENCODERS + keys)


def test_stored_sensor_error_is_accepted_unless_changed():
    problem = load_test_plant(create_mjcf(), ENCODERS + "rig.noise = {a = 0.01, a_vel = 0}").problem
    stored = load_problem(problem, ["rig.noise.a_vel=0.1"])
    assert load_plant(stored, stored=stored).sensors.state_noise.tolist() == [0.01, 0.1]
    with pytest.raises(InputError, match="has no effect"):
        load_plant(load_problem(stored, ["rig.noise.a_vel=0.2"]), stored=stored)
