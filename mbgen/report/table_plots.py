"""Plots of the table: the regions of its records, and the effects of its size and quantization."""

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, NullLocator

from mbgen.analysis import QuantizationComparison, RecordRegions
from mbgen.arrays import Floats, Ints
from mbgen.artifacts.summary import Summary
from mbgen.report.drawing import COLOURS, MUTED_COLOUR, TEXT_COLOUR, create_panels
from mbgen.report.formatting import format_state_label
from mbgen.task import Plant

_MAX_LABEL_COUNT = 24
_LABEL_BOX_STYLE = {
    "boxstyle": "round,pad=0.12",
    "facecolor": "white",
    "alpha": 0.8,
    "linewidth": 0,
}


def plot_records(plant: Plant, regions: RecordRegions) -> Figure:
    """Plot record usage, and the regions: a map for two active states, otherwise a projection."""
    figure, (map_axes, usage_axes) = create_panels(2, 2, 3.2)
    centres, record_indices = regions.centres, regions.sample_records
    record_count, (width, height) = len(centres), regions.extents
    if regions.grid_records is not None:
        colours = _get_record_colours(regions.grid_records)
        extent = (-width, width, -height, height)
        map_axes.imshow(colours, extent=extent, origin="lower", aspect="auto", interpolation="none")
    else:
        x_errors, y_errors = regions.samples.T
        colours = _get_record_colours(record_indices)
        map_axes.scatter(x_errors, y_errors, 7, colours, linewidths=0, rasterized=True)

    map_axes.plot(*centres.T, ".", color=TEXT_COLOUR, markersize=4)
    for index, (x, y) in enumerate(centres.tolist() if record_count <= _MAX_LABEL_COUNT else []):
        map_axes.annotate(
            str(index), (x, y), (4, 3), textcoords="offset points", bbox=_LABEL_BOX_STYLE
        )
    xlabel, ylabel = (
        f"error in {format_state_label(plant, state_index)}"
        for state_index in regions.state_indices
    )
    map_axes.set(xlim=(-width, width), ylim=(-height, height), xlabel=xlabel, ylabel=ylabel)
    map_axes.set_title("The record that acts")

    percentages = 100 * np.bincount(record_indices, minlength=record_count) / len(record_indices)
    usage_axes.bar(
        range(record_count), percentages, color=_get_record_colours(np.arange(record_count))
    )
    usage_axes.xaxis.set_major_locator(MaxNLocator(12, integer=True, min_n_ticks=1))
    usage_axes.set(xlabel="record", ylabel="% of steps", title="Its share of the way to the goal")
    return figure


def _get_record_colours(records: Ints) -> Floats:
    """Return an RGBA colour per record index: a cycle of ten saturated, then ten light hues."""
    return np.asarray(0.2 + 0.8 * colormaps["tab20"](2 * (records % 10) + records // 10 % 2))


def plot_table_sizes(summary: Summary, required_rate: float) -> Figure:
    """Plot the candidates' mean cost and failure rate against flash size.

    `required_rate` is the required success rate, from 0 to 1.
    """
    figure, (cost_axes, failure_axes) = create_panels(2, 2, 2.2, "flash (bytes)")
    sizes = sorted(summary.sizes, key=lambda size: size.flash_bytes)
    flash = np.array([size.flash_bytes for size in sizes])
    is_tree = np.array([size.tree for size in sizes], bool)
    rates = np.array([size.failure_rate for size in sizes])

    # Omit the cost of a table that often fails: its mean excludes the difficult initial states.
    costs = np.array([size.mean_cost for size in sizes], float)
    costs[rates > rates.min() + 0.02] = np.nan
    for axes, values in ((cost_axes, costs), (failure_axes, 100 * rates)):
        for rows, style, kind in ((~is_tree, ":s", "scanned"), (is_tree, "-o", "in a tree")):
            if rows.any():
                axes.plot(flash[rows], values[rows], style, c=COLOURS["typical"], ms=4, label=kind)
        axes.axvline(
            summary.footprint.flash_bytes, color=TEXT_COLOUR, linewidth=0.8, label="this build"
        )
        axes.margins(0.08, 0.2)
    for size, value in zip(sizes, costs, strict=True):
        coordinates = (size.flash_bytes, value)
        cost_axes.annotate(
            str(size.records), coordinates, (3, 5), textcoords="offset points", color=MUTED_COLOUR
        )
    cost_axes.set(title="Mean cost, with the number of records", xlim=failure_axes.get_xlim())
    cost_axes.legend(loc="upper right")

    failure_axes.set_yscale("symlog", linthresh=0.01, linscale=0.5)
    failure_axes.axhline(
        100 * (1 - required_rate), color=MUTED_COLOUR, linestyle=":", label="pass mark"
    )
    failure_axes.set(title="Failed runs (%)", ylim=(-0.003, 130))
    failure_axes.yaxis.set_major_formatter("{x:g}")
    failure_axes.legend(loc="upper right")
    return figure


def plot_quantization_error(comparison: QuantizationComparison, input_ranges: Floats) -> Figure:
    """Plot fixed-point against float: input differences, relative to `input_ranges`, and costs."""
    figure, (command_axes, cost_axes) = create_panels(2, 2, 2.2)
    difference_percentages = np.maximum(
        100 * (comparison.differences / input_ranges).max(axis=1), 1e-4
    )
    percentiles = np.linspace(0, 100, 401)
    command_axes.plot(
        np.percentile(difference_percentages, percentiles), percentiles, color=COLOURS["typical"]
    )
    command_axes.set(xscale="log", xlim=(1e-4, 100), ylabel="% of steps")
    command_axes.set(xlabel="% of the input's range", title="Commands that agree to within")
    command_axes.xaxis.set_major_formatter("{x:g}")
    command_axes.xaxis.set_minor_locator(NullLocator())

    both_succeeded = comparison.integer.succeeded & comparison.floating.succeeded
    for rows, colour in (
        (both_succeeded, COLOURS["typical"]),
        (~both_succeeded, COLOURS["failed"]),
    ):
        cost_axes.plot(
            comparison.floating.costs[rows], comparison.integer.costs[rows], ".", color=colour
        )
    cost_axes.axline((0, 0), slope=1, color=MUTED_COLOUR, linewidth=0.6, zorder=1)
    cost_axes.set(xlabel="in floats", ylabel="in integers", title="Cost of each run")
    return figure
