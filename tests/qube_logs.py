"""Telemetry of a `qube` with perturbed parameters, simulated directly in MuJoCo."""

import itertools
import math
from functools import cache

import mujoco
import numpy as np
from support import load_stored_controller

from mbgen.codegen import SilDevice
from mbgen.resources import EXAMPLES

TRUE_PARAMETERS = {
    "rig.delay_ms": 7.0,
    "overrides.damping.arm": 4e-4,
    "overrides.damping.pole": 3e-5,
    "rig.friction.arm": 5e-4,
    "rig.friction.pole": 1e-4,
    "overrides.gain.volts": 0.0046,
}
HEADER = "time_s,arm_counts,pole_counts,volts_u,status"
UNITS = {"volts": 5 / 32767}


@cache
def simulate_qube_log(seconds=3.0, pole=0.3, driver="pump", is_perturbed=True):
    """Return the (rows, 5) log of a run from rest. It shares no code with mbgen's closed loop."""
    model = mujoco.MjModel.from_xml_path(str(EXAMPLES / "qube.xml"))
    delay_ms = 5
    if is_perturbed:
        model.dof_damping = [
            TRUE_PARAMETERS[f"overrides.damping.{joint}"] for joint in ("arm", "pole")
        ]
        model.dof_frictionloss = [
            TRUE_PARAMETERS[f"rig.friction.{joint}"] for joint in ("arm", "pole")
        ]
        model.actuator_gainprm[0, 0] = TRUE_PARAMETERS["overrides.gain.volts"]
        delay_ms = round(TRUE_PARAMETERS["rig.delay_ms"])
    data = mujoco.MjData(model)
    data.qpos[1] = pole

    def read_counts():
        return np.rint(data.qpos * 2048 / math.tau).astype(int)

    control = {
        "pump": _create_energy_pump,
        "emitted": _create_compiled_controller,
        "off": lambda initial_counts: lambda current_counts: 0,
    }[driver](read_counts())
    rows, delay_queue = [], [0.0] * delay_ms  # one command per millisecond
    for row in range(round(200 * seconds)):
        u = round(control(read_counts()) / UNITS["volts"])
        rows.append([row / 200, *read_counts(), u, 0])
        volts = u * UNITS["volts"]
        delay_queue += 5 * [math.copysign(max(abs(volts) - 0.2, 0), volts)]
        for _ in range(5):
            data.ctrl = delay_queue.pop(0)
            mujoco.mj_step(model, data)
    return np.array(rows)


def _create_energy_pump(previous_counts):
    """Alternate energy pumping with free decay. This controller is independent of mbgen."""
    step_indices = itertools.count()

    def compute_voltage(current_counts):
        speed, previous_counts[:] = current_counts - previous_counts, current_counts
        direction = np.sign(speed[1] * math.cos(current_counts[1] * math.tau / 2048)) * (
            next(step_indices) % 300 < 170
        )
        return np.clip(-3 * direction - 0.004 * current_counts[0], -5, 5)

    return compute_voltage


def _create_compiled_controller(initial_counts):
    qube = load_stored_controller("qube")
    device = SilDevice(qube.spec.plant, qube.sources)
    step = device.start(initial_counts[None])
    return lambda current_counts: device.decode(step(current_counts[None])[0]).item()


def format_csv_lines(rows):
    return [HEADER, *(f"{t:.3f}," + ",".join(f"{n:.0f}" for n in values) for t, *values in rows)]


def write_lines(path, lines):
    path.write_text("\n".join(lines) + "\n", encoding="utf-8", newline="")
    return path
