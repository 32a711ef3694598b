"""The report's example C compiles without warnings, and matches the validated controller."""

import ctypes

import numpy as np
import pytest
from build_results import (
    SPECIAL_CHARACTER_NAME,
    create_lqr_result,
    create_short_qube_result,
    create_tuned_result,
)
from support import load_stored_controller

from mbgen.codegen import SilDevice
from mbgen.report.page import render_control_loop
from mbgen.simulation import Measurement, Status
from mbgen.toolchain import load_library

STRICT_PRAGMAS = """
#pragma GCC diagnostic error "-Wall"
#pragma GCC diagnostic error "-Wextra"
#pragma GCC diagnostic error "-Wconversion"
"""
IO_STUBS = """
#include <string.h>
static const void *sensed;
static float *commanded;
void read_state(float state[]) { memcpy(state, sensed, SENSED * sizeof *state); }
void read_counts(int32_t now[]) { memcpy(now, sensed, SENSED * sizeof *now); }
void write_input(const float input[]) { *commanded = input[0]; }
void connect_to(const void *in, float *out) { sensed = in; commanded = out; }
"""


@pytest.mark.parametrize(
    "create_result",
    [
        lambda: create_tuned_result("pendulum"),
        create_short_qube_result,
        lambda: create_lqr_result("equations", SPECIAL_CHARACTER_NAME),
    ],
    ids=["states", "encoders", "odd names"],
)
def test_example_loop_matches_validated_controller(create_result):
    build_result = create_result()
    plant = build_result.spec.plant
    trajectory = build_result.validation_runs.runs.states[0, :80, None]
    has_step, loop_source = plant.sensors.reading_count > 0, render_control_loop(plant)
    measurements = [
        Measurement(array, plant.sensors.read(array) if has_step else None) for array in trajectory
    ]
    sensor_buffer = measurements[0].counts.copy() if has_step else trajectory[0].astype(np.float32)
    io_stubs = IO_STUBS.replace("SENSED", str(sensor_buffer.size))
    library = load_library(
        {**build_result.sources, "pasted.c": STRICT_PRAGMAS + loop_source + io_stubs}
    )

    command = np.zeros(1, np.float32)
    library.connect_to(*(ctypes.c_void_p(array.ctypes.data) for array in (sensor_buffer, command)))
    if has_step:
        library.control_start()
    compute_control, distinct_inputs = build_result.controller.start_batch(measurements[0]), set()
    for measurement in measurements:
        sensor_buffer[:] = measurement.counts if has_step else measurement.states
        inputs, status = compute_control(measurement)
        assert (library.control_tick(), command[0]) == (status[0], inputs[0, 0])
        distinct_inputs.add(inputs[0, 0])
    assert len(distinct_inputs) > 2


def test_example_loop_brakes_stepper_after_fault():
    stored_controller = load_stored_controller("stepper")
    plant = stored_controller.spec.plant
    sil_device = SilDevice(stored_controller.spec.plant, stored_controller.sources)
    code = STRICT_PRAGMAS + render_control_loop(plant) + IO_STUBS.replace("SENSED", "2")
    library = load_library({**stored_controller.sources, "pasted.c": code})
    counts, command = np.array([0, 300], np.int32), np.zeros(1, np.float32)
    library.connect_to(*(ctypes.c_void_p(array.ctypes.data) for array in (counts, command)))
    library.control_start()
    step, braking_count = sil_device.start(counts[None]), 0
    for period in range(40):
        counts[0] = 100_000 * (period >= 8)
        u, status = step(counts[None])
        assert (library.control_tick(), command[0]) == (status[0], sil_device.decode(u).item())
        braking_count += status[0] > Status.UNCOVERED and command[0] != 0
    assert braking_count > 1
    assert command[0] == 0
