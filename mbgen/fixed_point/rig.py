"""The integer constants of `_init` and `_step`, within the bounds that the runtime relies on."""

from dataclasses import dataclass, replace
from itertools import islice

import numpy as np

from mbgen.arrays import Bools, Floats, Ints
from mbgen.estimation import Estimator, SectorGrid
from mbgen.estimation.pushes import compute_innovation_limits
from mbgen.fixed_point.command_filter import FilterTables, quantize_command_filter
from mbgen.fixed_point.formats import INT16_MAX, FixedPointFormats
from mbgen.fixed_point.guard import Guard, quantize_guards
from mbgen.fixed_point.hold import Hold, quantize_holds
from mbgen.fixed_point.initialization import InitializationTables, quantize_initialization
from mbgen.fixed_point.monitors import Monitor, create_monitors
from mbgen.fixed_point.observer_formats import choose_observer_formats
from mbgen.fixed_point.reference import ReferenceTables, quantize_reference
from mbgen.fixed_point.rows import quantize_each_row, quantize_rows
from mbgen.fixed_point.traction import TractionTables, quantize_traction
from mbgen.system import Decoder, create_identity_decoder
from mbgen.task import Plant, wrap_angles


@dataclass(frozen=True)
class RigTables:
    """The quantized decoders, observer, state limits and delay of one controller.

    A row of `models` or `outputs` multiplies the state, the inputs and the constant 32,768.
    Here nx includes the estimated disturbances and then the biases, which come last. The
    sectors are those of the first goal, and then those of each other goal.
    """

    decoders: tuple[Decoder, ...]
    reading_states: Ints
    """(readings,) The state that each reading measures directly, or else -1."""
    reading_scale: Floats
    """(readings,) The SI value of one unit of each decoded reading."""
    is_circular_reading: Bools
    """(readings,) Whether each decoded reading wraps. Otherwise it saturates."""
    biased_readings: Ints
    """(biases,) The reading of each estimated bias."""
    state_scale: Floats
    """(nx,) As in `FixedPointFormats`, except for the measured position of an ignored joint."""
    is_circular: Bools
    """(nx,) Whether each estimate wraps. Otherwise it saturates."""
    initial_estimate: Ints
    """(nx,) For the states that no reading initializes: the centre of their start range."""
    initialization: InitializationTables
    limits: Ints
    """(nx, 2)"""
    grid: SectorGrid
    models: Ints
    """(sectors, nx, nx + nu + 1)"""
    model_shift: int
    outputs: Ints
    """(sectors, readings, nx + nu + 1) Without the state that a reading measures directly."""
    output_shifts: Ints
    """(readings,)"""
    gains: Ints
    """(sectors, nx, readings)"""
    gain_shift: int
    innovation_limits: Ints
    """(readings,) The magnitude to which each innovation is clamped. INT16_MAX means none."""
    delay_periods: int
    delay_fraction: int
    """The fractional part of the delay, in 256ths of a period."""
    max_speeds: Ints
    """(nu,) A stepper's limit on the sum of its commands. Zero for any other input."""
    goal_states: Ints
    """(goals, the plant's states) Each goal relative to the first, in the units of x."""
    monitors: tuple[Monitor, ...]
    reference: ReferenceTables | None = None
    """Present if the operating point moves at run time."""
    command_filter: FilterTables | None = None
    """Present if an input has a `max_rate`."""
    traction: TractionTables | None = None
    """Present for a wheeled base."""
    holds: tuple[Hold, ...] = ()
    guards: tuple[Guard, ...] = ()

    def select_goal(self, index: int) -> RigTables:
        """Return the tables with only the sectors and the operating point of goal `index`."""
        sectors = slice(index * len(self.grid), (index + 1) * len(self.grid))
        goals, reference = slice(index, index + 1), self.reference
        return replace(
            self,
            models=self.models[sectors],
            outputs=self.outputs[sectors],
            gains=self.gains[sectors],
            goal_states=self.goal_states[goals],
            reference=reference and replace(reference, coefficients=reference.coefficients[goals]),
        )

    @property
    def is_sparse(self) -> bool:
        """Whether the C uses `mbgen_sparse_filter.h`. The dense filter reads only states."""
        has_constants = len(self.state_scale) >= self.initialization.outputs.shape[1]
        return has_constants or bool((self.reading_states < 0).any())


def quantize_rig(plant: Plant, formats: FixedPointFormats, estimator: Estimator) -> RigTables:
    """Quantize the sensors and `estimator`. Raise `InputError` if either exceeds its format."""
    plant = replace(plant, sensors=plant.sensors.decoded)
    task, sensors, actuation = plant.task, plant.sensors, plant.actuation
    state_formats, reading_formats = choose_observer_formats(plant, formats, estimator)
    units = np.array([state_format.unit for state_format in state_formats])
    term_units = np.r_[units, formats.input_scale, 1 / 32768]
    reading_units = np.array([reading_format.unit for reading_format in reading_formats])

    models, model_shift = quantize_rows(estimator.models * term_units / units[:, None])
    gains, gain_shift = quantize_rows(estimator.gains * reading_units / units[:, None])
    is_rest = np.arange(len(term_units)) != sensors.state_indices[:, None]
    is_rest[sensors.state_indices >= 0, -1] = False
    is_used = gains.any(axis=(0, 1))
    is_rest &= is_used[:, None]
    scaled_outputs = estimator.outputs * is_rest * term_units / reading_units[:, None]
    is_circular_reading = np.array([each.is_circular for each in reading_formats])
    constants = scaled_outputs[..., -1]  # in half periods of a circular reading
    constants -= 2 * np.rint(constants / 2) * is_circular_reading
    outputs, output_shifts = quantize_each_row(scaled_outputs.swapaxes(0, 1))
    padding = (0, len(units) - task.nx)
    unlimited = np.outer([-np.inf, np.inf], np.ones(padding[1]))
    scaled_limits = np.c_[task.state_limits - task.goal, unlimited] / units
    limits = np.clip([np.floor(scaled_limits[0]), np.ceil(scaled_limits[1])], -32768, INT16_MAX)
    initial_error = wrap_angles(task.initial_state_bounds.mean(axis=0) - task.goal, task.wrap)
    initial_error = np.pad(initial_error, padding)
    innovation_limits = compute_innovation_limits(plant) / reading_units
    delay_periods, delay_fraction = divmod(round(256 * actuation.delay), 256)
    max_speeds = actuation.max_speeds / (formats.input_scale * task.period)
    remaining_formats = iter(reading_formats)
    decoders = tuple(
        decoder
        for sensor in sensors.sensors
        for decoder in sensor.create_decoders(list(islice(remaining_formats, sensor.axis_count)))
    )
    goal_states = np.rint(task.compute_state_error(task.goal_states) / formats.state_scale)
    return RigTables(
        decoders=decoders or (create_identity_decoder(),) * task.nx,
        reading_states=sensors.state_indices,
        reading_scale=reading_units,
        is_circular_reading=is_circular_reading,
        biased_readings=estimator.biased_readings,
        state_scale=units,
        is_circular=np.array([state_format.is_circular for state_format in state_formats]),
        initial_estimate=np.rint(initial_error / units).clip(-INT16_MAX, INT16_MAX).astype(int),
        initialization=quantize_initialization(estimator.initialization, units, reading_units),
        limits=limits.T.astype(int),
        grid=estimator.grid,
        models=models,
        model_shift=model_shift,
        outputs=outputs.swapaxes(0, 1),
        output_shifts=output_shifts,
        gains=gains,
        gain_shift=gain_shift,
        innovation_limits=np.ceil(innovation_limits).clip(max=INT16_MAX).astype(int),
        delay_periods=delay_periods,
        delay_fraction=delay_fraction,
        max_speeds=(np.clip(max_speeds, 1, 2**29) * actuation.steppers).astype(int),
        holds=quantize_holds(plant, units),
        guards=quantize_guards(plant, formats, units),
        monitors=create_monitors(sensors, estimator, is_used, reading_units, task.period),
        traction=quantize_traction(plant, formats, units[: task.nx]),
        goal_states=goal_states.astype(int).astype(np.int16),  # half a turn wraps
        command_filter=quantize_command_filter(plant, formats),
        reference=quantize_reference(plant, formats) if plant.has_reference else None,
    )
