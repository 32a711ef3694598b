"""Synthesize `[goals]`: a table for each goal, in common formats and with one observer.

Each goal is trained as a problem of its own, whose runs also start where another goal's policy can
leave the plant. A goal that its regulator reaches is neither solved nor tuned.
"""

import logging
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from mbgen.arrays import Floats
from mbgen.boards import measure
from mbgen.codegen import ControllerSpec, Lookup, emit_lookups
from mbgen.config import Budget
from mbgen.execution.context import ExecutionContext, create_rng
from mbgen.fixed_point import Table, quantize_policy
from mbgen.memory import collect, create_goal_record, create_regulator, sample_regulator_motion
from mbgen.policy import Memory, Policy, create_nearest_policy
from mbgen.simulation import draw_scenarios, run_scenarios
from mbgen.solve import design_lqr
from mbgen.synthesis.candidates import HOPELESS_FAILURE_RATE, CandidateEvaluator, select_candidate
from mbgen.synthesis.controller_spec import create_goal_specs
from mbgen.synthesis.design import ControllerDesign
from mbgen.synthesis.environment import TrainingEnvironment
from mbgen.synthesis.goal_law import prepare_goal_law
from mbgen.synthesis.handover import (
    list_solved_states,
    sample_move_states,
    select_goal_with_entries,
)
from mbgen.synthesis.harden import harden_policy
from mbgen.synthesis.pipeline import SynthesisResult
from mbgen.synthesis.ramp import choose_common_ramp, copy_ramp
from mbgen.synthesis.size_search import search_sizes
from mbgen.task import Plant

_SCREENING_RUN_COUNT = 200
_MAX_REGULATOR_FAILURE_FRACTION = 0.5  # of the allowed failure rate

_logger = logging.getLogger(__name__)

type MemoryCache = Callable[[Callable[[], Memory], int], Memory]
"""(a function that solves a goal, that goal's index) -> its result, which may be a stored one."""


def solve_goals(
    plant: Plant, load_or_solve: MemoryCache, context: ExecutionContext
) -> list[Memory]:
    """Return the memory of each goal. It has only record 0 if the LQR reaches that goal."""
    memories: list[Memory] = []
    move_states: dict[int, Floats] = {}
    for index in range(len(plant.task.goals)):
        goal_plant = select_goal_with_entries(plant, index, move_states)
        solve = partial(_solve_goal, goal_plant, _label_progress(context, goal_plant))
        memories.append(load_or_solve(solve, index))
        move_states[index] = list_solved_states(goal_plant, memories[-1])
    return memories


def _solve_goal(plant: Plant, context: ExecutionContext) -> Memory:
    ideal_plant = plant.create_idealized_plant()
    record = create_goal_record(design_lqr(ideal_plant))
    scenarios = draw_scenarios(
        ideal_plant, create_rng(plant.seed, "screening"), _SCREENING_RUN_COUNT
    )
    regulator = create_regulator(ideal_plant, record)
    if run_scenarios(ideal_plant, regulator, scenarios, context).succeeded.all():
        return record
    return collect(plant, context)


def _label_progress(context: ExecutionContext, plant: Plant) -> ExecutionContext:
    """Return `context` with the name of the only goal of `plant` after the name of each stage."""
    (name,) = plant.task.goal_names
    return replace(
        context, progress=lambda stage, fraction: context.progress(f"{stage} {name}", fraction)
    )


def synthesize_goals(
    plant: Plant, memories: Sequence[Memory], context: ExecutionContext
) -> ControllerDesign:
    """Return the controller of `plant` for the `memories` of `solve_goals`."""
    trainer = _GoalTrainer(plant, memories, context)

    # The solved goals come first, so that a regulator is tested against their real moves. Each goal
    # but the last is then adapted to the moves of those that were trained after it.
    order = sorted(range(len(memories)), key=lambda index: len(memories[index]) == 1)
    for index in order:
        trainer.train_goal(index)
    for index in order[:-1]:
        trainer.adapt_goal(index)
    return ControllerDesign(trainer.spec, tuple(trainer.results[i] for i in range(len(memories))))


class _GoalTrainer:
    """Keeps each goal's current table, and the states that its moves visit."""

    def __init__(self, plant: Plant, memories: Sequence[Memory], context: ExecutionContext) -> None:
        self._plant, self._context = plant, context
        self._move_states = {
            index: list_solved_states(goal_plant, memories[index])
            for index, goal_plant in enumerate(plant.split_goals())
        }
        plants = [select_goal_with_entries(plant, i, self._move_states) for i in self._move_states]
        entries = zip(plants, memories, strict=True)
        memories, motions = zip(
            *(prepare_goal_law(*entry, context) for entry in entries), strict=True
        )
        spec, specs, self._policies = create_goal_specs(plant, plants, memories, motions)
        self._specs = choose_common_ramp(specs, self._policies, context)
        self.spec = copy_ramp(spec, self._specs[0])
        self.results: dict[int, SynthesisResult] = {}

    def train_goal(self, index: int) -> None:
        """Search for the table of goal `index`. Solve it first if its regulator is insufficient."""
        spec, policy = self._create_spec(index), self._policies[index]
        context = _label_progress(self._context, spec.plant)
        result = SynthesisResult(spec, *search_sizes(spec, policy, len(policy) > 1, context))
        self._store_result(index, result)
        if len(policy) == 1 and not self._is_regulator_sufficient(index):
            self._solve_and_train_goal(index)

    def adapt_goal(self, index: int) -> None:
        """Tune the table of goal `index` on its failures from the other goals' current moves."""
        spec, result = self._create_spec(index), self.results[index]
        environment = TrainingEnvironment(spec, self._policies[index].memory, self._context)
        policy, evaluator = result.chosen.policy, CandidateEvaluator(environment)
        chosen = evaluator.evaluate_candidate(policy)
        if len(policy) > 1 and chosen.failure_rate < HOPELESS_FAILURE_RATE:
            hardened = evaluator.evaluate_candidate(harden_policy(environment, policy))
            chosen = (hardened, chosen)[
                select_candidate(
                    [hardened, chosen], spec.plant.budget, spec.plant.task.success_rate
                )
            ]
        candidates = [chosen if each is result.chosen else each for each in result.candidates]
        self._store_result(index, SynthesisResult(spec, chosen, candidates))
        if len(self._policies[index]) == 1 and not self._is_regulator_sufficient(index):
            self._solve_and_train_goal(index)

    def _store_result(self, index: int, result: SynthesisResult) -> None:
        _logger.info("The goal %s has %s", self._plant.task.goal_names[index], result.chosen)
        self.results[index] = result
        self._move_states[index] = sample_move_states(
            result.spec, result.chosen.table, self._context
        )

    def _is_regulator_sufficient(self, index: int) -> bool:
        max_rate = _MAX_REGULATOR_FAILURE_FRACTION * (1 - self._plant.task.success_rate)
        return self.results[index].chosen.failure_rate <= max_rate

    def _solve_and_train_goal(self, index: int) -> None:
        plant, regulator = self._create_spec(index).plant, self._policies[index]
        memory = collect(plant, _label_progress(self._context, plant))
        if len(memory) == 1:  # the rig causes the failures, so tune records of the LQR's own runs
            memory = Memory.join([memory, sample_regulator_motion(plant, regulator.memory)])
        if len(memory) > 1:
            memory = memory.replace_goal_gain(regulator.memory.gains[0])
            self._policies[index] = create_nearest_policy(plant, memory, plant.method)
            self.train_goal(index)

    def _create_spec(self, index: int) -> ControllerSpec:
        plant = select_goal_with_entries(self._plant, index, self._move_states)
        return replace(self._specs[index], plant=replace(plant, budget=self._share_budget(index)))

    def _share_budget(self, index: int) -> Budget:
        """Return the budget for a controller with only goal `index`, so that all goals fit.

        The flash that the trained tables and the runtime leave is split among the untrained goals.
        """
        budget = self._plant.budget
        if not (budget.flash_bytes or budget.instructions):
            return budget
        lookups = [
            Lookup(spec.formats, _quantize_regulator(spec, policy))
            for spec, policy in zip(self._specs, self._policies, strict=True)
        ]
        alone = measure(
            emit_lookups(self._specs[index], [lookups[index]]), self._specs[index].plant
        )
        extra_instructions = measure(emit_lookups(self.spec, lookups), self._plant).instructions
        extra_instructions -= alone.instructions
        for other in self.results.keys() - {index}:
            lookups[other] = self.results[other].lookup
        used_bytes = measure(emit_lookups(self.spec, lookups), self._plant).flash_bytes
        share_count = 1 + sum(
            len(policy) > 1 and other != index and other not in self.results
            for other, policy in enumerate(self._policies)
        )
        limits = {}
        if budget.flash_bytes:
            share = (budget.flash_bytes - used_bytes) // share_count
            limits["flash_bytes"] = max(alone.flash_bytes + share, 1)
        if budget.instructions:
            limits["instructions"] = max(budget.instructions - extra_instructions, 1)
        return budget.model_copy(update=limits)


def _quantize_regulator(spec: ControllerSpec, policy: Policy) -> Table:
    return quantize_policy(spec.formats, replace(policy, memory=policy.memory[:1]))
