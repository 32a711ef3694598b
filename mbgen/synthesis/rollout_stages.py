"""One control period of a training run, as CasADi stages around the C lookup.

    sense -> the lookup -> act -> substep -> judge

The success criterion is that of `mbgen.simulation` with a margin, since this plant is not MuJoCo. A
run may terminate early once the goal's record has held it for its `settling_steps`: at the goal, or
unsaturated where the regulator's cost to go is below its `capture_cost`.

A training run has one goal, and one segment unless a second interrupts it. The state is relative to
the goal, and the error to the setpoint.
"""

import math
from dataclasses import dataclass, replace

import casadi as ca
import numpy as np

from mbgen.arrays import Bools, Floats, Ints
from mbgen.codegen import ControllerSpec
from mbgen.fixed_point import INT16_MAX
from mbgen.simulation import Scenarios
from mbgen.system import CommandFilter
from mbgen.task import Plant, StepVariables, sum_cost_terms, wrap_angles
from mbgen.toolchain import Stage, create_kernel_stage

# Fractions of the problem's tolerance, deadline and state limits that a training run may use.
_TOLERANCE_FRACTION, _DEADLINE_FRACTION, _LIMIT_FRACTION = 0.9, 0.9, 0.97
_UNSATURATED_FRACTION = 0.9  # of the input limits. The regulator's cost to go ignores saturation.
_CAPTURE_FRACTION = 0.5  # of the deadline. A later capture may leave too little time to settle.

DELAY_FACTORS = (0.5, 2.2)
"""The range of a scenario's delay, relative to the rig's."""

ACCUMULATOR_NAMES = (
    "cost",
    "penalty",
    "failed",
    "time",
    "max_settled_steps",
    "settled_steps",
    "chatter",
)
"""The names of a run's accumulators. The maximum error of each state follows them."""


@dataclass(frozen=True)
class PackedScenarios:
    """Training scenarios. Each row has the initial error, then the kernel variable `given`."""

    rows: Floats

    @staticmethod
    def from_scenarios(
        spec: ControllerSpec,
        scenarios: Scenarios,
        settling_steps: Floats,
        cost_weights: Floats,
        tolerance_factors: Floats | float = 1.0,
    ) -> PackedScenarios:
        """Pack `scenarios` into float32 rows. A second segment runs only if the first is cut.

        Args:
            settling_steps: (runs,) Steps at the goal before early termination. inf disables it.
            cost_weights: (runs,) Factors on each run's cost.
            tolerance_factors: (runs,) or a scalar. Factors on each run's tolerances.
        """
        task = spec.plant.task
        starts = scenarios.initial_states - task.goal
        commands = scenarios.setpoints[:, 0]
        if task.setpoints:
            cut_steps = scenarios.cut_steps[:, :1]
            commands = np.c_[
                np.where(cut_steps, scenarios.setpoints[:, -1], commands), commands, cut_steps
            ]
        if task.goals:  # any other start is a handover from another goal's policy
            commands = np.c_[commands, ~task.is_in_start_range(scenarios.initial_states)]
        elif get_handover_mask(spec.plant).any():  # a move starts at an earlier operating point
            shifts = task.compute_reference(starts[:, task.setpoints.state_indices]).state
            commands = np.c_[commands, np.isclose(shifts, scenarios.initial_states).all(axis=1)]
        scenario_values = [
            scenarios.parameters,
            scenarios.zero_errors,
            commands,
            scenarios.delays,
            np.zeros(len(scenarios)),  # the capture cost
            settling_steps,
            cost_weights,
        ]
        scenario_values.append(np.broadcast_to(tolerance_factors, len(scenarios)))
        return PackedScenarios(np.column_stack([starts, *scenario_values]).astype(np.float32))

    @property
    def settling_steps(self) -> Floats:
        """(runs,) As given to `from_scenarios`."""
        return self.rows[:, -3]

    def replace_capture_cost(self, capture_cost: float) -> PackedScenarios:
        """Return scenarios that also count as settled at a cost to go below `capture_cost`."""
        rows = self.rows.copy()
        rows[:, -4] = capture_cost
        return PackedScenarios(rows)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, rows: slice | Ints) -> PackedScenarios:
        return PackedScenarios(self.rows[rows])

    def __add__(self, other: PackedScenarios) -> PackedScenarios:
        return PackedScenarios(np.concatenate([self.rows, other.rows]))


def get_handover_mask(plant: Plant) -> Bools:
    """Return the mask (nx,) of the states that the observer knows when a run starts in motion.

    Such a run stands for a later segment of a validation run, by which time the estimate tracks.
    """
    task = plant.task
    if task.goals:
        return task.active_state_mask
    return np.isin(np.arange(task.nx), task.setpoints.state_indices) & bool(plant.layout.base)


def create_rollout_stages(
    spec: ControllerSpec, terminal_cost_hessian: Floats, command_filter: CommandFilter | None = None
) -> list[Stage]:
    """Return the kernel stages of one control period.

    `terminal_cost_hessian` (nx, nx) gives the terminal cost that is added on early termination.
    `command_filter` is applied to each command, for a `spec` whose C has none.
    """
    builder = _StageBuilder(spec)
    max_delay_periods = DELAY_FACTORS[1] * spec.plant.actuation.delay
    return [
        builder.create_sense_stage(max_delay_periods),
        builder.create_act_stage(max_delay_periods, command_filter),
        builder.create_substep_stage(),
        builder.create_judge_stage(terminal_cost_hessian),
    ]


class _StageBuilder:
    """Creates the stages. The attributes are their shared symbols."""

    def __init__(self, spec: ControllerSpec) -> None:
        self.plant, self.formats, self.task = spec.plant, spec.formats, spec.plant.task
        nx = self.task.nx
        sizes = [self.plant.layout.parameter_count, self.plant.sensors.channel_count]
        nr = len(self.task.setpoints)
        sizes += [nr, nr, int(nr > 0), int(get_handover_mask(self.plant).any()), 1, 1, 1, 1, 1]
        boundaries = np.cumsum([0, *sizes]).tolist()
        scenario_values, self.state = ca.SX.sym("given", boundaries[-1]), ca.SX.sym("state", nx)
        parts = ca.vertsplit(scenario_values, boundaries)
        self.parameters, self.zero_error, final_setpoints, first_setpoints = parts[:4]
        self.switch_step, self.is_handover = parts[4] if nr else 0, parts[5]
        self.delay, self.capture_cost, self.settling_steps = parts[6:9]
        self.weight, self.tolerance_factor = parts[9:]
        self.accumulators = ca.SX.sym("tally", len(ACCUMULATOR_NAMES) + nx)
        is_first = self.accumulators[ACCUMULATOR_NAMES.index("time")] < self.switch_step
        self.setpoints = ca.if_else(is_first, first_setpoints, final_setpoints)
        shifts = ca.mtimes(ca.sparsify(ca.DM(self.task.setpoints.sensitivity)), self.setpoints)
        self.error = wrap_angles(self.state - shifts[:nx], self.task.wrap)
        self.input_shift = shifts[nx:]

        # If the operating point moves, the state that the table sees follows the commands.
        self.command = ca.SX.sym("command", self.task.nu + nx * self.plant.has_reference)
        self.shared_symbols = {
            "state": self.state,
            "given": scenario_values,
            "tally": self.accumulators,
        }

    def create_sense_stage(self, max_delay_periods: float) -> Stage:
        """Compute the readings, or else x. `draw` has a standard normal for each channel."""
        task, sensors = self.task, self.plant.sensors
        unit_noise = ca.SX.sym("draw", sensors.channel_count)
        errors = self.zero_error + sensors.noise * unit_noise
        symbols = self.shared_symbols | {"draw": unit_noise}
        if sensors.reading_count:
            # The command that acted at the end of the previous period.
            symbols["sent"] = sent = ca.SX.sym("sent", task.nu, math.ceil(max_delay_periods) + 1)
            offset = sent @ (ca.floor(self.delay) == ca.SX(np.arange(sent.shape[1])))
            arguments = self.state + task.goal, offset + task.equilibrium_input, self.parameters
            values = sensors.measurement_function(*arguments)
            if sensors.reads_motion:  # `_init` and the first step share their readings
                is_running = self.accumulators[ACCUMULATOR_NAMES.index("time")] > 0
                values = ca.if_else(is_running, values, sensors.still_function(*arguments))
            unrounded, max_magnitude = sensors.convert_to_counts(values + errors), 1e9
        else:
            unrounded = wrap_angles(self.state + errors, task.wrap) / self.formats.state_scale
            max_magnitude = INT16_MAX
        measurement = ca.fmin(ca.fmax(ca.floor(unrounded + 0.5), -max_magnitude), max_magnitude)
        if task.setpoints:
            units = self.formats.state_scale[task.setpoints.state_indices]
            measurement = ca.vertcat(measurement, ca.floor(self.setpoints / units + 0.5))
        if get_handover_mask(
            self.plant
        ).any():  # at a handover, the observer already tracks the state
            estimate = wrap_angles(self.state, task.wrap) / self.formats.state_scale
            estimate = ca.fmin(ca.fmax(estimate, -INT16_MAX), INT16_MAX)
            measurement = ca.vertcat(measurement, self.is_handover, estimate)
        return create_kernel_stage("sense", symbols, {"reading": measurement})

    def create_act_stage(
        self, max_delay_periods: float, command_filter: CommandFilter | None
    ) -> Stage:
        """Apply the input, interpolated between the two commands on either side of the delay."""
        task, actuation, accumulators = self.task, self.plant.actuation, self.accumulators
        command_buffer = ca.SX.sym("sent", task.nu, math.ceil(max_delay_periods) + 1)
        inputs = self.command[: task.nu] * self.formats.input_scale
        if not self.plant.has_loop:  # otherwise, the C applies them
            for guard in self.plant.limit_guards:
                inputs = guard.apply(inputs, self.state + task.goal)
                inputs = ca.fmin(ca.fmax(inputs, task.input_limits[0]), task.input_limits[1])
        if command_filter:
            inputs = command_filter.apply(inputs, command_buffer[:, 0] + task.equilibrium_input)
        history = ca.horzcat(
            actuation.apply_deadband(inputs) - task.equilibrium_input, command_buffer[:, :-1]
        )
        offset = history @ ca.fmax(0, 1 - ca.fabs(self.delay - np.arange(command_buffer.shape[1])))
        if actuation.steppers.any():
            offset = actuation.limit_acceleration(
                offset, ca.mtimes(actuation.stepper_velocity_selector, self.state)
            )

        commanded = (inputs - task.equilibrium_input - self.input_shift).T
        changes = (history[:, 0] - command_buffer[:, 0]).T
        step = StepVariables(self.error.T, commanded, commanded - changes)
        cost = sum_cost_terms(task, step, is_penalty=False)
        if task.setpoints:  # the limits do not move with the setpoints
            step = replace(step, error=wrap_angles(self.state, task.wrap).T)
        penalty = sum_cost_terms(task, step, is_penalty=True)
        accumulators = ca.SX(accumulators)
        accumulators[:2] += ca.vertcat(self.weight * cost, penalty)

        # The cost of input jitter per step. Differences of white noise have twice its variance.
        chatter = changes**2 @ (task.change_weights / 2 + task.input_weights / 4)
        accumulators[ACCUMULATOR_NAMES.index("chatter")] += 0.1 * (
            chatter - accumulators[ACCUMULATOR_NAMES.index("chatter")]
        )
        symbols = self.shared_symbols | {"command": self.command, "sent": command_buffer}
        return create_kernel_stage(
            "act", symbols, {"offset": offset, "sent": history, "tally": accumulators}
        )

    def create_substep_stage(self) -> Stage:
        dynamics = self.plant.dynamics.shift_origin(self.task.goal, self.task.equilibrium_input)
        offset = ca.SX.sym("offset", self.task.nu)
        outputs = {"state": dynamics.substep(self.state, offset, self.parameters)}
        return create_kernel_stage(
            "substep", self.shared_symbols | {"offset": offset}, outputs, dynamics.substeps
        )

    def create_judge_stage(self, terminal_cost_hessian: Floats) -> Stage:
        """Test for failure and settling. NaN fails each comparison.

        `record` is the index of the active record, or -1 after a fault.
        """
        task, state, error = self.task, self.state, self.error
        cost, penalty, _, time, max_settled_steps, settled_step_count, chatter = ca.vertsplit(
            self.accumulators[: len(ACCUMULATOR_NAMES)]
        )
        record_index, time = ca.SX.sym("record"), time + 1
        low, high = np.clip(_LIMIT_FRACTION * (task.state_limits - task.goal), -1e6, 1e6)
        is_valid = ca.mmin((low <= state) * (state <= high)) * (record_index >= 0)
        scaled = error / self.tolerance_factor
        is_at_goal = (
            ca.dot(1.0 * task.norm_tolerance_mask, scaled**2)
            <= (_TOLERANCE_FRACTION * task.tolerance) ** 2
        )
        is_at_goal *= ca.mmin(
            ca.fabs(scaled) <= np.minimum(_TOLERANCE_FRACTION * task.state_tolerances, 1e6)
        )
        deadline = self.switch_step + _DEADLINE_FRACTION * task.deadline
        failed = 1 - is_valid * ca.fmax(is_at_goal, time < deadline)

        terminal_cost = ca.bilin(terminal_cost_hessian, error) / 2
        offset = ca.SX.sym("offset", task.nu)
        low, high = np.clip(
            _UNSATURATED_FRACTION * (task.input_limits - task.equilibrium_input), -1e9, 1e9
        )
        is_captured = ca.mmin((low <= offset) * (offset <= high)) * (
            time < _CAPTURE_FRACTION * deadline
        )
        is_captured *= ca.fabs(terminal_cost) < self.capture_cost
        is_held = ca.fmax(is_at_goal, is_captured) * (record_index == 0)
        settled_step_count = (settled_step_count + 1) * is_held
        time_in_segment = time - self.switch_step
        settled_step_count *= time_in_segment > 0 if task.setpoints else 1
        is_settled = settled_step_count >= self.settling_steps
        cost += ca.if_else(is_settled, self.weight * terminal_cost, 0)
        if not self.plant.has_ideal_rig:
            penalty += ca.if_else(is_settled, chatter * (task.steps - time_in_segment), 0)
        symbols = self.shared_symbols | {"record": record_index, "offset": offset}
        if self.plant.has_reference:
            symbols["command"] = self.command
            error = self.command[task.nu :] * self.formats.state_scale
        max_errors = ca.fmax(self.accumulators[len(ACCUMULATOR_NAMES) :], ca.fabs(error))
        max_settled_steps = ca.fmax(max_settled_steps, settled_step_count)
        accumulators = ca.vertcat(
            cost, penalty, failed, time, max_settled_steps, settled_step_count, chatter, max_errors
        )
        results = {"tally": accumulators, "over": failed + is_settled}
        if task.setpoints:
            results["over"] += time_in_segment >= task.steps
        return create_kernel_stage("judge", symbols, results)
