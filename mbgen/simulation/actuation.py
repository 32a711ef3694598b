"""The mapping from commanded inputs to the inputs applied to the plant."""

import numpy as np

from mbgen.arrays import Floats
from mbgen.task import Plant


class ActuationModel:
    """Delay, deadband and speed limit. The equilibrium input applies until a command arrives."""

    def __init__(self, plant: Plant, delays: Floats) -> None:
        """`delays` (runs,) is in control periods."""
        self._actuation, self._run_indices = plant.actuation, np.arange(len(delays))
        self._whole_delays, substeps = delays.astype(int), plant.simulator.substeps
        self._command_buffer = np.tile(
            plant.task.equilibrium_input, (self._whole_delays.max() + 2, len(delays), 1)
        )
        self._buffer_index, self._substeps = 0, substeps
        self._has_delay, self._has_deadband = delays.any(), plant.actuation.deadband.any()
        self._has_steppers = plant.actuation.steppers.any()

        # The fraction of each substep during which the older command still applies.
        delay_substeps = (delays - self._whole_delays) * substeps
        self._older_fractions = np.clip(delay_substeps[:, None] - np.arange(substeps), 0, 1)[
            ..., None
        ]

    def apply_commands(self, inputs: Floats, states: Floats) -> Floats:
        """Queue `inputs` (runs, nu), and return this period's applied inputs (runs, substeps, nu).

        `states` (runs, nx) supplies the stepper speeds.
        """
        commands = self._actuation.apply_deadband(inputs) if self._has_deadband else inputs
        if self._has_delay:
            applied_inputs = self._delay_commands(commands)
        else:
            applied_inputs = commands[:, None].repeat(self._substeps, axis=1)
        if self._has_steppers:
            applied_inputs = self._actuation.limit_acceleration(
                applied_inputs, (states @ self._actuation.stepper_velocity_selector.T)[:, None]
            )
        return applied_inputs

    def _delay_commands(self, commands: Floats) -> Floats:
        self._buffer_index = (self._buffer_index + 1) % len(self._command_buffer)
        self._command_buffer[self._buffer_index] = commands
        newer_indices = self._buffer_index - self._whole_delays
        newer_commands = self._command_buffer[newer_indices, self._run_indices][:, None]
        older_commands = self._command_buffer[newer_indices - 1, self._run_indices][:, None]
        return np.asarray(
            newer_commands + self._older_fractions * (older_commands - newer_commands)
        )
