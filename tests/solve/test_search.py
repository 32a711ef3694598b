import numpy as np
import pytest
from numpy.testing import assert_array_equal
from support import load_example_plant

from mbgen.execution.context import create_rng
from mbgen.simulation import StateFeedback, create_nominal_scenarios, run_scenarios
from mbgen.solve import RecedingHorizon, Solver, solve_multistart


@pytest.mark.parametrize(
    "name", ["pendulum", "cartpole", "furuta", "qube", "acrobot", "planar_quadrotor"]
)
def test_multistart_reaches_goal_from_any_initial_state(name):
    plant = load_example_plant(name)
    task, solver = plant.task, Solver(plant)
    hanging = task.goal + np.pi * (np.arange(task.nx) == task.wrap.argmax())
    initial_states = np.r_[
        [hanging], task.initial_state_bounds, task.draw_initial_states(create_rng(0, "test"), 13)
    ]
    trajectories = solve_multistart(solver, task.compute_state_error(initial_states))
    assert solver.reaches_goal(trajectories).all()

    # Each trajectory starts at its initial state, and satisfies the dynamics and the limits.
    states, inputs = task.goal + trajectories.errors, task.equilibrium_input + trajectories.offsets
    assert np.abs(task.compute_state_error(task.goal + states[:, 0] - initial_states)).max() < 1e-9
    assert (
        np.abs(plant.smooth_dynamics.predict(states[0, :-1], inputs[0, :-1]) - states[0, 1:]).max()
        < 1e-9
    )
    assert np.allclose(inputs, np.clip(inputs, *task.input_limits))
    assert task.is_within_limits(states).all()


def test_high_initial_velocity_completes_rotation():
    solver = Solver(load_example_plant("cartpole"))
    trajectory = solve_multistart(solver, np.array([[0, 0.3, 0, 8.0]]))
    assert trajectory.final_errors[0, 1] - trajectory.errors[0, 0, 1] == pytest.approx(
        2 * np.pi - 0.3, abs=0.1
    )


def test_underpowered_plant_does_not_reach_goal():
    solver = Solver(load_example_plant("pendulum", "inputs.torque.limit=[-0.01, 0.01]"))
    trajectories = solve_multistart(solver, np.array([[np.pi, 0], [0.001, 0]]))
    assert solver.reaches_goal(trajectories).tolist() == [False, True]


def test_multistart_is_independent_of_batch_size():
    solver = Solver(load_example_plant("pendulum"))
    initial_errors = solver.task.compute_state_error(
        solver.task.draw_initial_states(create_rng(0, "test"), 40)
    )
    batched = solve_multistart(solver, initial_errors)
    assert_array_equal(
        batched.offsets[37:38], solve_multistart(solver, initial_errors[37:38]).offsets
    )
    assert len(solve_multistart(solver, initial_errors[:0])) == 0


def test_receding_ddp_swings_up_heavier_cartpole_unlike_lqr():
    plant = load_example_plant("cartpole", 'method.solver="ddp"')
    task, solver = plant.task, Solver(plant)
    scenarios = create_nominal_scenarios(plant, np.zeros((2, 4)))
    scenarios.parameters[1, plant.layout.masses] = 1.1
    results = run_scenarios(plant, RecedingHorizon(solver), scenarios)
    assert results.succeeded.all()
    planned = solve_multistart(solver, task.compute_state_error(scenarios.initial_states[:1]))
    assert results.costs[0] == pytest.approx(planned.costs[0], rel=0.005)

    gain = solver.lqr.gain
    lqr_controller = StateFeedback(
        lambda x: np.clip(task.compute_state_error(x) @ gain.T, *task.input_limits)
    )
    assert not run_scenarios(plant, lqr_controller, scenarios).succeeded.any()
