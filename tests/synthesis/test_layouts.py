"""The size search derives the other layouts of a tuned tree, and selects among them."""

import pytest
from support import load_example_plant, load_stored_controller
from tree_layouts import create_random_tree

import mbgen
from mbgen.policy import Policy, TreePartition
from mbgen.synthesis.growth import Regime, StudentGrower
from mbgen.synthesis.layouts import convert_layouts
from mbgen.synthesis.students import StudentTrainer


@pytest.mark.parametrize(
    ("changes", "expected_layout"),
    [((), "packed_tree"), (("budget.flash_bytes=170",), "compact_tree")],
)
def test_search_selects_the_layout_for_the_budget(monkeypatch, changes, expected_layout):
    stored = load_stored_controller("pendulum", 'method.lookup="tree"')
    search = "mbgen.synthesis.size_search"
    monkeypatch.setattr(f"{search}.train_teacher", lambda *_: stored.policy)
    monkeypatch.setattr(f"{search}.converge_policy", lambda _, policy, options: policy)
    monkeypatch.setattr(
        StudentGrower, "grow_student", lambda _, policy, __: (policy, Regime.DISTILLED)
    )
    monkeypatch.setattr(f"{search}.harden_policy", lambda _, policy: policy)
    monkeypatch.setattr(StudentTrainer, "train_student", lambda *_: stored.policy)

    plant = load_example_plant("pendulum", 'method.lookup="tree"', *changes)
    result = mbgen.compress_memory(plant, load_stored_controller("pendulum").records)
    assert result.chosen.policy.partition.name == expected_layout
    names = {candidate.policy.partition.name for candidate in result.candidates}
    assert ("compact_tree" in names) == bool(changes)


def test_layout_that_cannot_store_the_tree_is_skipped():
    spec, policy = create_random_tree("furuta", TreePartition)
    for leaf_count, expected in [(16, ["packed_tree", "compact_tree"]), (32, ["packed_tree"])]:
        resized = Policy(policy.task, policy.memory[[0] * leaf_count], policy.partition)
        layouts = convert_layouts(spec.formats, resized, True)
        assert [layout.partition.name for layout in layouts] == expected
