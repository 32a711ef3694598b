"""Progress and log output when stderr is not a terminal."""

import re

from support import ROOT, run_mbgen

from mbgen.cli.progress import LineProgress


def test_line_progress_is_rate_limited(capsys):
    now_s = 0.0
    update_progress = LineProgress(lambda: now_s)
    for index in range(101):
        now_s = index / 4
        update_progress("Solve", index / 100)
    update_progress("Solve", 1.0)
    update_progress("Report", 0.0)
    assert [" ".join(line.split()) for line in capsys.readouterr().err.splitlines()] == [
        "0 s Solve: 0%",
        "10 s Solve: 40%",
        "20 s Solve: 80%",
        "25 s Solve: 100%",
        "25 s Report: 0%",
    ]


def test_piped_stderr_has_progress_and_verbose_log():
    result = run_mbgen("validate", ROOT / "tests/samples/v1", "--runs", "2", "--json", "--verbose")
    assert result.stdout.startswith("{")
    assert re.search(r"^ +\d+ s  Validate: 100%$", result.stderr, re.MULTILINE)
    assert " s  mbgen.verification.monte_carlo: " in result.stderr
    assert "\x1b" not in result.stderr
