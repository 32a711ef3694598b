import json

import mujoco
import numpy as np
import pytest
from support import run_mbgen

from mbgen.commands.replay import replay_log
from mbgen.errors import InputError


@pytest.fixture
def log(tiny_copy):
    """A log of the mass with more damping and less gain than its model, and one period of delay."""
    model = mujoco.MjModel.from_xml_path(str(tiny_copy.parent / "mass.xml"))
    model.dof_damping, model.actuator_gainprm[0, 0] = 0.6, 0.8
    data, rows = mujoco.MjData(model), ["time_s,x,force_u"]
    unit = json.loads((tiny_copy / "manifest.json").read_text())["inputs"]["force"]
    for step, u in enumerate(np.random.default_rng(0).integers(-30000, 30000, 60).repeat(3)):
        rows.append(f"{step / 10},{data.qpos[0]:.5f},{u}")
        mujoco.mj_step(model, data)
        data.ctrl = u * unit
    path = tiny_copy.parent / "run 1.csv"
    path.write_text("\n".join(rows))
    return path


def test_printed_toml_corrects_problem_file(tiny_copy, log):
    process = run_mbgen("replay", tiny_copy, log, "--fit")
    assert process.returncode == 0, process.stderr
    assert "rig.friction.x not determined" in " ".join(process.stdout.split())
    assert log.with_name("run 1.replay.png").read_bytes().startswith(b"\x89PNG")
    initial_rms = replay_log(tiny_copy, log).distances["x"].rms

    with (tiny_copy.parent / "tiny.toml").open("a") as problem:
        problem.write(process.stdout[process.stdout.index("# Put") :])
    corrected_result = json.loads(run_mbgen("replay", tiny_copy, log, "--fit", "--json").stdout)
    assert corrected_result["distances"]["x"]["rms"] < 1e-4 < initial_rms / 30
    stated_values = {
        key: parameter["stated"]
        for key, parameter in corrected_result["fitted"]["parameters"].items()
    }
    expected = {"rig.delay_ms": 100, "overrides.damping.x": 0.6, "overrides.gain.force": 0.8}
    assert stated_values == pytest.approx(expected | {"rig.friction.x": 0}, rel=0.01)


def test_replay_uses_snapshot_without_problem_file(tiny_copy, log):
    from_problem_file = replay_log(tiny_copy, log)
    from_problem_file.problem_file.unlink()
    from_snapshot = replay_log(tiny_copy, log)
    assert (from_snapshot.problem_file, from_snapshot.distances) == (
        None,
        from_problem_file.distances,
    )


def test_invalid_paths_are_rejected(tiny_copy, log):
    with pytest.raises(InputError, match="Cannot draw"):
        replay_log(tiny_copy, log, plot=log)
    with pytest.raises(InputError, match="Cannot read"):
        replay_log(tiny_copy, log.with_name("missing.csv"))
