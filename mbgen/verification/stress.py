"""Success rates under disturbances that the problem file does not require."""

from dataclasses import dataclass

from mbgen.execution.context import ExecutionContext, create_rng
from mbgen.simulation import (
    Controller,
    Scenarios,
    SuccessStatistics,
    apply_mass_error,
    compute_max_velocity_impulse,
    draw_push_scenarios,
    draw_scenarios,
    run_scenarios,
)
from mbgen.task import Plant

STRESS_MASS_ERROR = 0.1


@dataclass(frozen=True)
class Stress:
    pushed: SuccessStatistics | None
    """From the goal, after an impulse of up to `compute_max_velocity_impulse`.

    None if that impulse is zero.
    """
    mass_error: SuccessStatistics | None
    """With the mass of each body 10% up or down. None if the plant has no bodies."""


def run_robustness_tests(
    plant: Plant, controller: Controller, runs: int = 300, context: ExecutionContext | None = None
) -> Stress:
    """Return the success statistics of `runs` pushed runs, and of `runs` runs with mass errors."""
    rng = create_rng(plant.seed, "stress")
    pushed = draw_push_scenarios(plant, rng, runs)
    mismatched = apply_mass_error(plant, draw_scenarios(plant, rng, runs), rng, STRESS_MASS_ERROR)

    def measure_success(scenarios: Scenarios, stage: str) -> SuccessStatistics:
        return run_scenarios(
            plant, controller, scenarios, context, stage=stage
        ).compute_success_statistics()

    return Stress(
        measure_success(pushed, "Push") if compute_max_velocity_impulse(plant).any() else None,
        measure_success(mismatched, "Change masses") if plant.layout.bodies else None,
    )
