"""Train a policy of a given size: tune nearest-neighbour teachers, and distill students."""

import math
from collections.abc import Sequence
from itertools import product

from mbgen.policy import DistilledPartition, Policy
from mbgen.synthesis import schedule
from mbgen.synthesis.distill import distill_policy
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.synthesis.prune import follow_trajectory, prune_records, shortlist_records
from mbgen.synthesis.tune import TuningOptions, tune_policy

SHRINK_FACTOR = 0.7
"""The ratio of successive sizes of nearest-neighbour tables."""
SELECTION_RUN_COUNT = 3000

_SHORTLIST_FACTOR, _SPARE_FACTOR = 5, 1.5  # on a record count
_SHORTLIST_ATTEMPT_COUNT = 2
_MAX_HALVING_LOSS_RATIO, _MAX_HALVING_FAILURE_RATE = 1.03, 0.01
_MAX_SHORTLIST_FAILURE_RATE = 0.3
_MIN_DISTILLATION_LOSS_RATIO = 0.98  # of a student to its teacher
_TEACHER_COUNT = 3  # for each student size
_SCREENING_RUN_COUNT = 300


def train_teacher(
    environment: TrainingEnvironment, full_policy: Policy, size: int, may_halve: bool = False
) -> Policy:
    """Return a tuned table of `size` of the records of `full_policy`, the best of several.

    With `may_halve`, it has half as many if they seldom fail, and do almost as well before tuning.
    """

    def choose_records(fork: TrainingEnvironment, _: int) -> Policy:
        policy = shortlist_records(fork, full_policy, _SHORTLIST_FACTOR * size)
        policy = prune_records(fork, policy, round(_SPARE_FACTOR * size))
        return tune_policy(fork, policy, schedule.SHORTLIST_TUNING)

    attempts = environment.map_forks(choose_records, range(_SHORTLIST_ATTEMPT_COUNT))
    best = environment.select_best_policy(attempts, SELECTION_RUN_COUNT)
    scenarios = environment.draw_training_scenarios(_SCREENING_RUN_COUNT, 0.0)
    failure_rate = environment.run_policy(best, scenarios).failed.mean()
    if failure_rate > _MAX_SHORTLIST_FAILURE_RATE:
        alternative = follow_trajectory(environment, full_policy, round(_SPARE_FACTOR * size))
        best = environment.select_best_policy([best, alternative], SELECTION_RUN_COUNT)
    teacher = prune_records(environment, best, size)
    if may_halve and failure_rate <= _MAX_HALVING_FAILURE_RATE:
        halved = prune_records(environment, teacher, size // 2)
        losses = environment.compare_policies([halved, best], SELECTION_RUN_COUNT)
        teacher = halved if losses[0] < _MAX_HALVING_LOSS_RATIO * losses[1] else teacher
    return tune_policy(environment, teacher, schedule.TEACHER_TUNING)


class StudentTrainer:
    """Distills ever smaller versions of one teacher into each of `partition_types`."""

    def __init__(
        self,
        environment: TrainingEnvironment,
        teacher: Policy,
        partition_types: Sequence[type[DistilledPartition]],
    ) -> None:
        self.environment, self._partition_types = environment, partition_types
        self.teacher, self._teachers = teacher, [teacher]

    def train_student(self, size: int) -> Policy:
        """Return the best of many students of `size` records, found by successive halving."""
        environment = self.environment

        def screen_students(fork: TrainingEnvironment, job: tuple[Policy, type]) -> Policy:
            best = fork.select_best_policy(distill_policy(fork, *job, size), _SCREENING_RUN_COUNT)
            return tune_policy(fork, best, schedule.SCREENING_TUNING)

        jobs = list(product(self._select_teachers(size), self._partition_types))
        students = environment.map_forks(screen_students, jobs)
        best = environment.select_best_policy(students, SELECTION_RUN_COUNT)
        finalists = environment.map_forks(
            lambda fork, options: tune_policy(fork, best, options), schedule.STUDENT_TUNINGS
        )
        return environment.select_best_policy(finalists, SELECTION_RUN_COUNT)

    def tune_subdivision(self, subdivided: Policy, options: TuningOptions) -> Policy:
        """Return a tuned student with the size of `subdivided`, which is a subdivided student.

        A subdivision keeps the student's local optimum, so a new student competes with it while
        the teacher is about as good.
        """
        environment, teacher, policies = self.environment, self.teacher, [subdivided]
        loss, teacher_loss = environment.compare_policies(
            [subdivided, teacher], SELECTION_RUN_COUNT
        )
        if loss > _MIN_DISTILLATION_LOSS_RATIO * teacher_loss:
            kind = type(subdivided.partition)
            assert issubclass(kind, DistilledPartition)
            distilled = distill_policy(environment, teacher, kind, len(subdivided))
            policies.append(environment.select_best_policy(distilled, _SCREENING_RUN_COUNT))
        policies = environment.map_forks(
            lambda fork, policy: tune_policy(fork, policy, options), policies
        )
        return environment.select_best_policy(policies, SELECTION_RUN_COUNT)

    def _select_teachers(self, size: int) -> list[Policy]:
        """A student learns best from a teacher of about its own size."""
        environment, teachers = self.environment, self._teachers
        while len(teachers[-1]) > max(SHRINK_FACTOR * size, 2):
            record_count = max(math.floor(SHRINK_FACTOR * len(teachers[-1])), 2)
            policy = prune_records(environment, teachers[-1], record_count)
            teachers.append(tune_policy(environment, policy, schedule.SMALL_TEACHER_TUNING))
        by_similarity = sorted(teachers, key=lambda teacher: abs(math.log(len(teacher) / size)))
        return by_similarity[:_TEACHER_COUNT]
