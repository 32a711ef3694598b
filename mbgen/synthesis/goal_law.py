"""Choose the law at the goal.

The problem's LQR is optimal for the ideal plant. On the real one, dry friction or a mass error can
cause a steady-state error beyond the tolerance, and delay or noise can cause oscillation. The law
is then selected from LQR designs with other weights, each run through the C on the rig's compiled
model.
"""

from contextlib import suppress
from dataclasses import replace
from itertools import product

import numpy as np

from mbgen.arrays import Floats
from mbgen.codegen import ControllerSpec
from mbgen.errors import InputError
from mbgen.execution.context import ExecutionContext, create_rng
from mbgen.fixed_point import quantize_policy
from mbgen.memory import sample_regulator_motion, simulate_regulator
from mbgen.model.riccati import solve_steady_state
from mbgen.policy import Memory, NearestPartition, Policy
from mbgen.simulation import Scenarios, create_nominal_scenarios, draw_scenarios, start_at_goal
from mbgen.solve import solve_lqr
from mbgen.synthesis.controller_spec import create_controller_spec
from mbgen.synthesis.goal_margin import AMPLE_DISK_MARGIN, GoalMargin
from mbgen.synthesis.robust_gain import design_robust_gains
from mbgen.synthesis.rollout import BatchRolloutEngine, Rollouts
from mbgen.synthesis.rollout_stages import PackedScenarios
from mbgen.task import Plant

_START_COUNT, _RUN_COUNT = 200, 1000
_WEIGHT_FACTORS = 3.0 ** np.arange(-6, 10)
_SECONDARY_EXPONENTS = (1.0, 0.5, 0.0)  # on the weight factor of the non-primary states
_DISK_MARGINS = (AMPLE_DISK_MARGIN, 0.6, 0.45, 0.3, 0.2)
_MIN_NOMINAL_MARGIN = 0.45  # 4 dB and 25 degrees
_TOLERANCE_FACTORS = (0.7, 1.0)  # a law that needs less of the tolerance is preferred
_SHORTLIST_RUN_COUNT = 100


def prepare_goal_law(
    plant: Plant, memory: Memory, context: ExecutionContext
) -> tuple[Memory, Memory]:
    """Return `choose_goal_law`, and `sample_regulator_motion` under the law that it chose."""
    motion = sample_regulator_motion(plant, memory)
    chosen = choose_goal_law(plant, memory, context, motion)
    is_unchanged = np.array_equal(chosen.gains[0], memory.gains[0])
    return chosen, motion if is_unchanged else sample_regulator_motion(plant, chosen)


def choose_goal_law(
    plant: Plant, memory: Memory, context: ExecutionContext, motion: Memory | None = None
) -> Memory:
    """Return `memory`, with another gain in record 0 if its own does not hold the goal.

    `motion` is `sample_regulator_motion` for `memory`, if the caller has it.
    """
    scenarios = _draw_local_scenarios(plant, memory)
    if not len(scenarios):
        return memory
    motion = sample_regulator_motion(plant, memory) if motion is None else motion
    spec, _ = create_controller_spec(plant, memory, motion)
    evaluator = _Evaluator(spec, memory, scenarios, context)
    lqr_gain, margin = memory.gains[0], evaluator.margin
    is_fragile = margin.compute_disk_margin(lqr_gain) < _DISK_MARGINS[-1] or margin.can_chatter(
        lqr_gain
    )
    lqr_passes = evaluator.meets_success_rate(evaluator.run_gain(lqr_gain))
    if lqr_passes and not is_fragile:
        return memory
    if lqr_passes and plant.has_ideal_rig:
        return memory.replace_goal_gain(evaluator.improve_margin(lqr_gain))

    # The candidates share one spec, whose ranges cover the stiffest of them.
    candidates = _design_candidates(plant, lqr_gain)
    gains = [
        lqr_gain,
        *(gain for gain in candidates if margin.compute_disk_margin(gain) >= _DISK_MARGINS[-1]),
    ]
    stiffest = memory.replace_goal_gain(
        max(gains, key=lambda gain: _measure_stiffness(plant, gain))
    )
    motion = Memory.join([motion, sample_regulator_motion(plant, stiffest)])
    with suppress(InputError):  # such ranges may not fit the estimator or the counters
        evaluator = _Evaluator(
            create_controller_spec(plant, stiffest, motion)[0], memory, scenarios, context
        )
    gain = evaluator.select_gain(gains, lqr_passes)
    return memory.replace_goal_gain(evaluator.improve_margin(gain))


def _measure_stiffness(plant: Plant, gain: Floats) -> float:
    tolerances = np.where(plant.task.active_state_mask, plant.task.tolerances, 0)
    return float(np.sqrt(plant.task.input_weights) @ np.abs(gain) @ tolerances)


def _draw_local_scenarios(plant: Plant, memory: Memory) -> Scenarios:
    """Return scenarios with rig effects, from starts that the LQR regulates on the ideal plant."""
    task, rng = plant.task, create_rng(plant.seed, "goal law")
    ideal = replace(plant.create_idealized_plant(), dynamics=plant.smooth_dynamics)
    errors = task.compute_state_error(task.draw_initial_states(rng, _START_COUNT))
    runs = simulate_regulator(
        ideal, memory[:1], create_nominal_scenarios(ideal, task.goal + errors)
    )
    if not (runs.is_regulated if len(memory) > 1 else runs.is_bounded).all():
        errors *= np.geomspace(0.01, 1, _START_COUNT)[:, None]
        runs = simulate_regulator(
            ideal, memory[:1], create_nominal_scenarios(ideal, task.goal + errors)
        )
        errors = 0.5 * errors[runs.is_regulated]  # well inside its region of attraction
    scenarios = draw_scenarios(plant, rng, _RUN_COUNT if len(errors) else 0)
    local = start_at_goal(plant, scenarios, np.resize(errors, scenarios.initial_states.shape))
    if task.setpoints:  # the same law must hold every setpoint, so half of the runs start at one
        local.setpoints[::2] = scenarios.setpoints[::2]
        local.initial_states[::2] = task.compute_reference(scenarios.setpoints[::2, 0]).state
    return local


def _design_candidates(plant: Plant, lqr_gain: Floats) -> list[Floats]:
    task = plant.task
    a, b = plant.smooth_dynamics.linearize(task.goal, task.equilibrium_input)

    # The primary states are the positions, and any other that a constant load displaces.
    closed_loop = (a + b @ lqr_gain)[np.ix_(task.active_state_mask, task.active_state_mask)]
    static_gain = solve_steady_state(closed_loop, b[task.active_state_mask])
    displacements = np.abs(static_gain) / task.tolerances[task.active_state_mask, None]
    is_primary = (np.arange(task.nx) < len(plant.layout.joints)) | ~task.active_state_mask
    is_primary[task.active_state_mask] |= (displacements > 0.3 * displacements.max(axis=0)).any(
        axis=1
    )
    exponents = (1.0,) if is_primary.all() else _SECONDARY_EXPONENTS
    gains = []
    for factor in _WEIGHT_FACTORS:
        for exponent in exponents if factor != 1 else ():
            weights = task.state_weights * np.where(is_primary, factor, factor**exponent)
            try:
                gains.append(solve_lqr(plant, a, b, weights).gain)
            except InputError:  # these weights are ill-conditioned
                continue

    # Without an observer, compensate for the delay with the closed loop's state prediction.
    if plant.actuation.delay and not plant.has_loop:
        periods = int(np.ceil(plant.actuation.delay))
        gains += [
            gain @ np.linalg.matrix_power(a + b @ gain, periods) * task.active_state_mask
            for gain in gains
        ]
    return gains


class _Evaluator:
    """Runs a gain as a table of one record, always on the same scenarios."""

    def __init__(
        self, spec: ControllerSpec, memory: Memory, scenarios: Scenarios, context: ExecutionContext
    ) -> None:
        self._spec, self._record, self._scenarios = spec, memory[:1], scenarios
        self._engine = BatchRolloutEngine(spec, memory.hessians[0], context)
        self.margin = GoalMargin(spec)

    def run_gain(
        self, gain: Floats, tolerance_factor: float = 1.0, run_count: int = _RUN_COUNT
    ) -> Rollouts:
        spec, ones = self._spec, np.ones(run_count)
        partition = NearestPartition(np.ones(gain.shape[1]))
        policy = Policy(spec.plant.task, self._record.replace_goal_gain(gain), partition)
        table = quantize_policy(spec.formats, policy)
        scenarios = self._scenarios[:run_count]
        return self._engine.run_table(
            table,
            PackedScenarios.from_scenarios(spec, scenarios, np.inf * ones, ones, tolerance_factor),
        )

    def meets_success_rate(self, rollouts: Rollouts) -> bool:
        return bool(rollouts.failed.mean() <= (1 - self._spec.plant.task.success_rate) / 2)

    def improve_margin(self, gain: Floats) -> Floats:
        """Return `gain` or, if it is fragile, a more robust one that passes.

        A gain that passes is not traded for one with a thin margin on the model itself.
        """
        margin = self.margin.compute_disk_margin(gain)
        if margin >= _DISK_MARGINS[-1]:
            return gain
        min_nominal_margin = 0.0
        if self.meets_success_rate(self.run_gain(gain)):
            min_nominal_margin = min(self.margin.compute_nominal_margin(gain), _MIN_NOMINAL_MARGIN)
        for robust_gain in design_robust_gains(self._spec, gain, self._record.hessians[0])[::-1]:
            if (
                self.margin.compute_disk_margin(robust_gain) > margin
                and self.margin.compute_nominal_margin(robust_gain) >= min_nominal_margin
                and self.meets_success_rate(self.run_gain(robust_gain))
            ):
                return robust_gain
        return gain

    def select_gain(self, gains: list[Floats], lqr_passes: bool) -> Floats:
        """Return the lowest-cost passing gain of the highest disk margin tier that has one.

        `gains[0]` is the problem's LQR gain, and `lqr_passes` its result.
        """
        margins = np.array([self.margin.compute_disk_margin(gain) for gain in gains])
        can_chatter = np.array([self.margin.can_chatter(gain) for gain in gains])
        samples = [self.run_gain(gain, run_count=_SHORTLIST_RUN_COUNT) for gain in gains]
        costs = [(rollouts.costs + rollouts.penalties).mean() for rollouts in samples]
        order = np.argsort(costs, kind="stable").tolist()
        shortlist = [index for index in order if self.meets_success_rate(samples[index])]
        for may_chatter, required in product((False, True), _DISK_MARGINS):
            is_eligible = (margins >= required) & (can_chatter == may_chatter)
            eligible = [index for index in shortlist if is_eligible[index]]
            for factor, index in product(_TOLERANCE_FACTORS, eligible):
                if self.meets_success_rate(self.run_gain(gains[index], factor)):
                    return np.asarray(gains[index])
            shortlist = [index for index in shortlist if not is_eligible[index]]

        # No gain passes: take the lowest failure rate, and rely on the other records.
        best = min(order, key=lambda index: samples[index].failed.mean())
        return np.asarray(gains[0 if lqr_passes or samples[best].failed.all() else best])
