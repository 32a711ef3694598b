import pytest
from support import load_example_plant, load_stored_controller

from mbgen.codegen import CompiledController, SilDevice
from mbgen.verification import find_margins, judge, run_robustness_tests


@pytest.fixture(scope="module")
def controller():
    sil_device = SilDevice(
        load_example_plant("pendulum"), load_stored_controller("pendulum").sources
    )
    return CompiledController(sil_device, sil_device)


def test_margins_separate_success_from_failure(controller):
    margins = find_margins(load_example_plant("pendulum"), controller)

    def measure_success_rate(change):
        return judge(load_example_plant("pendulum", change), controller, 60, seed=5)[0].score.rate

    for key, margin in (
        ("rig.delay_ms", margins.delay_ms),
        ("rig.zero_error.angle", margins.zero_offset),
    ):
        assert measure_success_rate(f"{key}={margin.most / 1.5}") == 1
        assert measure_success_rate(f"{key}={margin.most * 3}") < 1

    # At the goal, one count changes the input by the regulator's gain times that count.
    stored = load_stored_controller("pendulum")
    expected = abs(stored.records.gains[0, 0]) * stored.spec.formats.state_scale
    assert list(margins.one_count.values()) == pytest.approx(expected, rel=0.05)


def test_robustness_tests_detect_marginal_plant(controller):
    nominal = run_robustness_tests(load_example_plant("pendulum"), controller, 40)
    assert nominal.pushed.rate == nominal.mass_error.rate == 1
    assert (
        run_robustness_tests(
            load_example_plant("pendulum", "overrides.mass.bob=0.45"), controller, 40
        ).mass_error.rate
        < 1
    )
