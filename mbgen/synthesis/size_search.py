"""Search over partitions and decreasing table sizes, and select one table."""

import logging
import math
from dataclasses import replace

import numpy as np

from mbgen.codegen import ControllerSpec
from mbgen.execution.context import ExecutionContext
from mbgen.memory import create_goal_record
from mbgen.policy import DistilledPartition, Memory, Policy
from mbgen.solve import design_lqr
from mbgen.synthesis import schedule
from mbgen.synthesis.candidates import (
    HOPELESS_FAILURE_RATE,
    CandidateEvaluator,
    EvaluatedCandidate,
    fits_budget,
    select_candidate,
)
from mbgen.synthesis.draft import create_draft_environment
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.synthesis.equilibria import remove_equilibria
from mbgen.synthesis.growth import Regime, StudentGrower
from mbgen.synthesis.harden import converge_policy, harden_policy
from mbgen.synthesis.layouts import convert_layouts, list_distilled_types
from mbgen.synthesis.optimality import is_regulator_near_optimal
from mbgen.synthesis.prune import prune_records
from mbgen.synthesis.schedule import ConvergenceOptions
from mbgen.synthesis.students import (
    SELECTION_RUN_COUNT,
    SHRINK_FACTOR,
    StudentTrainer,
    train_teacher,
)
from mbgen.synthesis.tune import tune_policy

_logger = logging.getLogger(__name__)

_INITIAL_RECORD_COUNT, _MAX_RECORD_COUNT = 32, 128
_MAX_COST_RATIO = 1.015  # a higher ratio to the best cost ends the size search
# The search also ends at a failure rate above the allowed one times this factor, plus this offset.
_FAILURE_RATE_FACTOR, _FAILURE_RATE_OFFSET = 20, 0.01
_MAX_ROUNDING_COST_RATIO = 1.003  # above it, a table is tuned again in its new layout
_PROMISING_LOSS_RATIO = 1.015
_HOPELESS_TEACHER_FAILURE_RATE = 0.98  # a tree can learn from a teacher that seldom succeeds
_PROGRESS_DECAY = 0.8


def search_sizes(
    spec: ControllerSpec, full_policy: Policy, is_solved: bool, context: ExecutionContext
) -> tuple[EvaluatedCandidate, list[EvaluatedCandidate]]:
    """Return the selected candidate, and every evaluated candidate.

    `is_solved` says that the records of `full_policy` come from the solver, not from a regulator.
    """
    search = _SizeSearch(spec, full_policy.memory, context)
    failure_rate = search.evaluate_regulators(full_policy)
    if search.is_regulator_best():
        gain = search.get_best().policy.memory.gains[0]
        needs_table = is_solved and not is_regulator_near_optimal(spec.plant, gain)
    else:
        needs_table = is_solved or (len(full_policy) > 1 and failure_rate < HOPELESS_FAILURE_RATE)
    if needs_table:
        search.search_tables(full_policy, is_solved)
    return search.finalize_selection(), search.candidates


class _SizeSearch:
    def __init__(self, spec: ControllerSpec, memory: Memory, context: ExecutionContext) -> None:
        self._environment = TrainingEnvironment(spec, memory, context)
        self._draft = self._environment
        self._evaluator = CandidateEvaluator(self._environment)
        self._context, self._completed_count = context, 0
        self._budget, self._method = spec.plant.budget, spec.plant.method
        self._has_budget = bool(self._budget.flash_bytes or self._budget.instructions)
        self._success_rate = spec.plant.task.success_rate
        self.candidates: list[EvaluatedCandidate] = []

    def evaluate_regulators(self, full_policy: Policy) -> float:
        """Add the problem's LQR and the goal's law, each alone. Return the lower failure rate."""
        records = [create_goal_record(design_lqr(self._environment.plant))]
        if not np.array_equal(records[0].gains[0], full_policy.memory.gains[0]):
            records.append(full_policy.memory[:1])
        for record in records:
            self._add_candidate(replace(full_policy, memory=record))
        return min(candidate.failure_rate for candidate in self.candidates)

    def get_best(self) -> EvaluatedCandidate:
        return self.candidates[self._select_index()]

    def is_regulator_best(self) -> bool:
        """Return whether a single record passes, and is as good as any larger table so far."""
        return len(self.get_best().policy) == 1 and self._passes(self.get_best())

    def search_tables(self, full_policy: Policy, is_solved: bool) -> None:
        """Add tables of each partition that `method.lookup` allows."""
        if is_solved:  # any other table exists only to counter the rig's effects
            memory = full_policy.memory
            self._draft = create_draft_environment(self._environment, memory, self._context)
        lookup = self._method.lookup
        student_types = [
            kind
            for kind in list_distilled_types()
            if lookup in ("auto", kind.name) and self._method.candidates == 1
        ]
        allows_nearest = lookup == "auto" or not student_types

        record_count = _INITIAL_RECORD_COUNT
        while True:
            may_halve = record_count == _INITIAL_RECORD_COUNT
            teacher = train_teacher(self._draft, full_policy, record_count, may_halve)
            self._advance_progress()
            failure_rate = 1.0
            if allows_nearest:
                failure_rate = self._add_candidate(teacher).failure_rate
                if self.is_regulator_best() or failure_rate > _HOPELESS_TEACHER_FAILURE_RATE:
                    return
            is_unreliable = bool(student_types) and self._search_students(teacher, student_types)

            # A distilled table is far faster than a scan, so scans are searched only if needed.
            is_outclassed = is_unreliable and failure_rate > self.get_best().failure_rate
            if allows_nearest and not (is_outclassed or self._is_student_sufficient()):
                self._search_nearest(teacher)
            record_count *= 2
            failure_rate = min(candidate.failure_rate for candidate in self.candidates)
            largest_count = max(len(candidate.policy) for candidate in self.candidates)
            is_exhausted = record_count > _MAX_RECORD_COUNT or largest_count >= _MAX_RECORD_COUNT
            if is_exhausted or not self._is_near_miss(failure_rate):
                return

    def finalize_selection(self) -> EvaluatedCandidate:
        # A table that exceeds the budget already has its other layouts.
        if self._fits(best := self.get_best()):
            for policy in convert_layouts(self._environment.spec.formats, best.policy, False):
                self._add_candidate(policy)
        index = self._select_index()
        candidate = self.candidates[index]
        if len(candidate.policy) > 1 and candidate.failure_rate < HOPELESS_FAILURE_RATE:
            policy = harden_policy(self._environment, candidate.policy)
            policy = remove_equilibria(self._environment, policy, may_grow=not self._has_budget)
            is_changed = policy is not candidate.policy
            hardened = self._evaluator.evaluate_candidate(policy) if is_changed else candidate

            # Other constants can compile to a few more bytes.
            if self._fits(hardened) or not self._fits(candidate):
                self.candidates[index] = hardened

            # Hardening trades cost for success rate, which can make a regulator the best again.
            if self.is_regulator_best():
                index = self._select_index()
        _logger.info("Selected %s", self.candidates[index])
        self._context.progress("Compress", 1.0)
        return self.candidates[index]

    def _search_students(self, teacher: Policy, kinds: list[type[DistilledPartition]]) -> bool:
        """Add a student with half the records of `teacher`, then larger or smaller ones.

        Return whether they had to be tuned for success.
        """
        size = max(1 << (len(teacher) - 1).bit_length(), 4) // 2
        trainer = StudentTrainer(self._draft, teacher, kinds)
        grower = StudentGrower(trainer, self._is_size_allowed)
        is_teacher_small = len(teacher) < _INITIAL_RECORD_COUNT
        policy, regime = grower.grow_student(trainer.train_student(size), is_teacher_small)
        if regime is Regime.UNRELIABLE:
            policy = converge_policy(self._environment, policy, regime.value)
        else:
            policy = self._adapt_to_rig(policy, regime.value)
        student = self._add_student(policy, regime.value)
        if self._is_near_miss(student.failure_rate) and regime is not Regime.UNRELIABLE:
            regime = Regime.UNRELIABLE
            student = self._add_converged_student(student.policy, regime.value)
        self._add_larger_students(grower, student, regime)
        if regime is Regime.DISTILLED or not self._fits(student):
            self._add_smaller_students(trainer, student, size, regime.value)
        return regime is Regime.UNRELIABLE

    def _add_smaller_students(
        self,
        trainer: StudentTrainer,
        student: EvaluatedCandidate,
        size: int,
        convergence: ConvergenceOptions,
    ) -> None:
        """Add students of half of `size`, a quarter and so on, while the last one is good."""
        while size > 2 and self._should_shrink(student) and not self.is_regulator_best():
            size //= 2
            policy = trainer.train_student(size)
            loss, larger_loss = self._draft.compare_policies(
                [policy, student.policy], SELECTION_RUN_COUNT
            )
            if loss < _PROMISING_LOSS_RATIO * larger_loss or not self._fits(student):
                policy = converge_policy(self._draft, policy, convergence)
                policy = self._adapt_to_rig(policy, convergence)
            student = self._add_student(policy, convergence)

    def _adapt_to_rig(self, policy: Policy, convergence: ConvergenceOptions) -> Policy:
        """Tune `policy`, which has converged in the draft. A second round would gain about 0.1%."""
        if self._draft is self._environment:
            return policy
        return converge_policy(self._environment, policy, replace(convergence, max_round_count=1))

    def _add_larger_students(
        self, grower: StudentGrower, student: EvaluatedCandidate, regime: Regime
    ) -> None:
        """Enlarge `student` while it misses the success rate, or approaches a cheaper scan."""
        while self._needs_growth(student):
            if (policy := grower.enlarge_student(student.policy, regime)) is None:
                return
            previous, student = student, self._add_converged_student(policy, regime.value)
            if self._passes(previous) and student.mean_cost >= previous.mean_cost:
                return

    def _needs_growth(self, student: EvaluatedCandidate) -> bool:
        return self._is_near_miss(student.failure_rate) or (
            self._passes(student) and self._fits(student) and not self._is_student_sufficient()
        )

    def _is_size_allowed(self, policy: Policy) -> bool:
        """Return whether `policy` is within the limit on records, and within the budget."""
        self._advance_progress()
        if len(policy) > _MAX_RECORD_COUNT:
            return False
        return not self._has_budget or self._fits(self._evaluator.evaluate_candidate(policy))

    def _add_converged_student(
        self, policy: Policy, convergence: ConvergenceOptions
    ) -> EvaluatedCandidate:
        policy = converge_policy(self._environment, policy, convergence)
        return self._add_student(policy, convergence)

    def _add_student(self, policy: Policy, convergence: ConvergenceOptions) -> EvaluatedCandidate:
        """Add `policy`, and its other layouts if it exceeds the budget. Return the best of them."""
        student = self._add_candidate(policy)
        if not self._needs_reduction(student) or student.failure_rate >= HOPELESS_FAILURE_RATE:
            return student
        environment, versions = self._environment, [student]
        exceeds_flash = student.footprint.flash_bytes > (self._budget.flash_bytes or math.inf)
        for converted in convert_layouts(environment.spec.formats, policy, exceeds_flash):
            versions.append(version := self._add_candidate(converted))
            is_degraded = version.mean_cost > _MAX_ROUNDING_COST_RATIO * student.mean_cost
            if self._fits(version) and (is_degraded or version.failure_rate > student.failure_rate):
                tuned = converge_policy(environment, converted, convergence)
                versions.append(self._add_candidate(tuned))
        best = versions[select_candidate(versions, self._budget, self._success_rate)]
        return best if self._fits(best) else student

    def _search_nearest(self, policy: Policy) -> None:
        """Tune `policy` in full, and then smaller subsets of its records while they are good."""
        while True:
            policy = tune_policy(self._environment, policy, schedule.NEAREST_TUNING)
            latest = self._add_candidate(policy)
            if len(policy) <= 2 or not self._should_shrink(latest) or self.is_regulator_best():
                return
            record_count = math.floor(SHRINK_FACTOR * len(policy))
            policy = prune_records(self._environment, policy, record_count)

    def _add_candidate(self, policy: Policy) -> EvaluatedCandidate:
        self.candidates.append(self._evaluator.evaluate_candidate(policy))
        _logger.info("Evaluated %s", self.candidates[-1])
        self._advance_progress()
        return self.candidates[-1]

    def _select_index(self) -> int:
        return select_candidate(
            self.candidates, self._budget, self._success_rate, baseline=self.candidates[0]
        )

    def _passes(self, candidate: EvaluatedCandidate) -> bool:
        return candidate.failure_rate <= 1 - self._success_rate

    def _is_near_miss(self, failure_rate: float) -> bool:
        return 1 - self._success_rate < failure_rate < HOPELESS_FAILURE_RATE

    def _fits(self, candidate: EvaluatedCandidate) -> bool:
        return fits_budget(candidate.footprint, self._budget)

    def _is_student_sufficient(self) -> bool:
        """Return whether the best table passes within the budget, and is not a scan."""
        best = self.get_best()
        is_scan = len(best.policy) > 1 and not isinstance(best.policy.partition, DistilledPartition)
        return self._passes(best) and self._fits(best) and not is_scan

    def _needs_reduction(self, latest: EvaluatedCandidate) -> bool:
        """Return whether `latest` exceeds the budget, and no table within it is as good."""
        return not self._fits(latest) and not any(
            self._fits(other) and self._passes(other) and other.mean_cost <= latest.mean_cost
            for other in self.candidates
        )

    def _should_shrink(self, latest: EvaluatedCandidate) -> bool:
        if (
            latest.failure_rate
            > _FAILURE_RATE_FACTOR * (1 - self._success_rate) + _FAILURE_RATE_OFFSET
        ):
            return False
        min_cost = min(
            candidate.mean_cost
            for candidate in self.candidates
            if candidate.failure_rate <= latest.failure_rate
        )
        return latest.mean_cost <= _MAX_COST_RATIO * min_cost or self._needs_reduction(latest)

    def _advance_progress(self) -> None:
        """The total step count is unknown, so progress approaches 1 geometrically."""
        self._completed_count += 1
        self._context.progress("Compress", 1 - _PROGRESS_DECAY**self._completed_count)
