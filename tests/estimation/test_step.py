"""`_init` and `_step`, from the emitted C."""

import ctypes
import math
from fractions import Fraction
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import emit_regulator, load_example_plant, load_stored_controller

from mbgen.codegen import CompiledController, SilDevice
from mbgen.errors import InputError
from mbgen.simulation import Status, create_nominal_scenarios, draw_scenarios, run_scenarios
from mbgen.toolchain import load_library
from mbgen.verification import judge

PROBE = r"""#include "qube.c"
#define DECODE(i) {                                                             \
    uint32_t state[2];                                                          \
    int16_t value = mbgen_init_encoder(&mbgen_decoder_##i, state, first);       \
    for (int t = 0; t < steps; t++)                                             \
        if (!mbgen_decode_encoder(&mbgen_decoder_##i, state, counts[t], &value)) \
            return 1 << 20;                                                     \
    return value;                                                               \
}
int position(int32_t first, const int32_t *counts, int steps, int i)
{
    if (i) DECODE(1) else DECODE(0)
}
"""
MAX_ROUNDING_ERROR = (
    3  # units of x: one each from the phase and the scale, a half each from two roundings
)
IRREGULAR_ENCODERS = (
    'rig.encoders.pole={counts=1632.67, sign=-1, offset="30 deg"}',
    'rig.encoders.arm={counts=100000.5, sign=-1, offset="-10 deg", bits=16}',
)


@cache
def load_sil_device(name, *changes):
    return SilDevice(
        load_stored_controller(name, *changes).spec.plant,
        load_stored_controller(name, *changes).sources,
    )


@cache
def load_probe():
    sources = dict(load_stored_controller("qube", *IRREGULAR_ENCODERS).sources)
    sources["body.h"] = sources.pop("qube.c")
    return load_library(sources | {"probe.c": PROBE.replace("qube.c", "body.h")})


def read_position(encoder, first, counts=()):
    counts = np.asarray(counts, np.int64).astype(np.int32)
    return load_probe().position(first, ctypes.c_void_p(counts.ctypes.data), len(counts), encoder)


def compute_pole_error(x, count):
    turns = Fraction(-count) / Fraction("1632.67") + Fraction(30 - 180, 360)
    return abs(math.remainder(x - float(turns % 1) * 65536, 65536))


@given(st.integers(-(2**31), 2**31 - 1) | st.sampled_from([-(2**31), -1, 0, 2**31 - 1]))
def test_initial_count_gives_exact_angle(count):
    assert compute_pole_error(read_position(1, count), count) < MAX_ROUNDING_ERROR


@pytest.mark.parametrize("direction", [1, -1])
def test_no_drift_after_100000_revolutions_and_rollover(direction):
    first = direction * (2**31 - 1000)
    counts = first + direction * np.random.default_rng(0).integers(45, 56, 3_300_000).cumsum()
    assert abs(counts[-1] - first) > 100_000 * 1632.67
    assert compute_pole_error(read_position(1, first, counts), int(counts[-1])) < MAX_ROUNDING_ERROR


def test_16_bit_counter_rollover_on_unwrapped_joint():
    unit = load_stored_controller("qube", *IRREGULAR_ENCODERS).spec.formats.state_scale[0]
    counts = np.arange(0, -45001, -500)
    expected = (45000 / 100000.5 * math.tau - math.radians(10)) / unit
    assert read_position(0, 0, counts % 65536) == pytest.approx(expected, abs=MAX_ROUNDING_ERROR)


@pytest.mark.parametrize(
    "changes", [(), IRREGULAR_ENCODERS, ("rig.delay_ms=2",), ("rig.delay_ms=12",)]
)
def test_swing_up_from_encoder_counts(changes):
    device = load_sil_device("qube", *changes)
    plant = load_example_plant("qube", *changes, "success.within_s=3", "success.hold_s=0.5")
    assert judge(plant, CompiledController(device, device), 6)[0].score.successes == 6


def test_prediction_compensates_long_delay():
    delay_changes = ("rig.delay_ms=32",)
    plant = load_example_plant("qube", *delay_changes, "success.within_s=4", "success.hold_s=0.5")
    compensated, uncompensated = load_sil_device("qube", *delay_changes), load_sil_device("qube")
    assert judge(plant, CompiledController(compensated, compensated), 8)[0].score.successes >= 6
    assert judge(plant, CompiledController(uncompensated, uncompensated), 8)[0].score.successes == 0


@pytest.mark.parametrize(
    ("moves", "fault"),
    [
        ([[0, 1024 + 400]], Status.FAULT_JUMP),
        ([[n, 1024] for n in range(0, 530, 10)], Status.FAULT_LIMIT),
    ],
)
def test_fault_disables_motor_until_init(moves, fault):
    upright = np.array([[0, 1030]])
    step = load_sil_device("qube").start(upright)
    results = [step(np.array([counts])) for counts in moves] + [step(upright) for _ in range(5)]
    assert all(status[0] <= Status.UNCOVERED for _, status in results[: len(moves) - 1])
    assert all(u[0, 0] == 0 and status[0] == fault for u, status in results[len(moves) - 1 :])
    u, status = load_sil_device("qube").start(upright)(upright)
    assert u[0, 0] != 0
    assert status[0] == Status.OK


def test_uninitialized_loop_returns_init_fault():
    library = load_library(load_stored_controller("qube").sources)
    loop, counts, u = (ctypes.c_int32 * 32)(), (ctypes.c_int32 * 2)(3, 1030), ctypes.c_int16(7)
    assert library.qube_step(loop, counts, ctypes.byref(u)) == Status.FAULT_INIT
    assert u.value == 0


@given(st.integers(1, 60), st.integers(-300, 300))
def test_stepper_respects_speed_limit_and_brakes_on_fault(steps, tilt):
    device, counts = load_sil_device("stepper"), np.array([[0, 1200 + tilt]])
    step = device.start(counts)
    commands = [step(counts)[0] for _ in range(steps)]
    commands += [step(counts + 10**6)[0] for _ in range(12)]
    speeds = 0.01 * device.decode(np.concatenate(commands)).cumsum()
    assert np.abs(speeds).max() <= 1.0 + 1e-6
    assert np.sum(commands, dtype=int) == 0
    assert commands[-1] == 0


@pytest.mark.parametrize("name", ["wheel", "stepper"])
def test_wheel_and_stepper_swing_up(name):
    plant, device = load_example_plant(name), load_sil_device(name)
    scenarios = draw_scenarios(plant, np.random.default_rng(1), 20)
    assert run_scenarios(plant, CompiledController(device, device), scenarios).succeeded.all()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("qube", "rig.delay_ms=5000", "milliseconds"),
        ("qube", "rig.encoders.pole={counts=100000, bits=8}", "rollover"),
        ("qube", "inputs.volts.max_speed=3", "is for a stepper"),
        ("pendulum", "rig.encoders.angel=100", "angle"),
        ("stepper", "states.cart_vel.start=[-0.1, 0.1]", "at rest"),
        ("stepper", "rig.deadband.acceleration=0.1", "no deadband"),
    ],
)
def test_invalid_rig_is_rejected(name, change, message):
    with pytest.raises(InputError, match=message):
        load_stored_controller(name, change)


def test_loop_with_exact_states_settles_to_their_resolution():
    """At a high rate, the rounding of the observer's estimate must not leave a ripple."""
    plant = load_example_plant("pendulum", "rate_hz=500", "inputs.torque.max_rate=3")
    stored = emit_regulator(plant)
    device = SilDevice(plant, stored.sources)
    scenarios = create_nominal_scenarios(plant, plant.task.goal + np.array([[0.05, 0.0]]))
    runs = run_scenarios(plant, CompiledController(device, device), scenarios, trace_count=1)
    assert np.ptp(runs.states[0, -1000:, 0]) < 4 * stored.spec.formats.state_scale[0]
