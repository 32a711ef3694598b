"""The build stages from a synthesis result to a validated controller."""

import logging
import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from mbgen.analysis import BuildAnalysis, analyze_build
from mbgen.artifacts import BuildResult, Size, Summary, format_footprint_rows
from mbgen.codegen import CompiledController, SilDevice, insert_hash
from mbgen.commands.selftest import add_selftest
from mbgen.execution.context import ExecutionContext
from mbgen.policy import Memory
from mbgen.simulation import Outcome, run_scenarios
from mbgen.solve import Solver, solve_multistart
from mbgen.synthesis import ControllerDesign, EvaluatedCandidate, fits_budget
from mbgen.task import Plant, describe_task
from mbgen.verification import ValidationRuns, Verdict, find_margins, judge, run_robustness_tests

_SCREENING_RUN_COUNT = 100
_DIAGNOSTIC_SOLVE_COUNT = 16

_logger = logging.getLogger(__name__)

type _ValidatedDesign = tuple[ControllerDesign, Verdict, ValidationRuns]


def create_build_result(
    plant: Plant, memories: Sequence[Memory], design: ControllerDesign, context: ExecutionContext
) -> BuildResult:
    """Generate C for `design`, and validate it against the simulator.

    `memories` has the solved memory of each goal.
    """
    design, verdict, validation_runs = _validate_candidates(design, context)
    spec, controller, footprint = design.spec, _compile_design(design), design.measure_footprint()
    record_counts = [len(result.chosen.table) for result in design.results]
    largest = design.results[int(np.argmax(record_counts))]
    if not verdict.passed:
        verdict = replace(verdict, faults=verdict.faults + _diagnose_solver(plant, validation_runs))

    def analyze(_: None) -> BuildAnalysis | Exception:
        policy, serial_context = largest.chosen.policy, ExecutionContext(1, context.progress)
        try:
            return analyze_build(
                spec, policy, controller, validation_runs, serial_context, largest.spec
            )
        except Exception as error:  # a validated controller must not be lost to its report
            return error

    # The small batches of the margins leave cores idle, so the analysis runs beside them.
    analyses = context.map_concurrently(analyze, [None])
    robustness = run_robustness_tests(plant, controller, context=context)
    summary = Summary(
        verdict=verdict,
        stress=robustness,
        footprint=footprint,
        records=sum(record_counts),
        solved_records=sum(map(len, memories)),
        sizes=tuple(
            sorted(
                map(_summarize_candidate, largest.candidates),
                key=lambda size: -size.flash_bytes,
            )
        ),
        tree=largest.chosen.policy.partition.is_tree,
        margins=find_margins(plant, controller, context, robustness) if verdict.passed else None,
        task=dict(describe_task(plant)),
        goal_records=dict(zip(plant.task.goal_names, record_counts, strict=False)),
    )

    # Only the header's comment and guard differ from the files that were validated.
    notes = [f"{label}: {text}" for label, text in format_footprint_rows(footprint)]
    notes += [f"{label}: {text}" for label, text in summary.task.items()]
    notes[:0] = filter(None, [summary.warning])
    result_text = f"{verdict.label}, with {verdict.score.successes} of {verdict.score.runs} runs"
    result_text += f" successful in {plant.simulator.name}"
    sources = design.emit_c(notes, result_text, verdict.faults)
    policy, *later_policies = (result.chosen.policy for result in design.results)
    sources = insert_hash(add_selftest(spec, policy, sources))
    return BuildResult(
        spec,
        policy,
        sources,
        controller,
        validation_runs,
        summary,
        next(analyses),
        plant.problem.rig,
        design.dequantize(),
        tuple(later_policies),
    )


def _compile_design(design: ControllerDesign) -> CompiledController:
    sil_device = SilDevice(design.spec.plant, design.emit_c())
    return CompiledController(sil_device, sil_device)


def _validate_design(design: ControllerDesign, context: ExecutionContext) -> _ValidatedDesign:
    record_counts = [len(result.chosen.table) for result in design.results]
    _logger.info("Validating tables of %s records", record_counts)
    return design, *judge(
        design.spec.plant,
        _compile_design(design),
        work=context,
        linearization=design.dequantize(),
        footprint=design.measure_footprint(),
    )


def _validate_candidates(design: ControllerDesign, context: ExecutionContext) -> _ValidatedDesign:
    """Validate `design`. If its only table fails and a regulator passes, return that instead."""
    plant, result = design.spec.plant, design.results[0]
    _, verdict, validation_runs = _validate_design(design, context)
    for candidate in [] if verdict.passed or plant.task.goals else result.candidates:
        is_regulator = len(candidate.table) == 1 and candidate is not result.chosen
        if is_regulator and fits_budget(candidate.footprint, plant.budget):
            regulator = replace(design, results=(replace(result, chosen=candidate),))
            scenarios = validation_runs.scenarios[:_SCREENING_RUN_COUNT]
            screening_runs = run_scenarios(plant, _compile_design(regulator), scenarios, context)
            is_promising = (
                screening_runs.compute_success_statistics().rate >= 2 * plant.task.success_rate - 1
            )
            if is_promising and (fallback := _validate_design(regulator, context))[1].passed:
                return fallback
    return design, verdict, validation_runs


def _diagnose_solver(plant: Plant, validation_runs: ValidationRuns) -> tuple[str, ...]:
    """Return a diagnostic if no failed initial state is solvable, even on the ideal plant."""
    outcomes = validation_runs.runs.outcomes
    failure_indices = np.flatnonzero(
        np.isin(outcomes, [Outcome.MISSED_GOAL, Outcome.CROSSED_LIMIT])
    )
    if not len(failure_indices):
        return ()
    if plant.task.goals:  # take the goal that failed most in a first segment, whose start is known
        failure_indices = failure_indices[validation_runs.runs.end_segments[failure_indices] == 0]
        if not len(failure_indices):
            return ()
        goal_indices = validation_runs.scenarios.goals[failure_indices, 0]
        goal_index = int(np.bincount(goal_indices).argmax())
        plant, failure_indices = (
            plant.select_goal(goal_index),
            failure_indices[goal_indices == goal_index],
        )
    initial_errors = plant.task.compute_state_error(
        validation_runs.scenarios.initial_states[failure_indices[:_DIAGNOSTIC_SOLVE_COUNT]]
    )
    solver = Solver(plant.create_idealized_plant())
    if solver.reaches_goal(solve_multistart(solver, initial_errors)).any():
        return ()
    return (
        f"No solve reached the goal from {len(initial_errors)} of the failed starts, "
        "even with no rig. Widen the inputs' limits, narrow each `start`, or raise horizon_s.",
    )


def _summarize_candidate(candidate: EvaluatedCandidate) -> Size:
    return Size(
        records=len(candidate.table),
        flash_bytes=candidate.footprint.flash_bytes,
        instructions=candidate.footprint.instructions,
        failure_rate=candidate.failure_rate,
        mean_cost=candidate.mean_cost if math.isfinite(candidate.mean_cost) else None,
        tree=candidate.policy.partition.is_tree,
    )
