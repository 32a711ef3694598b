"""Remove a tree's spurious equilibria: states other than the goal that its input holds still.

A swing-up has one where the saturated input balances gravity. It is a saddle, so sampled runs do
not fail there, but the starts on its stable manifold never arrive. A continuous law cannot avoid
it. So a boundary of the partition is moved across it, where the input then jumps past the holding
value. A cycle between a state and its mirror image counts as an equilibrium too.
"""

import logging
from dataclasses import dataclass, replace

import numpy as np

from mbgen.arrays import Bools, Floats, Ints
from mbgen.fixed_point import INT16_MAX
from mbgen.model.dynamics import DiscreteDynamics
from mbgen.policy import Policy, TreePartition, compute_mirror_signs
from mbgen.simulation import create_nominal_scenarios
from mbgen.synthesis.distill import subdivide_policy
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.synthesis.parameterization import PolicyParameterization
from mbgen.synthesis.rollout_stages import PackedScenarios
from mbgen.synthesis.schedule import CONVERGENCE, HARDENING_TUNING, SUBDIVIDED_TUNING
from mbgen.synthesis.state_samples import sample_visited_states
from mbgen.synthesis.tune import tune_policy
from mbgen.task import Task, wrap_angles

_logger = logging.getLogger(__name__)

# With one input the plant's equilibria form a curve, and with two states samples can cover it.
_MAX_STATE_COUNT = 2
_CURVE_SAMPLE_COUNT, _CYCLE_SAMPLE_COUNT = 2048, 128
_MAX_HALF_PERIOD = 3  # of a cycle, in control steps
_NEWTON_STEP_COUNT, _NEWTON_TOLERANCE = 4, 1e-6
_MIN_GAP = 0.01  # between the policy's input and the holding input, relative to the input's range
_CLUSTER_RADIUS = 0.03  # of the samples of one equilibrium, relative to the formats' range
_MAX_ATTEMPT_COUNT, _GROWTH_ATTEMPT = 6, 2

# Relative to the formats' ranges: how far a repair moves a plane past the state, and the input.
_CLEARANCES, _INPUT_JUMPS = (0.002, 0.03), (0.1, 3.0)
_VARIANT_COUNT, _INITIAL_SIGMA = 24, 0.3  # for each record that can take over the state
_SIGMAS, _PARENT_COUNT, _CHILD_COUNT = (0.2, 0.1, 0.05), 4, 10
_SCREENING_RUN_COUNT, _SELECTION_RUN_COUNT, _FINALIST_COUNT = 1024, 8192, 12
_STALL_RUN_COUNT, _SCREENING_STALL_COUNT, _SCREENING_MIXED_COUNT = 4096, 128, 256
_STALL_SPREAD, _SETTLING_STEPS = 0.02, 4  # the spread is relative to the formats' range
_HARD_SCENARIO_COUNT, _MAX_SCREENED_COUNT = 1024, 160
_MAX_COST_RATIO = 1.01


def remove_equilibria(
    environment: TrainingEnvironment, policy: Policy, may_grow: bool = False
) -> Policy:
    """Return `policy` without the spurious equilibria and cycles whose removal costs little.

    With `may_grow`, the tree's leaves are split once if that is what a cheap removal needs.
    It applies to a tree on an ideal rig, with one input and at most two states.
    """
    task = policy.task
    is_small = task.nu == 1 and task.nx <= _MAX_STATE_COUNT and task.active_state_mask.all()
    is_tree = isinstance(policy.partition, TreePartition)
    if not (is_small and is_tree and environment.plant.has_ideal_rig):
        return policy
    curve = _EquilibriumCurve(environment, policy)
    if not len(curve.errors):
        return policy
    gaps, stalls = curve.compute_gaps(policy)[0], curve.draw_nearby_scenarios(_STALL_RUN_COUNT)
    has_stalled = environment.run_policy(policy, stalls).failed
    if not (has_stalled.any() or (gaps < _MIN_GAP).any()):
        return policy
    starts = task.draw_initial_states(environment.rng, _SELECTION_RUN_COUNT)
    scenarios = _pack_starts(environment, starts, _SETTLING_STEPS) + stalls
    scenarios += environment.draw_training_scenarios(_SELECTION_RUN_COUNT, 0.0)

    def evaluate(version: Policy) -> tuple[int, float]:
        """Return the number of failures, and the mean cost on the nominal plant."""
        rollouts = environment.run_policy(version, scenarios)
        score = int(rollouts.failed.sum()), float(rollouts.costs[: len(starts)].mean())
        _logger.info("Removing equilibria: %d failures, cost %.5g", *score)
        return score

    # A difference of one run is within the sampling noise.
    failure_count, cost = evaluate(policy)
    max_failure_count, max_cost = failure_count + 1, _MAX_COST_RATIO * cost

    # Training on nearby starts removes most cycles, and draws a boundary towards each saddle.
    hard_scenarios = stalls[np.flatnonzero(has_stalled)]
    if (is_held := gaps < _MIN_GAP).any():
        hard_scenarios += curve.draw_nearby_scenarios(_HARD_SCENARIO_COUNT, is_held)
    environment.add_hard_scenarios(hard_scenarios)
    best, best_rank = policy, (int(is_held.sum()), failure_count)
    current, needs_tuning = policy, True
    for attempt in range(_MAX_ATTEMPT_COUNT):
        if may_grow and needs_tuning and attempt >= _GROWTH_ATTEMPT:
            may_grow, current = False, subdivide_policy(environment, current) or current
            current = tune_policy(environment, current, SUBDIVIDED_TUNING)
            current = tune_policy(environment, current, CONVERGENCE.tuning)
        if needs_tuning:
            current = tune_policy(environment, current, HARDENING_TUNING)
        gaps, candidates = curve.compute_gaps(current)[0], [current]
        if (gaps < _MIN_GAP).any():
            candidates = _Repair(environment, current, curve, gaps).list_finalists()

        # Later finalists cost more. After tuning the other rows, the next repair costs less.
        needs_tuning = True
        for current in candidates:
            failure_count, cost = evaluate(current)
            if cost > max_cost or failure_count <= max_failure_count:
                needs_tuning = cost > max_cost
                break
        if not needs_tuning:
            rank = int((curve.compute_gaps(current) < _MIN_GAP).sum()), failure_count
            if rank < best_rank:
                best, best_rank = current, rank
            if not rank[0]:
                break
    return best


def _pack_starts(
    environment: TrainingEnvironment, starts: Floats, settling_steps: int
) -> PackedScenarios:
    scenarios, ones = create_nominal_scenarios(environment.plant, starts), np.ones(len(starts))
    return PackedScenarios.from_scenarios(environment.spec, scenarios, settling_steps * ones, ones)


class _EquilibriumCurve:
    """Samples of the states away from the goal that some input holds still, or mirrors."""

    def __init__(self, environment: TrainingEnvironment, policy: Policy) -> None:
        self._environment, task = environment, environment.task
        formats = environment.spec.formats
        self.scales = INT16_MAX * np.r_[formats.state_scale, formats.input_scale]
        self._limits = formats.input_limits[:, 0] * formats.input_scale - task.equilibrium_input
        points = _sample_equilibria(environment, self.scales)
        equilibrium_count = len(points)
        if (index := policy.symmetry_index) is not None and task.wrap[index] and task.nx == 2:
            points = np.r_[points, _sample_cycles(environment, self.scales, index)]
        errors, offsets = task.compute_state_error(points[:, :-1] + task.goal), points[:, -1]
        min_gap = _MIN_GAP * self.scales[-1]
        visited = sample_visited_states(environment, policy).errors
        slack = _CLUSTER_RADIUS * self.scales[:-1]
        is_visited = (errors >= visited.min(axis=0) - slack) & (
            errors <= visited.max(axis=0) + slack
        )
        clipped_offsets = np.clip(offsets, *self._limits)
        is_used = is_visited.all(axis=1) & (
            (np.abs(clipped_offsets - offsets) < min_gap)
            & (np.abs(errors @ policy.memory.gains[0, 0] - offsets) > 2 * min_gap)
            & (compute_mirror_signs(errors, policy.symmetry_index)[:, 0] > 0)
            & task.is_within_limits(errors + task.goal)
            & ~task.is_at_goal(errors)
        )
        self.errors, self.offsets = errors[is_used], offsets[is_used]
        self.is_cycle = np.flatnonzero(is_used) >= equilibrium_count

        # These runs end after one step, so they show which record the integer table selects.
        self._probes = _pack_starts(environment, self.errors + task.goal, 0)

    def draw_nearby_scenarios(self, count: int, mask: Bools | None = None) -> PackedScenarios:
        """Return `count` scenarios in the start range, near all samples or those of `mask`."""
        environment, task = self._environment, self._environment.task
        errors = environment.rng.choice(self.errors if mask is None else self.errors[mask], count)
        errors += _STALL_SPREAD * self.scales[:-1] * environment.rng.standard_normal(errors.shape)
        centre = task.initial_state_bounds.mean(axis=0)
        starts = centre + wrap_angles(task.goal + errors - centre, task.wrap)
        return _pack_starts(environment, starts.clip(*task.initial_state_bounds), _SETTLING_STEPS)

    def compute_gaps(self, policies: Policy) -> Floats:
        """Return (policies, samples) how far each input is from the holding one, over its range."""
        offsets = _evaluate_laws(policies, self.errors)
        policy_count, sample_count = offsets.shape[:2]
        if not sample_count:
            return np.zeros((policy_count, 0))
        pairs = np.divmod(np.arange(policy_count * sample_count), sample_count)
        records = self._environment.run_policy(policies, self._probes, pairs).visits.argmax(axis=1)
        inputs = np.clip(offsets[*pairs, records], *self._limits).reshape(policy_count, -1)
        return np.asarray(np.abs(inputs - self.offsets) / self.scales[-1])


def _sample_equilibria(environment: TrainingEnvironment, scales: Floats) -> Floats:
    """Return the errors and input offsets (samples, nx + 1) of equilibria."""
    task, dynamics = environment.task, environment.plant.smooth_dynamics
    a, b = dynamics.linearize(task.goal, task.equilibrium_input)

    # The state that varies most along the curve at the goal is its parameter.
    tangent = np.linalg.svd(np.c_[a - np.eye(task.nx), b] * scales / scales[:-1, None])[2][-1]
    axis = int(np.abs(tangent[:-1]).argmax())
    return _solve_curve(task, dynamics, scales, np.zeros(task.nx), 1, axis, _CURVE_SAMPLE_COUNT)


def _sample_cycles(environment: TrainingEnvironment, scales: Floats, angle_index: int) -> Floats:
    """Return the same for states half a turn from the goal that a constant input soon mirrors."""
    task, dynamics = environment.task, environment.plant.smooth_dynamics
    centre, parts = np.pi * np.eye(task.nx)[angle_index], []
    for step_count in range(1, _MAX_HALF_PERIOD + 1):
        steps = replace(dynamics, substeps=step_count * dynamics.substeps)
        points = _solve_curve(task, steps, scales, centre, -1, task.nx, _CYCLE_SAMPLE_COUNT)

        # The input stays constant if the run stays in this half. A single step needs no more than
        # its start there, but only the rounding of an unsaturated input can keep it in place.
        is_inward = points[:, 1 - angle_index] < 0  # the other state is the speed
        is_unsaturated = np.abs(points[:, -1]) < (1 - 2 * _MIN_GAP) * scales[-1]
        points[:, angle_index] = scales[angle_index]  # the last count before the angle wraps
        parts.append(points[is_inward | (is_unsaturated & (step_count == 1))])
    return np.concatenate(parts)


def _solve_curve(
    task: Task,
    dynamics: DiscreteDynamics,
    scales: Floats,
    centre: Floats,
    sign: int,
    axis: int,
    sample_count: int,
) -> Floats:
    """Return points whose next error is centre + sign * (error - centre), by Newton's method.

    They are spread evenly along `axis` of the (error, input offset), which has the range `scales`.
    """
    origin, is_free = (
        np.r_[task.goal + centre, task.equilibrium_input],
        np.arange(task.nx + 1) != axis,
    )
    points = np.linspace(-1, 1, sample_count)[:, None] * ~is_free * scales
    for _ in range(_NEWTON_STEP_COUNT):
        states, inputs = np.split(origin + points, [task.nx], axis=1)
        a, b = dynamics.linearize(states, inputs)
        jacobians = np.nan_to_num(np.concatenate([a - sign * np.eye(task.nx), b], axis=-1))
        residuals = dynamics.predict(states, inputs) - origin[:-1] - sign * points[:, :-1]
        points[:, is_free] -= np.matvec(np.linalg.pinv(jacobians[..., is_free]), residuals)
    is_solved = (np.abs(residuals) < _NEWTON_TOLERANCE * scales[:-1]).all(axis=1)
    return np.asarray(points[is_solved] + np.r_[centre, 0])


def _evaluate_laws(policies: Policy, errors: Floats) -> Floats:
    """Return the offset (policies, samples, records) of every law at `errors` (samples, nx)."""
    records = policies.memory
    gains = records.gains[..., 0, :].reshape(-1, *records.errors.shape)
    biases = records.offsets[..., 0] - (gains * records.errors).sum(axis=-1)
    return np.asarray(errors @ gains.swapaxes(1, 2) + biases[:, None])


@dataclass(frozen=True)
class _Variants:
    """Policies in which one record takes over an equilibrium."""

    points: Floats
    """(variants, rows, nx + 1) Of a `PolicyParameterization`."""
    signs: Floats
    """(variants, rows) The sign that each row's value must have there, or zero if it is fixed."""

    def __getitem__(self, rows: Ints) -> _Variants:
        return _Variants(self.points[rows], self.signs[rows])


class _Repair:
    """An evolutionary search for the cheapest removal of one equilibrium."""

    def __init__(
        self,
        environment: TrainingEnvironment,
        policy: Policy,
        curve: _EquilibriumCurve,
        gaps: Floats,
    ) -> None:
        self._environment, self._curve, self._record_count = environment, curve, len(policy)

        # A saddle comes before a cycle, since far more starts pass near it.
        index = int(np.argmin(np.where(gaps < _MIN_GAP, gaps + curve.is_cycle, np.inf)))
        self.error, self._offset = curve.errors[index], curve.offsets[index]
        self._parameterization = PolicyParameterization(environment, policy)

        # Samples near the other equilibria are left to later repairs.
        positions = curve.errors / curve.scales[:-1]
        is_near = np.abs(positions[:, None] - positions[gaps < _MIN_GAP]).max(-1) < _CLUSTER_RADIUS
        self._is_exempt = is_near[:, ~is_near[index]].any(axis=1)

        # Each row's value at the equilibrium is affine in that row's coordinates.
        shape = self._parameterization.perturbation_scales.shape
        units = np.broadcast_to(np.eye(shape[1] + 1, shape[1], -1)[:, None], (shape[1] + 1, *shape))
        values, magnitudes = self._evaluate_rows(_INITIAL_SIGMA * units)
        self._slopes = (values[1:] - values[0]).T / _INITIAL_SIGMA
        self._values, self._magnitudes = values[0], magnitudes[0]

    def list_finalists(self) -> list[Policy]:
        """Return a few policies that do not have the equilibrium, the best first."""
        signs = np.repeat(self._list_signs(), _VARIANT_COUNT, axis=0)
        variants = _Variants(np.zeros((*signs.shape, self._slopes.shape[1])), signs)
        ranked = self._rank(self._mutate(variants, _INITIAL_SIGMA))
        for sigma in _SIGMAS:
            parents = ranked[np.arange(min(len(ranked.signs), _PARENT_COUNT))]
            children = self._mutate(
                parents[np.arange(len(parents.signs)).repeat(_CHILD_COUNT)], sigma
            )
            columns = zip(vars(parents).values(), vars(children).values(), strict=True)
            ranked = self._rank(_Variants(*map(np.concatenate, columns)))

        # Alone, a table may be rounded differently than in a population.
        policies = map(self._parameterization.create_policy, ranked.points[:_FINALIST_COUNT])
        return [policy for policy in policies if self._is_repaired(policy)[0]]

    def _evaluate_rows(self, points: Floats) -> tuple[Floats, Floats]:
        """Return each row's value (points, rows) at the equilibrium, and that value's scale."""
        policies = self._parameterization.create_policy(points)
        assert isinstance(policies.partition, TreePartition)
        splits, scales = policies.partition.splits, self._curve.scales
        laws = _evaluate_laws(policies, self.error[None])[:, 0] - self._offset
        values = np.c_[laws, splits @ np.r_[self.error, 1]]
        return values, np.c_[
            np.full(laws.shape, scales[-1]), np.abs(splits[..., :-1]) @ scales[:-1]
        ]

    def _list_signs(self) -> Floats:
        """Return `_Variants.signs` for each record but the goal's, and each jump's direction."""
        count, rows = self._record_count, []
        for record in range(1, count):
            signs, node = np.zeros(2 * count - 1), count - 1 + record
            while node:
                node, is_second = divmod(node - 1, 2)
                signs[count + node] = 1 if is_second else -1
            rows += [signs + direction * np.eye(len(signs))[record] for direction in (-1, 1)]
        return np.array(rows)

    def _mutate(self, variants: _Variants, sigma: float) -> _Variants:
        """Perturb the rows that have a sign, and then project them onto random margins."""
        rng, signs = self._environment.rng, variants.signs
        is_law = np.arange(signs.shape[1]) < self._record_count
        low, high = np.log(np.where(is_law[:, None], _INPUT_JUMPS, _CLEARANCES)).T
        margins = np.exp(rng.uniform(low, high, signs.shape)) * self._magnitudes

        # Only rows that need a change are perturbed, since the others are already tuned.
        is_moved = (signs != 0) & (signs * self._values < margins)
        noise = sigma * rng.standard_normal(variants.points.shape) * rng.random((*signs.shape, 1))
        points = variants.points + is_moved[..., None] * noise
        values = self._values + (points * self._slopes).sum(axis=-1)
        steps = signs * np.maximum(margins - signs * values, 0)
        squared_norms = np.maximum((self._slopes**2).sum(axis=-1), np.finfo(float).tiny)
        return _Variants(points + (steps / squared_norms)[..., None] * self._slopes, signs)

    def _is_repaired(self, policies: Policy) -> Bools:
        gaps = self._curve.compute_gaps(policies)
        return np.asarray(((gaps >= _MIN_GAP) | self._is_exempt).all(axis=1))

    def _rank(self, variants: _Variants) -> _Variants:
        """Return those of `variants` that remove the equilibrium, from the lowest loss up."""
        environment = self._environment

        # The unchanged policy comes first, since a population is rounded like its first table.
        origin = np.zeros((1, *self._slopes.shape))
        policies = self._parameterization.create_policy(np.r_[origin, variants.points])
        if not len(rows := np.flatnonzero(self._is_repaired(policies)[1:])):
            return variants[rows]
        rows = environment.rng.permutation(rows)[:_MAX_SCREENED_COUNT]
        starts = environment.task.draw_initial_states(environment.rng, _SCREENING_RUN_COUNT)
        scenarios = _pack_starts(environment, starts, _SETTLING_STEPS)
        scenarios += environment.draw_training_scenarios(_SCREENING_MIXED_COUNT, 0.0)
        scenarios += self._curve.draw_nearby_scenarios(_SCREENING_STALL_COUNT)
        tables, runs = np.divmod(np.arange(len(rows) * len(scenarios)), len(scenarios))
        rollouts = environment.run_policy(policies, scenarios, (1 + rows[tables], runs))
        losses = environment.compute_loss(rollouts).reshape(len(rows), -1).mean(axis=1)
        return variants[rows[losses.argsort()]]
