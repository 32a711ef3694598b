"""The emitted lookup, against a model in Python's integers and against the float definition."""

import ast
import re
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import load_stored_controller

from mbgen.codegen import ControllerSpec, SilDevice, emit_c
from mbgen.fixed_point import choose_formats, quantize_policy
from mbgen.memory import sample_regulator_motion
from mbgen.policy import Memory
from mbgen.simulation import Status

CASES = [
    (name, lookup)
    for name in ("pendulum", "qube")
    for lookup in ("nearest", "cc", "lc", "swlc", "tree")
]


def create_variant(name, lookup, folded):
    """Return a controller without a rig. Unless `folded`, its angle is a circular channel."""
    stored = load_stored_controller(name, f'method.lookup="{lookup}"')
    plant = stored.spec.plant
    actuation = replace(plant.actuation, deadband=0 * plant.actuation.deadband)
    plant = replace(plant, sensors=plant.sensors.create_state_feedback(), actuation=actuation)
    policy = stored.policy if folded else replace(stored.policy, symmetry_index=None)
    motion = sample_regulator_motion(plant, policy.memory)
    spec = ControllerSpec(plant, choose_formats(plant, policy, motion))
    return spec, policy, emit_c(spec, quantize_policy(spec.formats, policy))


def wrap_int16(value):
    return (value + 32768) % 65536 - 32768


def parse_tables(text):
    """Return the array initializers of the C `text` as nested lists."""
    text = re.sub(r"/\*.*?\*/|\.\w+ = ", "", text, flags=re.DOTALL)
    initializers = re.findall(r"MBGEN_FLASH = (.*?);", text, re.DOTALL)
    return [
        ast.literal_eval(initializer.replace("{", "[").replace("}", "]"))
        for initializer in initializers
    ]


def create_tree_model(formats, text):
    rows = np.array(parse_tables(text)[0], object) - 32768

    def compute_command(x):
        is_mirrored = formats.symmetry_index is not None and x[formats.symmetry_index] < 0
        values = rows @ [*(-1 - x[i] if is_mirrored else x[i] for i in formats.channels), 32768]
        while len(values) > len(formats.equilibrium_input):
            values = np.split(values[1:], 2)[values[0] >= 0]
        offsets = -1 - (values >> formats.shift) if is_mirrored else values >> formats.shift
        return np.clip(offsets + formats.equilibrium_input, *formats.input_limits)

    return compute_command


def create_scan_model(formats, text):
    weights, records = parse_tables(text)
    circular = formats.circular

    def compute_differences(z, centre):
        return [
            wrap_int16(v - c) * w // 65536 if i < circular else (v + 32768) * w // 65536 - c
            for i, (v, c, w) in enumerate(zip(z, centre, weights, strict=True))
        ]

    def estimate_cost(z, record):
        centre, _, value, shift, factor = record
        entries, d = iter(factor), compute_differences(z, centre)
        roots = [sum(next(entries) * g for g in d[row:]) >> shift for row in range(len(d))]
        return 256 * value + sum(min(abs(root), 8191) ** 2 for root in roots)

    def compute_command(x):
        is_mirrored = formats.symmetry_index is not None and x[formats.symmetry_index] < 0
        z = [-1 - x[i] if is_mirrored else x[i] for i in formats.channels]
        nearest = sorted(
            records, key=lambda record: sum(g * g for g in compute_differences(z, record[0]))
        )
        nearest = nearest[: formats.candidates]
        centre, laws = (
            min(nearest, key=lambda r: estimate_cost(z, r)) if nearest[1:] else nearest[0]
        )[:2]
        sign, z = -1 if is_mirrored else 1, [x[i] for i in formats.channels]
        terms = [wrap_int16(v - sign * centre[i]) if i < circular else v for i, v in enumerate(z)]
        sums = [np.dot(law, [*terms, sign * 32768]) >> formats.shift for law in laws]
        return np.clip(sums + formats.equilibrium_input, *formats.input_limits)

    return compute_command


@pytest.mark.parametrize("folded", [True, False])
@pytest.mark.parametrize(("name", "lookup"), CASES)
def test_c_matches_integer_model_and_float_policy(name, lookup, folded):
    spec, policy, sources = create_variant(name, lookup, folded)
    task, formats, rng = spec.plant.task, spec.formats, np.random.default_rng(0)
    sil_device = SilDevice(spec.plant, sources)

    boundary_values = rng.choice([-32768, -32767, -1, 0, 1, 32767], (100, task.nx))
    x = np.r_[
        boundary_values,
        rng.integers(-32768, 32768, (400, task.nx)) >> rng.integers(8, size=(400, 1)),
    ]
    model = (create_tree_model if lookup == "tree" else create_scan_model)(
        formats, sources[f"{name}.c"]
    )
    commands, statuses = sil_device.control(x)
    is_valid = statuses != Status.FAULT_STATE
    assert (x[~is_valid] == -32768).any(axis=1).all() and is_valid.mean() > 0.9
    assert np.array_equal(commands[is_valid], [model(row) for row in x[is_valid].tolist()])

    # The stated tolerance: 1% of the input's range, but for 0.5% of states on a cell's border.
    centres = policy.memory.errors[rng.integers(len(policy.memory), size=4000)]
    errors = centres * rng.uniform(-1, 1, centres.shape)
    states = task.goal + np.clip(errors, -32000 * formats.state_scale, 32000 * formats.state_scale)
    inputs = sil_device.decode(sil_device.control(sil_device.encode(states))[0])
    relative_errors = np.abs(inputs - policy(states)) / np.ptp(task.input_limits, axis=0)
    assert np.mean(relative_errors > 0.01) < 0.005


@given(st.integers(0, 2**32), st.floats(-6, 6), st.sampled_from(CASES))
def test_random_records_quantize_within_bounds(seed, power, case):
    stored = load_stored_controller(case[0], f'method.lookup="{case[1]}"')
    rng = np.random.default_rng(seed)
    perturbed = {
        k: v + 10**power * rng.normal(size=v.shape) for k, v in vars(stored.records).items()
    }
    partition, formats = stored.policy.partition, stored.spec.formats
    factors = 10 ** rng.uniform(-5, 5, partition.scales.shape)
    partition = replace(partition, scales=partition.scales * factors)
    if partition.is_tree:
        noise = 10**power * rng.normal(size=partition.splits.shape)
        partition = replace(partition, splits=partition.splits + noise)
    policy = replace(stored.policy, memory=Memory(**perturbed), partition=partition)
    quantize_policy(formats, policy).check_bounds(formats)


@pytest.mark.parametrize("field", ["laws", "splits", "centres", "weights"])
def test_emit_c_rejects_overflowing_table(field):
    stored = (
        load_stored_controller("qube", 'method.lookup="tree"')
        if field == "splits"
        else load_stored_controller("qube")
    )
    value = 32767 if field in ("laws", "splits") else 65535
    table = replace(stored.table, **{field: np.full_like(getattr(stored.table, field), value)})
    with pytest.raises(OverflowError):
        emit_c(stored.spec, table)
