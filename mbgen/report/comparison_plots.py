"""The plots of `mbgen compare`. Importing this loads matplotlib."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.patches import Polygon
from matplotlib.ticker import MaxNLocator

from mbgen.analysis import ValueFunctionSamples
from mbgen.arrays import Floats
from mbgen.report.drawing import (
    COLOURS,
    GOAL_COLOUR,
    TEXT_COLOUR,
    create_panels,
    save_figure,
    use_plot_style,
)
from mbgen.report.scene import project_shapes
from mbgen.simulation import SuccessStatistics
from mbgen.task import Plant

_MAX_STROBE_FRAMES = 30


def save_figures(
    output_directory: Path,
    plant: Plant,
    curves: Mapping[str, Sequence[SuccessStatistics]],
    trajectories: Mapping[str, Floats],
    receding_states: Floats,
    value_samples: ValueFunctionSamples | None,
) -> None:
    """Write each plot that applies to `plant` into `output_directory`, as PNG.

    `curves` and `trajectories` are keyed by controller name. `trajectories` and `receding_states`
    are states (steps, nx).
    """
    with use_plot_style():
        figures = {
            "phase": _plot_phase_portraits(plant, trajectories),
            "strobe": _plot_strobe(plant, receding_states),
        }
        if curves:
            figures["learning"] = _plot_learning_curves(curves)
        if value_samples:
            figures["values"] = _plot_value_function(plant, value_samples)
        for name, figure in figures.items():
            path = output_directory / f"{plant.name}-{name}.png"
            save_figure(figure, path, dpi=90, metadata={"Software": None})


def _plot_learning_curves(curves: Mapping[str, Sequence[SuccessStatistics]]) -> Figure:
    figure, (success_axes, cost_axes) = create_panels(2, 2, 2.2, "solutions stored")
    for (name, curve), marker in zip(curves.items(), "os^", strict=False):
        counts = np.arange(1, len(curve) + 1)
        line_style: dict[str, Any] = {"marker": marker, "ms": 4, "fillstyle": "none", "label": name}
        success_axes.plot(counts, [100 * score.rate for score in curve], **line_style)
        cost_axes.plot(counts, np.array([score.mean_cost for score in curve], float), **line_style)
    for axes, title in ((success_axes, "Success (%)"), (cost_axes, "Mean cost of the successes")):
        axes.set_title(title)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    success_axes.legend()
    return figure


def _plot_phase_portraits(plant: Plant, trajectories: Mapping[str, Floats]) -> Figure:
    """Plot each run in the state with the largest weighted initial error, and its derivative."""
    task, names, joint_count = plant.task, plant.layout.states, len(plant.layout.joints)
    initial_error = task.compute_state_error(next(iter(trajectories.values()))[0])
    x_index = int((task.state_weights * initial_error**2)[: joint_count or None].argmax())
    y_index = x_index + joint_count if joint_count else (x_index + 1) % task.nx
    figure, grid = create_panels(len(trajectories), 4, 1.5, names[x_index])
    for axes, (name, trajectory) in zip(grid, trajectories.items(), strict=True):
        axes.sharex(grid[0])
        axes.sharey(grid[0])
        trajectory = trajectory[np.isfinite(trajectory).all(axis=1)]
        goal = trajectory[-1] - task.compute_state_error(
            trajectory[-1]
        )  # unwrapped to the run's final revolution
        axes.plot(
            *trajectory[:, [x_index, y_index]].T,
            ".-",
            markersize=2.5,
            linewidth=0.6,
            color=TEXT_COLOUR,
        )
        axes.plot(*trajectory[0, [x_index, y_index]], "o", color=COLOURS["costly"])
        axes.plot(*goal[[x_index, y_index]], "*", color=GOAL_COLOUR)
        axes.set_title(name)
    grid[0].autoscale()
    for axes in grid[::4]:
        axes.set_ylabel(names[y_index])
    return figure


def _plot_strobe(plant: Plant, trajectory: Floats) -> Figure:
    """Plot the plant at equal intervals until it settles, from light to dark."""
    task, trajectory = plant.task, trajectory[np.isfinite(trajectory).all(axis=1)]
    settling_step = (
        np.flatnonzero(~task.is_at_goal(task.compute_state_error(trajectory))).max(initial=0) + 1
    )
    stride = math.ceil(settling_step / _MAX_STROBE_FRAMES)
    frames = trajectory[: settling_step + 1 : stride]
    figure, (axes,) = create_panels(1, 1, 3.0)
    shapes = project_shapes(plant, frames)
    circle = np.exp(1j * np.linspace(0, math.tau, 16, endpoint=False) + 0.01j)
    for frame, colour in enumerate(colormaps["Blues"](np.linspace(0.25, 1, len(frames)))):
        for shape in shapes:
            outline = (
                shape.compute_outlines()[frame] + shape.radius * np.c_[circle.real, circle.imag]
            )
            axes.add_patch(Polygon(outline, facecolor=colour, edgecolor="white", linewidth=0.3))
    axes.autoscale_view()
    axes.set_aspect("equal", "datalim")
    axes.set_title(f"Receding-horizon DDP, every {stride * task.period:.3g} s")
    return figure


def _plot_value_function(plant: Plant, samples: ValueFunctionSamples) -> Figure:
    """Plot the value function and its streamlines, with DDP's trajectories and cost-to-go."""
    task = plant.task
    figure, (field_axes, overlay_axes, value_axes) = create_panels(3, 3, 2.6)
    state_indices = np.flatnonzero(task.active_state_mask)
    (x_values, y_values), (dx, dy) = samples.axes, samples.state_changes
    field_axes.contourf(x_values, y_values, samples.values, 24, cmap="viridis")
    field_axes.set_title(f"Cost to go, from 0 (dark) to {samples.values.max():.3g}")
    for axes, colour in ((field_axes, "white"), (overlay_axes, COLOURS["other"])):
        axes.streamplot(x_values, y_values, dx, dy, color=colour, linewidth=0.5, arrowsize=0.5)
        axes.set(xlim=x_values[[0, -1]], ylim=y_values[[0, -1]])
        axes.set_xlabel(f"{plant.layout.states[state_indices[0]]}, less its goal")
        axes.set_ylabel(plant.layout.states[state_indices[1]])

    for path in samples.paths:
        value_axes.plot(path.optimal_costs, path.costs, ".", c=COLOURS["failed"], ms=2)
        wraparounds = (np.abs(np.diff(path.errors, axis=0)) * task.wrap > math.pi).any(axis=1)
        for segment in np.split(path.errors[:, state_indices], np.flatnonzero(wraparounds) + 1):
            overlay_axes.plot(*segment.T, color=COLOURS["failed"], linewidth=0.8)
    value_axes.axline((0, 0), slope=1, color=TEXT_COLOUR, linewidth=0.6)
    overlay_axes.set_title("DDP over value iteration's streamlines")
    value_axes.set(title="Cost to go along those paths", xlabel="value iteration", ylabel="DDP")
    return figure
