import json

import pytest
from matplotlib.image import imread
from support import run_mbgen
from tiny import write_tiny_problem

from mbgen.commands.compare import compare
from mbgen.errors import InputError

CONTROLLER_NAMES = ["LQR", "Receding DDP", "Value iteration", "CC", "LC", "SWLC", "mbgen"]


def test_all_controllers_match_lqr_where_it_is_optimal(tmp_path):
    problem, plot_directory = write_tiny_problem(tmp_path), tmp_path / "new" / "plots"
    changes = ["--set", "inputs.force.weight=3", "--set", "success.within_s=8"]
    process = run_mbgen(
        "compare", problem, "--runs", 8, "--figures", plot_directory, "--json", *changes
    )
    assert process.returncode == 0, process.stderr
    comparison = json.loads(process.stdout)
    assert comparison["yardstick"] == "Value iteration"
    assert [result["name"] for result in comparison["contenders"]] == CONTROLLER_NAMES
    assert [result["score"]["successes"] for result in comparison["contenders"]] == [
        40,
        8,
        *[40] * 5,
    ]
    for result in comparison["contenders"]:
        assert result["cost_ratio"] == pytest.approx(1, abs=0.01)
    assert [result["solutions"] for result in comparison["contenders"][3:6]] == [0, 0, 0]
    assert {path.name for path in plot_directory.iterdir()} == {
        f"tiny-{name}.png" for name in ("phase", "strobe", "values")
    }
    assert all(imread(path)[..., :3].std() > 0.03 for path in plot_directory.iterdir())


def test_infeasible_problem_gives_table_without_costs(tmp_path):
    changes = ["inputs.force.limit=[-0.01, 0.01]", "states.x.start=[5, 6]"]
    changes += ["horizon_s=0.3", "success.within_s=0.3"]
    arguments = [argument for change in changes for argument in ("--set", change)]
    process = run_mbgen("compare", write_tiny_problem(tmp_path), "--runs", 2, *arguments)
    assert process.returncode == 0, process.stderr
    lines = [line.strip() for line in process.stdout.splitlines()][-len(CONTROLLER_NAMES) :]
    for name, line in zip(CONTROLLER_NAMES, lines, strict=True):
        assert line.startswith(name)
        assert line.split()[-3:] == ["0%", "-", "-"]


def test_invalid_arguments_are_rejected_early(tmp_path):
    problem = write_tiny_problem(tmp_path)
    with pytest.raises(InputError, match="at least one"):
        compare(problem, runs=0)
    with pytest.raises(InputError, match="x, x_vel"):
        compare(problem, start=[1.0])
    process = run_mbgen("compare", problem, "--figures", problem)
    assert (process.returncode, "Traceback" in process.stderr) == (2, False)
