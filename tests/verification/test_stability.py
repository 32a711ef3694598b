"""The linear analysis agrees with closed forms, and with the emitted C in MuJoCo."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from slides import create_slide_problem
from support import load_stored_controller

from mbgen import (
    CompiledController,
    Problem,
    SilDevice,
    emit_c,
    load_plant,
    load_problem,
)
from mbgen.fixed_point import dequantize_controller, quantize_policy
from mbgen.memory import create_goal_record
from mbgen.simulation import LinearLoop, create_nominal_scenarios, run_scenarios
from mbgen.solve import design_lqr
from mbgen.synthesis import create_controller_spec
from mbgen.verification.stability import analyze_stability


def create_integrator_plant(delay_periods):
    keys = {"states": {"x": {}}, "inputs": {"u": {}}, "rig": {"delay_ms": 100 * delay_periods}}
    return load_plant(Problem(equations=lambda x, u: [10 * u[0]], rate_hz=10, **keys))


@settings(max_examples=10)
@given(st.floats(0.02, 0.4), st.integers(0, 3))
def test_margins_of_a_delayed_integrator_match_the_closed_form(gain, delay_periods):
    """The loop is gain / (z^delay (z - 1))."""
    margins = LinearLoop(create_integrator_plant(delay_periods), None).compute_margins(
        np.array([[-gain]])
    )
    crossover = 2 * np.arcsin(gain / 2)
    phase_margin = 90 - np.degrees((delay_periods + 0.5) * crossover)
    critical_gain = 2 * np.sin(np.pi / (4 * delay_periods + 2))
    assert margins.phase_deg == pytest.approx(phase_margin, abs=0.1)
    assert margins.gain_increase == pytest.approx(critical_gain / gain, rel=2e-3)
    assert margins.gain_decrease == 0


def test_disk_margin_is_zero_exactly_when_unstable():
    loop = LinearLoop(create_integrator_plant(1), None)
    assert loop.compute_disk_margin(np.array([[-1.01]])) == 0
    assert 0 < loop.compute_disk_margin(np.array([[-0.99]])) < 0.02


@pytest.mark.parametrize("rig", [{"delay_ms": 70}, {"delay_ms": 70, "encoders": {"x": 50000}}])
def test_emitted_c_becomes_unstable_at_the_reported_gain_margin(rig):
    problem = create_slide_problem(stiffness=-3, substeps=5, rig=rig, success={"within_s": 30})
    plant = load_plant(problem)
    records = create_goal_record(design_lqr(plant))
    spec, policy = create_controller_spec(plant, records)
    table = quantize_policy(spec.formats, policy)
    controller = dequantize_controller(spec.formats, spec.rig, table)
    stability = analyze_stability(plant, controller, np.ones((0, plant.layout.parameter_count)))
    sil_device = SilDevice(plant, emit_c(spec, table))

    def converges(decibels):
        scenarios = create_nominal_scenarios(plant, np.array([[0.03, 0.0]]))
        scenarios = replace(scenarios, delays=np.array([plant.actuation.delay]))
        scenarios.parameters[:, plant.layout.gains] = 10 ** (decibels / 20)
        inputs = run_scenarios(
            plant, CompiledController(sil_device, sil_device), scenarios, trace_count=1
        ).inputs
        return np.abs(inputs[0, -20:]).max() < 0.05  # saturation can bound an unstable loop

    assert converges(stability.gain_increase_db - 0.5)
    assert not converges(stability.gain_increase_db + 0.5)
    assert converges(stability.gain_decrease_db + 0.5)
    assert not converges(stability.gain_decrease_db - 0.5)


def test_wheel_is_stable_unless_delay_is_long():
    build = load_stored_controller("wheel")
    plant = build.spec.plant
    controller = dequantize_controller(build.spec.formats, build.spec.rig, build.table)
    parameters = np.ones((0, plant.layout.parameter_count))
    assert analyze_stability(plant, controller, parameters).decay_rate > 0.1
    delayed = load_plant(load_problem(plant.problem, ["rig.delay_ms=150"]))
    assert not analyze_stability(delayed, controller, parameters).is_model_stable
