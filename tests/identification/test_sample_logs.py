"""The files in logs/, through `replay_log` and `mbgen replay`."""

import json
from pathlib import Path

import pytest
from pydantic_core import to_json
from qube_logs import write_lines
from typer.testing import CliRunner

from mbgen import replay_log
from mbgen.cli.application import app
from mbgen.errors import InputError

LOG_DIRECTORY = Path(__file__).parent / "logs"


@pytest.fixture(scope="module")
def outputs(pendulum_out, qube_out):
    return {"pendulum": pendulum_out, "qube": qube_out}


@pytest.fixture
def replay(outputs, tmp_path, monkeypatch):
    """Replay a file by command and by function, check that both agree, and return the result."""
    monkeypatch.setattr("mbgen.report.replay_plot.save_replay_plot", lambda *_: None)

    def replay(example, path, **columns):
        options = [f"--column={signal}={source}" for signal, source in columns.items()]
        arguments = ["replay", str(outputs[example]), str(path), "--json", *options]
        process = CliRunner().invoke(app, arguments, catch_exceptions=False)
        result = replay_log(outputs[example], path, columns=columns)
        assert json.loads(process.stdout) == json.loads(to_json(result))
        return result

    return replay


def read_lines(name):
    return (LOG_DIRECTORY / name).read_text().splitlines()


@pytest.mark.parametrize("name", ["arrow_stamps.csv", "time_column.csv", "sparse.csv"])
def test_pendulum_log_gives_result_of_clean_log(replay, outputs, tmp_path, name):
    clean_lines = ["time_s,angle,torque", *read_lines("time_column.csv")[1:]]
    expected = replay_log(outputs["pendulum"], write_lines(tmp_path / "clean.csv", clean_lines))
    result = replay("pendulum", LOG_DIRECTORY / name)
    assert (result.rows, result.windows) == (119, expected.windows)
    assert result.distances["angle"].rms == expected.distances["angle"].rms < 1e-3


def test_times_with_two_decimals_are_read(replay, outputs, tmp_path):
    header, *rows = read_lines("two_decimals.csv")
    clean_lines = [f"{index / 200},{row.partition(',')[2]}" for index, row in enumerate(rows)]
    expected = replay_log(outputs["qube"], write_lines(tmp_path / "a.csv", [header, *clean_lines]))
    result = replay("qube", LOG_DIRECTORY / "two_decimals.csv")
    assert result.windows >= expected.windows - 1
    assert result.distances["pole"].rms == pytest.approx(expected.distances["pole"].rms, rel=0.2)
    assert "too few digits" in result.notes[0]


def test_spreadsheet_error_is_counted_as_unreadable(replay):
    assert replay("qube", LOG_DIRECTORY / "error_cell.csv").notes == [
        "Unreadable rows: 1; line 2 has time_s = '#DIV/0!', which is not a number."
    ]


def test_column_option_maps_names_and_units(replay, tmp_path):
    rows = [map(float, line.split(",")) for line in read_lines("time_column.csv")[1:]]
    lines = ["k,theta,cmd", *(f"{t * 1e6},{1000 * angle},{-u}" for t, angle, u in rows)]
    path = write_lines(tmp_path / "renamed.csv", lines)
    result = replay("pendulum", path, time="k:us", angle="theta:mrad", torque="cmd:-1")
    expected = replay("pendulum", LOG_DIRECTORY / "time_column.csv")
    assert result.distances["angle"].rms == pytest.approx(expected.distances["angle"].rms)


@pytest.mark.parametrize("options", [["--column=angle"], ["--column=angle=1", "--column=angle=2"]])
def test_malformed_column_option_is_rejected(options):
    with pytest.raises(InputError, match="SIGNAL=COLUMN"):
        CliRunner().invoke(app, ["replay", "out", "log.csv", *options], catch_exceptions=False)
