"""`qube_step` against energy pumping with LQR on the same scenarios, and its Uno footprint."""

from benchmarks.markdown import Row, format_success_cells, format_table
from benchmarks.peers.pumping import EnergyPumpingController, tune_pumping
from benchmarks.runner import BenchmarkRunner, Build, draw_benchmark_scenarios
from mbgen.boards import Target, load_board, measure


def create_tables(runner: BenchmarkRunner, run_count: int = 6000) -> str:
    """Return Markdown tables of the results on `run_count` scenarios and of the footprint."""
    build = runner.build_example("qube")
    plant, scenarios = build.plant, draw_benchmark_scenarios(build.plant, run_count)
    parameters = runner.load_or_measure_peer(
        "qube-pumping",
        lambda: tune_pumping(build.create_training_environment(runner.context), runner.context),
    )
    controllers = {
        "mbgen's `qube_step`": build.controller,
        "Energy pumping and LQR": EnergyPumpingController(plant, parameters),
    }
    rows = [
        {
            "Controller": name,
            **format_success_cells(runner.evaluate_controller(plant, controller, scenarios)),
        }
        for name, controller in controllers.items()
    ]
    return f"{format_table(rows)}\n\n{format_table([_create_uno_row(build)])}"


def _create_uno_row(build: Build) -> Row:
    uno = load_board("uno")
    footprint = measure(build.artifacts.sources, build.plant, Target.of(uno))
    return {
        "`qube_init` and `qube_step` on": f"{footprint.core}, {uno.clock_hz / 1e6:g} MHz",
        "Flash, B": footprint.flash_bytes,
        "RAM, B": footprint.ram_bytes,
        "Worst step, cycles": footprint.cycles,
        "Worst step, ms": f"{1000 * (footprint.cycles or 0) / uno.clock_hz:.2f}",
    }
