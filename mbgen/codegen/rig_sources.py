"""The runtime headers of `_init` and `_step`, and the template values that configure them."""

import numpy as np

from mbgen.codegen.goal_sources import GoalConstants, list_goal_rows
from mbgen.codegen.sparse_filter import create_sparse_filter_values
from mbgen.fixed_point import INT16_MAX, FixedPointFormats, RigTables
from mbgen.fixed_point.monitors import compute_monitor_periods
from mbgen.fixed_point.reference import ReferenceTables
from mbgen.fixed_point.traction import TractionTables
from mbgen.resources import read_runtime_headers
from mbgen.system import Decoder
from mbgen.task import Plant

_RUNTIME_PARTS = ("rig", "sensors", "observer", "supervisor", "actuation", "scaled", "step")


def read_rig_headers(rig: RigTables) -> dict[str, str]:
    """Return the hand-written headers that `rig` needs, by file name."""
    decoder_headers = {f"mbgen_{decoder.kind}.h": decoder.source for decoder in rig.decoders}
    parts = _RUNTIME_PARTS + ("reference",) * bool(rig.reference)
    parts += ("traction",) * bool(rig.traction) + ("hold",) * bool(rig.holds)
    parts += ("guard",) * bool(rig.guards)
    parts += ("sectors", "sparse_filter" if rig.is_sparse else "dense_filter")
    parts += ("goals",) * (len(rig.goal_states) > 1)
    parts += ("monitor",) * bool(rig.monitors) + ("angle",) * bool(rig.initialization.tilts)
    names = [f"mbgen_{part}.h" for part in parts]
    names += [name for decoder in rig.decoders for name in decoder.dependencies]
    return read_runtime_headers(names) | decoder_headers


def create_rig_values(
    plant: Plant, formats: FixedPointFormats, rig: RigTables
) -> dict[str, object]:
    """Return the variables of the templates `c/rig.h` and `c/loop.h`."""
    sensors, nx = plant.sensors, len(rig.state_scale)
    state_offsets = np.cumsum([0, *(decoder.state_size for decoder in rig.decoders)]).tolist()

    # A state on which no row depends, such as a cart's position, is not a term.
    is_term = np.concatenate([rig.models, rig.outputs], axis=1).any(axis=(0, 1))
    is_term[nx:] = True
    filter_values: dict[str, object] = {
        "sectors": [
            {"model": model[:, is_term].tolist(), "gain": gain.tolist()}
            for model, gain in zip(rig.models, rig.gains, strict=True)
        ]
    }
    if rig.is_sparse:
        filter_values = create_sparse_filter_values(rig, np.flatnonzero(is_term))

    input_columns = (*formats.input_limits, formats.equilibrium_input, formats.deadband)
    direct_readings = [(i, state) for i, state in enumerate(rig.reading_states) if state >= 0]
    positions = [(i, state) for i, state in direct_readings if sensors.position_mask[i]]
    has_limit = (rig.limits != (-INT16_MAX - 1, INT16_MAX)).any(axis=1)
    estimated_states = np.setdiff1d(np.arange(nx), rig.reading_states[sensors.position_mask])
    sector_fields = list(zip(rig.grid.bits, rig.grid.shifts.tolist(), strict=True))
    sector_fields += [(0, 0)] * (nx - len(sector_fields))
    lists: dict[str, object] = {
        "readings": [  # gcc warns of a pointer past the array, even if the decoder has no state
            (
                i,
                decoder.kind,
                state_offsets[i] if decoder.state_size else 0,
                _get_decoder_argument(plant, decoder, i),
            )
            for i, decoder in enumerate(rig.decoders)
        ],
        "states": list(enumerate(rig.initial_estimate)),
        "sector_angles": [(i, *field) for i, field in enumerate(sector_fields) if field[0]],
        "state_terms": [
            (term, i, *sector_fields[i]) for term, i in enumerate(np.flatnonzero(is_term[:nx]))
        ],
        "direct_readings": direct_readings,
        "initial_readings": [
            (i, state)
            for i, state in direct_readings
            if sensors.pose_mask[state]
            and sensors.reading_sensors[i] is sensors.find_state_sensor(state)
        ]
        if sensors.reading_count
        else [(i, i) for i in np.flatnonzero(plant.task.active_state_mask)],
        "reading_limits": [(i, *rig.limits[state]) for i, state in positions if has_limit[state]],
        "estimate_limits": [(i, *rig.limits[i]) for i in estimated_states if has_limit[i]],
        "inputs": np.c_[np.arange(len(rig.max_speeds)), *input_columns, rig.max_speeds].tolist(),
    }
    if filters := rig.command_filter:
        columns = (formats.equilibrium_input, filters.gains, filters.max_changes)
        lists["filters"] = np.c_[np.arange(len(filters.gains)), *columns].tolist()
    if rig.holds:
        lists["holds"] = [(index, *hold) for index, hold in enumerate(rig.holds)]
    if rig.traction:
        lists |= _list_traction_rows(formats, rig.traction)
    goal_constants = GoalConstants()
    lists |= list_goal_rows(rig, goal_constants)
    lists["monitors"] = _list_monitor_rows(rig)
    if rig.reference:
        lists |= _list_reference_rows(plant, rig.reference, goal_constants)
    return filter_values | {
        "goal_constants": goal_constants.list_rows(),
        "bias_names": [sensors.names[index] for index in rig.biased_readings],
        "disturbance_names": plant.disturbances.names,
        "monitor_periods": compute_monitor_periods(plant.task.period),
        "reading_names": sensors.names,
        "decoder_state_size": max(state_offsets[-1], 1),  # C has no empty array
        "history_length": max(rig.delay_periods + 1, 2),
        "circular_mask": sum(1 << i for i in np.flatnonzero(rig.is_circular).tolist()),
        "lists": lists,
    }


def _get_decoder_argument(plant: Plant, decoder: Decoder, index: int) -> str:
    if not decoder.reads_all_axes:
        return f"counts[{index}]"
    sensors = plant.sensors.reading_sensors
    return f"&counts[{[sensor is sensors[index] for sensor in sensors].index(True)}]"


def _list_monitor_rows(rig: RigTables) -> list[tuple[object, ...]]:
    """Return the list of `mbgen_monitor.h`."""
    is_used, rows = rig.gains.any(axis=(0, 1)), list[tuple[object, ...]]()
    for index, monitor in enumerate(rig.monitors):
        reading = monitor.reading_index
        innovation = f"innovation[{reading}]" if is_used[reading] else 0
        bounds = monitor.max_innovation, *(monitor.count_range or ("INT32_MIN", "INT32_MAX"))
        rows.append((index, reading, innovation, *bounds, monitor.noise_periods))
    return rows


def _list_reference_rows(
    plant: Plant, reference: ReferenceTables, goal_constants: GoalConstants
) -> dict[str, object]:
    """Return the lists of `mbgen_reference.h`. A term is (its index, its coefficient)."""
    task, setpoints = plant.task, plant.task.setpoints
    rows = [
        (shift, [(i, goal_constants.create_expression(v)) for i, v in enumerate(row) if v.any()])
        for shift, row in zip(
            reference.shifts, np.moveaxis(reference.coefficients, 0, -1), strict=True
        )
    ]
    ramps = reference.ramp_steps, reference.ramp_bursts
    columns = (setpoints.state_indices, *reference.setpoint_bounds, *ramps)
    is_gate = task.wrap & task.active_state_mask & ~setpoints.sensitivity[: task.nx].any(axis=1)
    return {
        "setpoints": np.c_[np.arange(len(setpoints)), *columns].tolist(),
        "gate_angles": np.argwhere(is_gate).tolist(),
        "state_shifts": [(i, *row) for i, row in enumerate(rows[: task.nx]) if row[1]],
        "feedforwards": [(i, *row) for i, row in enumerate(rows[task.nx :])],
    }


def _list_traction_rows(formats: FixedPointFormats, traction: TractionTables) -> dict[str, object]:
    """Return the lists of `mbgen_traction.h`. A term is (its index, its coefficient)."""
    nu = len(formats.deadband)
    state_terms, input_terms = (
        [[(index, value) for index, value in enumerate(row) if value] for row in rows]
        for rows in np.hsplit(traction.coefficients, [-nu])
    )
    input_columns = (*formats.input_limits, formats.deadband, traction.corrections)
    return {
        "tyre_states": [([tyre], terms) for tyre, terms in enumerate(state_terms)],
        "tyre_inputs": [([i, *traction.bounds[i]], terms) for i, terms in enumerate(input_terms)],
        "corrections": np.c_[np.arange(nu), *input_columns].tolist(),
    }
