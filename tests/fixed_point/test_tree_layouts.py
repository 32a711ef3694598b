"""The packed and the compact tree, against models in unbounded integers and the float policy."""

import subprocess
from dataclasses import replace

import numpy as np
import pytest
from boards.helpers import STRICT_FLAGS
from harness import write_c_sources
from hypothesis import given
from hypothesis import strategies as st
from support import load_stored_controller, require_programs
from tree_layouts import LAYOUTS, convert_tree, create_random_tree

from mbgen.artifacts.policy_file import load_policy, pack_policy
from mbgen.boards import Target, load_board, measure
from mbgen.boards.footprint import EmulatedController
from mbgen.codegen import SilDevice, emit_c
from mbgen.execution.context import ExecutionContext
from mbgen.fixed_point import quantize_policy
from mbgen.policy import CompactTreePartition, PackedTreePartition
from mbgen.simulation import Status
from mbgen.synthesis.environment import TrainingEnvironment

EACH_LAYOUT = pytest.mark.parametrize("layout", LAYOUTS, ids=lambda layout: layout.name)


def compute_plane_values(formats, table, x, is_mirrored):
    """Return a value for each split, which is negative on the side of its first child."""
    if not hasattr(table, "splits"):
        return table.rows[: len(table) - 1, :-1].astype(object) @ [
            *(-x if is_mirrored else x),
            32768,
        ]
    z = np.roll((~x if is_mirrored else x)[formats.channels], -table.pivot_channel)
    splits = table.splits.astype(object)
    values = splits @ [z[0], z[1] // 32 * 32, *z[2:], 32768] + splits[:, 1] // 64
    return values - (splits[:, 0] > 0)  # a swapped split resolves a tie the other way


def compute_command(formats, table, x):
    is_mirrored = formats.symmetry_index is not None and x[formats.symmetry_index] < 0
    values, node = compute_plane_values(formats, table, x, is_mirrored), 0
    while node < len(values):
        node = 2 * node + 1 + (values[node] >= 0)
    leaf = node - len(values)
    laws, z = table.laws[leaf].astype(object), x[formats.channels]
    if hasattr(table, "splits"):
        sums = laws @ [*(~z if is_mirrored else z), 32768] + leaf
        sums = ~sums if is_mirrored else sums
    else:
        tags = table.rows[len(values) :, -1].reshape(len(table), -1)[leaf]
        sums = laws @ [*z, -32768] - 2 * tags if is_mirrored else laws @ [*z, 32768]
    sums = (sums >> formats.shift) + formats.equilibrium_input
    sums += np.clip(sums, -formats.deadband, formats.deadband)
    return np.clip(sums, *formats.input_limits).tolist()


def draw_states(nx, count):
    rng = np.random.default_rng(0)
    scaled = rng.integers(-32768, 32768, (count, nx)) >> rng.integers(8, size=(count, 1))
    boundaries = [-32768, -32767, -32513, -32512, -32511, -1, 0, 1, 32511, 32512, 32767]
    return np.r_[scaled, rng.choice(boundaries, (count // 4, nx))]


@EACH_LAYOUT
@pytest.mark.parametrize("name", ["pendulum", "furuta", "wheel", "quadrotor"])
def test_c_matches_integer_model(name, layout):
    spec, policy = create_random_tree(name, layout)
    table, x = quantize_policy(spec.formats, policy), draw_states(spec.plant.task.nx, 400)
    commands, statuses = SilDevice(spec.plant, emit_c(spec, table)).control(x)
    is_valid = statuses != Status.FAULT_STATE
    assert 0.9 < is_valid.mean() < 1
    expected = [compute_command(spec.formats, table, row) for row in x[is_valid]]
    assert commands[is_valid].tolist() == expected


@require_programs("avr-gcc")
@EACH_LAYOUT
@pytest.mark.parametrize("board", ["microbit", "uno"])
@pytest.mark.parametrize("name", ["pendulum", "qube"])
def test_every_core_matches_the_host(name, layout, board):
    spec, _, sources = convert_tree(name, layout)
    controller = EmulatedController(sources, spec.plant, Target.of(load_board(board)), "control")
    x = draw_states(spec.plant.task.nx, 100)
    commands, statuses = SilDevice(spec.plant, sources).control(x)
    results = [(controller.call(row)[0], controller.read_inputs().tolist()) for row in x]
    assert results == list(zip(statuses.tolist(), commands.tolist(), strict=True))
    assert set(statuses) == {Status.OK, Status.UNCOVERED, Status.FAULT_STATE}


@EACH_LAYOUT
def test_rollout_selects_the_records_of_the_float_policy(layout):
    spec, policy, _ = convert_tree("pendulum", layout)
    environment = TrainingEnvironment(spec, policy.memory, ExecutionContext(1))

    # Table 1 of the population is the policy. Table 0 has every split reversed.
    splits = np.multiply.outer([-1, 1], policy.partition.splits)
    records = policy.memory[np.tile(np.arange(len(policy)), (2, 1))]
    population = replace(policy, memory=records, partition=replace(policy.partition, splits=splits))
    pairs = np.ones(100, int), np.arange(100)
    rollouts = environment.run_policy(
        population, environment.draw_nominal_scenarios(100), pairs, True
    )
    trace = rollouts.trace[np.isfinite(rollouts.trace).all(axis=-1)]
    errors = policy.task.compute_state_error(policy.task.goal + trace[:, :-1])
    assert np.mean(policy.select_records(errors) == trace[:, -1]) > 0.97
    assert not rollouts.failed.any()


@require_programs("gcc", "g++")
@EACH_LAYOUT
@pytest.mark.parametrize("compiler", ["gcc -std=c99 -pedantic", "g++ -x c++"])
@pytest.mark.parametrize("name", ["pendulum", "qube"])
def test_c_compiles_without_warnings(tmp_path, name, compiler, layout):
    units = write_c_sources(tmp_path, convert_tree(name, layout)[2])
    subprocess.run([*compiler.split(), *STRICT_FLAGS, "-c", *units], cwd=tmp_path, check=True)


@given(st.integers(0, 2**32), st.floats(-6, 6), st.sampled_from(LAYOUTS))
def test_random_trees_are_within_bounds_and_keep_the_goal(seed, power, layout):
    spec, policy = create_random_tree("furuta", layout)
    rng, splits, records = np.random.default_rng(seed), policy.partition.splits, policy.memory
    splits = rng.normal(size=splits.shape) * 10 ** rng.uniform(-4, 4, splits.shape)
    splits[:, -1] = -np.abs(splits[:, -1])
    gains = 10**power * rng.normal(size=records.gains.shape)
    partition = replace(policy.partition, splits=splits)
    policy = replace(policy, memory=replace(records, gains=gains), partition=partition)
    table = quantize_policy(spec.formats, policy)
    table.check_bounds(spec.formats)
    assert (compute_plane_values(spec.formats, table, np.zeros(4, int), False) < 0).all()


@pytest.mark.parametrize(
    ("layout", "field"), [(PackedTreePartition, "splits"), (CompactTreePartition, "rows")]
)
def test_emit_c_rejects_overflowing_splits(layout, field):
    spec, policy, _ = convert_tree("qube", layout)
    table = quantize_policy(spec.formats, policy)
    with pytest.raises(OverflowError):
        emit_c(spec, replace(table, **{field: np.full_like(getattr(table, field), 32704)}))


@EACH_LAYOUT
def test_policy_file_keeps_the_layout(tmp_path, layout):
    _, policy, _ = convert_tree("pendulum", layout)
    (tmp_path / "policy.npz").write_bytes(pack_policy(policy))
    assert type(load_policy(tmp_path / "policy.npz", policy.task).partition) is layout


def test_each_layout_beats_the_plain_tree_on_a_cortex_m0():
    stored = load_stored_controller("pendulum", 'method.lookup="tree"')
    plain = measure(stored.sources, stored.spec.plant)
    packed, compact = (
        measure(convert_tree("pendulum", layout)[2], stored.spec.plant) for layout in LAYOUTS
    )
    assert packed.instructions < 0.75 * plain.instructions
    assert packed.flash_bytes <= plain.flash_bytes
    assert compact.flash_bytes < 0.75 * plain.flash_bytes


@require_programs("avr-gcc")
@EACH_LAYOUT
def test_qube_step_meets_its_budget_on_an_uno(layout):
    (spec, _, sources), uno = convert_tree("qube", layout), load_board("uno")
    footprint = measure(sources, spec.plant, Target.of(uno))
    assert footprint.cycles / uno.clock_hz <= 0.3e-3
    assert footprint.flash_bytes <= 3932
    assert footprint.ram_bytes <= 115
