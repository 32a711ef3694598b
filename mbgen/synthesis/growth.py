"""Double a student's records while it fails too often, or while that lowers its loss enough."""

from collections.abc import Callable
from enum import Enum
from operator import itemgetter

from mbgen.policy import Policy
from mbgen.synthesis import schedule
from mbgen.synthesis.candidates import HOPELESS_FAILURE_RATE
from mbgen.synthesis.distill import subdivide_policy
from mbgen.synthesis.harden import converge_policy
from mbgen.synthesis.students import SELECTION_RUN_COUNT, StudentTrainer

_RUN_COUNT, _MAX_RESTART_COUNT = 8000, 2
_MIN_GAIN = 1.03  # the ratio of losses that justifies twice the records, without a flash budget
_MAX_FAILURE_RATE = 0.01  # the usual tuning removes most of a lower one


class Regime(Enum):
    """What a student needs of further tuning. Each value is the final tuning that suits it."""

    DISTILLED = schedule.CONVERGENCE
    SUBDIVIDED = schedule.SUBDIVIDED_CONVERGENCE
    UNRELIABLE = schedule.RELIABLE_CONVERGENCE
    """Success, and not cost, is what tuning must improve."""


class StudentGrower:
    """Grows the students of `trainer`, in its environment, to sizes that `is_allowed` accepts."""

    def __init__(self, trainer: StudentTrainer, is_allowed: Callable[[Policy], bool]) -> None:
        self._trainer, self._is_allowed = trainer, is_allowed

    def grow_student(self, policy: Policy, is_teacher_small: bool) -> tuple[Policy, Regime]:
        """Tune `policy`, and enlarge it as far as needed.

        `is_teacher_small` says that the teacher lost little with fewer records, so that a student
        that matches it would gain little from more.
        """
        environment, teacher = self._trainer.environment, self._trainer.teacher
        allowed_rate, regime = 1 - environment.task.success_rate, Regime.DISTILLED
        max_rate = max(allowed_rate, _MAX_FAILURE_RATE)
        failure_rate = environment.measure_failure_rate(policy)
        if needs_recovery := failure_rate > max_rate:
            policy, failure_rate = self._recover_student(policy, max_rate)
        if not needs_recovery or failure_rate <= allowed_rate:
            policy = converge_policy(environment, policy, regime.value)
            failure_rate = environment.measure_failure_rate(policy)

        loss, teacher_loss = environment.compare_policies([policy, teacher], SELECTION_RUN_COUNT)
        may_gain = not is_teacher_small or loss > _MIN_GAIN * teacher_loss
        min_gain, polishing = _MIN_GAIN, schedule.SUBDIVIDED_DRAFT_CONVERGENCE
        if environment.plant.budget.flash_bytes:
            min_gain, polishing = 1.0, schedule.BUDGET_DRAFT_CONVERGENCE
        while failure_rate < HOPELESS_FAILURE_RATE:
            if is_failing := failure_rate > allowed_rate:
                regime = Regime.UNRELIABLE
            if not (is_failing or may_gain) or not (larger := self.enlarge_student(policy, regime)):
                break
            policies = [policy, larger, teacher]
            loss, larger_loss, teacher_loss = environment.compare_policies(policies, _RUN_COUNT)
            is_trailing = loss > _MIN_GAIN * teacher_loss
            if not (is_failing or is_trailing) and loss < min_gain * larger_loss:
                break
            policy = larger
            if is_failing:
                policy = converge_policy(environment, policy, schedule.RELIABLE_DRAFT_CONVERGENCE)
            if regime is Regime.DISTILLED:
                regime = Regime.SUBDIVIDED
            failure_rate = environment.measure_failure_rate(policy)
        if regime is Regime.SUBDIVIDED:
            policy = converge_policy(environment, policy, polishing)
        return policy, regime

    def enlarge_student(self, policy: Policy, regime: Regime) -> Policy | None:
        """Return a tuned student with twice the records, unless that size is not allowed."""
        subdivided = subdivide_policy(self._trainer.environment, policy)
        if subdivided is None or not self._is_allowed(subdivided):
            return None
        is_unreliable = regime is Regime.UNRELIABLE
        options = schedule.RELIABLE_TUNING if is_unreliable else schedule.SUBDIVIDED_TUNING
        return self._trainer.tune_subdivision(subdivided, options)

    def _recover_student(self, policy: Policy, max_failure_rate: float) -> tuple[Policy, float]:
        """Return `policy` tuned for success, and its failure rate.

        A poor local optimum survives growth, so this restarts from one.
        """
        environment, attempts = self._trainer.environment, []
        for attempt in range(1 + _MAX_RESTART_COUNT):
            policy = self._trainer.train_student(len(policy)) if attempt else policy
            policy = converge_policy(environment, policy, schedule.RECOVERY)
            attempts.append((policy, environment.measure_failure_rate(policy)))
            if attempts[-1][1] <= max_failure_rate:
                break
        return min(attempts, key=itemgetter(1))
