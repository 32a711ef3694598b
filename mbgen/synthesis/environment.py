"""The training scenarios of synthesis, the buffer of failed scenarios, and the loss function."""

import logging
from collections.abc import Callable, Collection, Sequence
from copy import copy
from dataclasses import replace

import numpy as np

from mbgen.arrays import Floats, Ints
from mbgen.codegen import ControllerSpec
from mbgen.execution.context import ExecutionContext, create_rng
from mbgen.fixed_point import quantize_policy
from mbgen.model.riccati import solve_steady_state
from mbgen.policy import Memory, Policy
from mbgen.simulation import (
    Scenarios,
    apply_mass_error,
    draw_move_scenarios,
    draw_push_scenarios,
    draw_scenarios,
    interrupt_moves,
)
from mbgen.synthesis.goal_margin import AMPLE_DISK_MARGIN, GoalMargin
from mbgen.synthesis.rollout import BatchRolloutEngine, Population, Rollouts
from mbgen.synthesis.rollout_stages import DELAY_FACTORS, PackedScenarios
from mbgen.system import CommandFilter
from mbgen.task import Plant

_logger = logging.getLogger(__name__)

_PUSH_FRACTION, _MISMATCH_FRACTION, _WIDENED_FRACTION, _FULL_LENGTH_FRACTION = 0.1, 0.3, 0.1, 0.05
_CAPTURED_FRACTION = 0.7
_POOL_SIZE, _MAX_HARD_SCENARIO_COUNT = 60_000, 2048
_MIN_SETTLING_STEPS, _FAILURE_RUN_COUNT = 4, 10_000
_MISMATCH_COST_WEIGHT = 0.2
_EXTREME_MOVE_FRACTION, _INTERRUPTED_FRACTION = 0.2, 0.3
_LINEAR_LOSS_LIMIT = 3.0  # a larger loss counts logarithmically
_FAILURE_PENALTY, _CAPTURE_COST = 3.0, 0.01  # in typical costs


class TrainingEnvironment:
    """Draws scenarios for one controller spec, and scores policies on them."""

    def __init__(
        self,
        spec: ControllerSpec,
        memory: Memory,
        context: ExecutionContext,
        command_filter: CommandFilter | None = None,
    ) -> None:
        self.spec, self.plant, self.task = spec, spec.plant, spec.plant.task
        self.rng = create_rng(self.plant.seed, "compression")
        self.rollout_engine = BatchRolloutEngine(spec, memory.hessians[0], context, command_filter)
        self._context = context
        self._margin = GoalMargin(spec)
        self._required_margin = min(
            self._margin.compute_disk_margin(memory.gains[0]), AMPLE_DISK_MARGIN
        )
        self._may_chatter = self._margin.can_chatter(memory.gains[0])
        self._static_errors = _compute_static_errors(self.plant, memory.gains[0])
        self.typical_cost = max(float(memory.values.mean()) * 2, 1e-9)

        # With rig effects the goal's record is tuned too, so it must hold the goal for longer.
        horizon_steps = 0 if self.plant.has_ideal_rig else self.task.horizon // 10
        self._early_stop_steps = max(_MIN_SETTLING_STEPS, horizon_steps)
        self.hard_scenarios = self.draw_nominal_scenarios(0)
        self._pool = self.draw_mixed_scenarios(_POOL_SIZE)
        self.capture_cost = _CAPTURE_COST * self.typical_cost
        """Below this cost to go, a state is on the final approach to the goal."""
        self.tunes_goal_law = not self.plant.has_ideal_rig
        if not self.tunes_goal_law:
            self._shorten_runs()

    def fix_goal_law(self) -> TrainingEnvironment:
        """Return a copy that does not tune the goal's law, and so needs shorter runs."""
        other = copy(self)
        other.tunes_goal_law, other._early_stop_steps = False, _MIN_SETTLING_STEPS
        other._pool = other.draw_mixed_scenarios(_POOL_SIZE)
        other._shorten_runs()
        return other

    def _shorten_runs(self) -> None:
        """The cost to go of a fixed goal law is known, so most runs skip its slow approach.

        The others keep in the loss any record that the approach passes through.
        """
        count = round(_CAPTURED_FRACTION * _POOL_SIZE)
        self._pool = self._pool[:count].replace_capture_cost(self.capture_cost) + self._pool[count:]

    def run_policy(
        self,
        policy: Policy,
        scenarios: PackedScenarios,
        pairs: tuple[Ints, Ints] | None = None,
        traced: bool = False,
    ) -> Rollouts:
        """Quantize `policy`, which may be a population, and run it as `BatchRolloutEngine` does."""
        return self.rollout_engine.run(self.create_population(policy), scenarios, pairs, traced)

    def create_population(self, policy: Policy) -> Population:
        """Quantize `policy`, which may have one leading axis, for the rollout engine."""
        return self.rollout_engine.create_population(quantize_policy(self.spec.formats, policy))

    def keeps_margin(self, gain: Floats) -> bool:
        """Return whether the goal's `gain` (nu, nx) has the untuned or an ample disk margin."""
        if self._margin.can_chatter(gain) and not self._may_chatter:
            return False
        return self._margin.compute_disk_margin(gain) >= self._required_margin

    def draw_nominal_scenarios(
        self, count: int, full_length_fraction: float = 1.0
    ) -> PackedScenarios:
        """Return `count` scenarios from the validation distribution."""
        scenarios = self._mix_segments(draw_scenarios(self.plant, self.rng, count), 0.0)
        return self._pack_scenarios(scenarios, full_length_fraction, np.ones(count))

    def draw_mixed_scenarios(self, count: int) -> PackedScenarios:
        """Return `count` scenarios that include pushes, wider starts, and mass and delay errors.

        Most terminate early once settled.
        """
        plant, rng, task = self.plant, self.rng, self.task
        push_count = rng.binomial(count, _PUSH_FRACTION)
        scenarios = draw_scenarios(plant, rng, count - push_count)

        # Failures concentrate at the bounds of the start range, so some runs start just outside it.
        centre = task.initial_state_bounds.mean(axis=0)
        start_bounds = task.goal + 0.9 * (task.state_limits - task.goal)
        wide_starts = np.clip(centre + 1.15 * (scenarios.initial_states - centre), *start_bounds)
        is_widened = rng.random((len(scenarios), 1)) < _WIDENED_FRACTION
        is_widened &= task.is_in_start_range(scenarios.initial_states)[:, None]
        scenarios = replace(
            scenarios, initial_states=np.where(is_widened, wide_starts, scenarios.initial_states)
        )
        scenarios = self._mix_segments(scenarios, _EXTREME_MOVE_FRACTION)
        scenarios += draw_push_scenarios(plant, rng, push_count)

        mass_error_scales = rng.uniform(0.5, 1.2, (count, 1)) * (
            rng.random((count, 1)) < _MISMATCH_FRACTION
        )
        declared_parameters = scenarios.parameters
        scenarios = apply_mass_error(plant, scenarios, rng, 0.1 * mass_error_scales)

        # Under a load, a mass error shifts the equilibrium of any static feedback.
        shifts = np.abs(
            (scenarios.parameters - declared_parameters) @ self._static_errors / task.tolerances
        )
        tolerance_factors = 1 + 2 * np.linalg.norm(shifts, axis=1)
        delay_factors = np.where(
            rng.random(count) < _MISMATCH_FRACTION, rng.uniform(*DELAY_FACTORS, count), 1
        )
        scenarios = replace(scenarios, delays=delay_factors * scenarios.delays)

        # A mismatched plant must succeed too, but its cost gets a low weight, so that it hardly
        # biases the table away from the nominal optimum.
        has_mass_error = (mass_error_scales[:, 0] > 0) & bool(plant.layout.bodies)
        is_mismatched = has_mass_error | ((delay_factors != 1) & (scenarios.delays > 0))
        packed = self._pack_scenarios(
            scenarios,
            _FULL_LENGTH_FRACTION,
            np.where(is_mismatched, _MISMATCH_COST_WEIGHT, 1),
            tolerance_factors,
        )
        return packed[rng.permutation(count)]

    def draw_training_scenarios(self, count: int, hard_fraction: float) -> PackedScenarios:
        """Return `count` mixed scenarios, up to `hard_fraction` of them from earlier failures."""
        hard_count = min(round(hard_fraction * count), 4 * len(self.hard_scenarios))
        pooled = self._pool[self.rng.integers(_POOL_SIZE, size=count - hard_count)]
        scenarios = (
            pooled
            + self.hard_scenarios[self.rng.integers(len(self.hard_scenarios) or 1, size=hard_count)]
        )
        return scenarios[self.rng.permutation(count)]

    def add_hard_scenarios(self, failures: PackedScenarios) -> None:
        """Add `failures` to the buffer of hard scenarios, evicting the oldest."""
        self.hard_scenarios = (failures + self.hard_scenarios)[:_MAX_HARD_SCENARIO_COUNT]

    def compute_loss(self, rollouts: Rollouts) -> Floats:
        """Return the loss (runs,) in units of `typical_cost`. An earlier failure costs more."""
        # Extrapolate a failed run's cost to the deadline, or failing early would lower the loss.
        extrapolation = np.maximum(self.task.deadline / rollouts.steps, 1)
        duration_factors = np.where(rollouts.failed, extrapolation, 1)
        losses = (duration_factors * rollouts.costs + rollouts.penalties) / self.typical_cost
        losses = np.nan_to_num(losses, nan=100, posinf=100)
        excess = np.maximum(losses / _LINEAR_LOSS_LIMIT, 1)
        losses = np.minimum(losses, _LINEAR_LOSS_LIMIT) + _LINEAR_LOSS_LIMIT * np.log(excess)
        remaining_fractions = np.maximum(1 - rollouts.steps / self.task.deadline, 0)

        # Only a full-length run can fail after settling, so it stands for those that stopped there.
        has_settled = rollouts.max_settled_steps >= self._early_stop_steps
        weights = np.where(has_settled, 1 / _FULL_LENGTH_FRACTION, 1 + 2 * remaining_fractions)
        return np.asarray(losses + rollouts.failed * _FAILURE_PENALTY * weights)

    def compute_mean_loss(self, policy: Policy, scenarios: PackedScenarios) -> float:
        """Run `policy` on `scenarios`, and return the mean of `compute_loss`."""
        return float(self.compute_loss(self.run_policy(policy, scenarios)).mean())

    def measure_failure_rate(self, policy: Policy) -> float:
        """Return the fraction of new nominal scenarios in which `policy` does not settle."""
        scenarios = self.draw_nominal_scenarios(_FAILURE_RUN_COUNT, 0.0)
        return float(self.run_policy(policy, scenarios).failed.mean())

    def compare_policies(self, policies: Sequence[Policy], run_count: int) -> Floats:
        """Return the mean loss of each policy on `run_count` common scenarios."""
        scenarios = self.draw_training_scenarios(run_count, 0.0)
        losses = [self.compute_mean_loss(policy, scenarios) for policy in policies]
        _logger.debug("Compared policies with losses %s", np.round(losses, 4))
        return np.array(losses)

    def select_best_policy(self, policies: Sequence[Policy], run_count: int) -> Policy:
        """Return the policy with the lowest loss in `compare_policies`."""
        return policies[int(self.compare_policies(policies, run_count).argmin())]

    def map_forks[Item, Result](
        self, task: Callable[[TrainingEnvironment, Item], Result], items: Collection[Item]
    ) -> list[Result]:
        """Run `task` on each item concurrently, in a copy with its own random stream.

        The copies' hard scenarios are then merged, so no result depends on the order of execution.
        """
        forks = [copy(self) for _ in items]
        for fork, rng in zip(forks, self.rng.spawn(len(forks)), strict=True):
            fork.rng = rng
        jobs = zip(forks, items, strict=True)
        results = list(self._context.map_concurrently(lambda job: task(*job), jobs))
        for fork in forks:
            self.add_hard_scenarios(fork.hard_scenarios[: _MAX_HARD_SCENARIO_COUNT // len(forks)])
        return results

    def _mix_segments(self, scenarios: Scenarios, extreme_fraction: float) -> Scenarios:
        """Return as many runs, half from their start and half moves. Some are interrupted."""
        if not self.task.setpoints:
            return scenarios
        count = len(scenarios)
        moves = draw_move_scenarios(self.plant, self.rng, count // 2, extreme_fraction)
        starts = scenarios[count // 2 :].select_segments(slice(1))
        scenarios = interrupt_moves(self.plant, starts + moves, self.rng)
        scenarios.cut_steps[self.rng.random(count) >= _INTERRUPTED_FRACTION] = 0
        return scenarios[self.rng.permutation(count)]

    def _pack_scenarios(
        self,
        scenarios: Scenarios,
        full_length_fraction: float,
        cost_weights: Floats,
        tolerance_factors: Floats | float = 1.0,
    ) -> PackedScenarios:
        settling_steps = np.where(
            self.rng.random(len(scenarios)) < full_length_fraction, np.inf, self._early_stop_steps
        )
        return PackedScenarios.from_scenarios(
            self.spec, scenarios, settling_steps, cost_weights, tolerance_factors
        )


def _compute_static_errors(plant: Plant, gain: Floats) -> Floats:
    """Return the steady-state error (parameters, nx) under `gain`, per unit parameter change."""
    task, step = plant.task, 0.01
    a, b = plant.smooth_dynamics.linearize(task.goal, task.equilibrium_input)
    factors = 1 + step * np.eye(plant.layout.parameter_count)
    drifts = (
        np.asarray(plant.smooth_dynamics.step(task.goal, task.equilibrium_input, factors)).T
        - task.goal
    )
    errors, is_active = np.zeros(drifts.shape), task.active_state_mask
    closed_loop = (a + b @ gain)[np.ix_(is_active, is_active)]
    errors[:, is_active] = solve_steady_state(closed_loop, drifts[:, is_active].T).T / step
    return errors
