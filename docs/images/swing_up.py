"""Draw the README's figure: the emitted C of the cart-pole, swinging up from rest.

mbgen build examples/cartpole.toml --out build/cartpole
python docs/images/swing_up.py build/cartpole
"""

import sys
from pathlib import Path

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from mbgen import CompiledController, SilDevice, open_output
from mbgen.report.drawing import COLOURS, use_plot_style
from mbgen.report.scene import project_shapes
from mbgen.simulation import create_nominal_scenarios, run_scenarios

SECONDS = 2.2
INCHES, METRES = 10, 6.0  # figure width

artifacts = open_output(sys.argv[1])
plant, sil_device = artifacts.plant, SilDevice(artifacts.plant, artifacts.sources)
scenario = create_nominal_scenarios(plant, np.zeros((1, plant.task.nx)))
run = run_scenarios(plant, CompiledController(sil_device, sil_device), scenario, trace_count=1)
assert run.succeeded.all()
step_count = round(SECONDS / plant.task.period) + 1
times = plant.task.period * np.arange(step_count)

with use_plot_style():
    figure = Figure(figsize=(INCHES, 3.1))
    pose_axes = figure.add_axes((0, 0.38, 1, 0.62))
    input_axes = figure.add_axes((0.07, 0.15, 0.88, 0.2))

    # Each pose is drawn above its time on the x axis, so the cart (part 1) is omitted.
    x_offsets = METRES * (0.07 + 0.88 * times / times[-1])
    shapes = project_shapes(plant, run.states[0, :step_count])
    cart_positions = next(item for item in shapes if item.part == 1).points.mean(axis=1)
    for shape in (item for item in shapes if item.part != 1):
        outlines = (
            shape.compute_outlines()
            - cart_positions[:, None]
            + np.c_[x_offsets, 0 * x_offsets][:, None]
        )
        for step in range(0, step_count, 2):
            colour = colormaps["Blues"](0.35 + 0.6 * step / step_count)
            width = 2 * shape.radius * 72 * INCHES / METRES
            pose_axes.plot(*outlines[step].T, color=colour, lw=width, solid_capstyle="round")
            pose_axes.plot(*outlines[step, 0], "o", color=colour, ms=width, mew=0)
    pose_axes.plot(x_offsets[[0, -1]], [0, 0], color=COLOURS["other"], lw=3, zorder=0)
    pose_axes.set(xlim=(0, METRES), ylim=(-0.575, 0.575), aspect=1)
    pose_axes.set_axis_off()

    input_axes.step(times, run.inputs[0, :step_count, 0], where="post", color=COLOURS["costly"])
    input_axes.set(xlim=(0, times[-1]), xlabel="time (s)", ylabel="force (N)")
    figure.savefig(Path(__file__).with_name("swing-up.png"), dpi=160)
