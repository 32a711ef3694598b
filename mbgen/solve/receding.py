"""Receding-horizon control: re-solve at every step, warm-started from the shifted solution."""

from dataclasses import dataclass

import numpy as np

from mbgen.arrays import Floats, Ints
from mbgen.simulation import Measurement, Status, StepFunction
from mbgen.solve.descent import SolverOptions
from mbgen.solve.ilqr import Solver
from mbgen.solve.search import solve_multistart

_STEP_OPTIONS = SolverOptions(iterations=1, regularization=0.01)


@dataclass(frozen=True)
class RecedingHorizon:
    """A `Controller`. `begin` solves for the initial trajectory before the run starts."""

    solver: Solver

    def start_batch(self, first: Measurement) -> StepFunction:
        solver, task = self.solver, self.solver.task
        trajectories = solve_multistart(solver, task.compute_state_error(first.states))
        errors = trajectories.errors
        offsets = trajectories.offsets
        gains = solver.compute_feedback(trajectories)[0]
        status = np.full(len(trajectories), Status.OK)

        def compute_inputs(measurement: Measurement) -> tuple[Floats, Ints]:
            trajectories, tracking_gains = solver.optimize_with_gains(
                task.compute_state_error(measurement.states), offsets, errors, gains, _STEP_OPTIONS
            )

            # Shift by one step, and append the LQR as the last step.
            errors[:, :-1], errors[:, -1] = trajectories.errors[:, 1:], 0
            offsets[:, :-1], offsets[:, -1] = trajectories.offsets[:, 1:], 0
            gains[:, :-1], gains[:, -1] = tracking_gains[:, 1:], solver.lqr.gain
            return task.equilibrium_input + trajectories.offsets[:, 0], status

        return compute_inputs
