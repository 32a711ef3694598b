"""The report and the example programs of a controller with setpoints."""

import subprocess

from build_results import create_commanded_result
from commanded_plants import create_commanded_regulator
from harness import write_c_sources
from support import require_programs

from mbgen.boards.packages import create_package
from mbgen.report import render_page
from mbgen.report.page import render_control_loop


def test_page_shows_the_step_response():
    result = create_commanded_result("arm")
    [response], page = result.analysis.step_responses, render_page(result)
    assert result.summary.verdict.passed and "Step responses" in page
    assert f"<td>{response.settling_s:.3g} s</td>" in page
    assert "Reached its last setpoint" in page


@require_programs("gcc", "g++")
def test_example_programs_compile(tmp_path):
    spec, _, sources = create_commanded_regulator("cartpole", has_ramp=False)
    sketch = create_package("arduino", "rig", sources)["examples/Loop/Loop.ino"]
    programs = {
        "main.c": render_control_loop(spec.plant),
        "sketch.cpp": f"unsigned long micros();\n{sketch}",
    }
    write_c_sources(tmp_path, sources | programs)
    flags = ["-I.", "-Wall", "-Wextra", "-Wconversion", "-Werror", "-fsyntax-only"]
    for name, text in programs.items():
        assert "rig_set_setpoint(&controller, r)" in text
        subprocess.run(["gcc", *flags, name], cwd=tmp_path, check=True)
