"""One run, as serial monitors, ROS, scripts and spreadsheets write it."""

import math
import tracemalloc
from datetime import datetime, timedelta

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from qube_logs import HEADER, UNITS, format_csv_lines, simulate_qube_log, write_lines
from support import load_example_plant

from mbgen.errors import InputError
from mbgen.identification.log import read_log
from mbgen.identification.log_columns import Signal, select_columns

SI_SCALES = np.array([1, math.tau / 2048, math.tau / 2048, UNITS["volts"]])
START = datetime(2026, 3, 14, 9, 59, 59)
ROS_START_NS = 1_773_482_399_000_000_000


@pytest.fixture(scope="module")
def parse_log(tmp_path_factory):
    path, plant = tmp_path_factory.mktemp("logs") / "run.log", load_example_plant("qube")
    return lambda lines, **mapping: read_log(write_lines(path, lines), plant, UNITS, mapping)


def format_rows(header, template, rows=None):
    """Return the lines of the run: `header`, then `template` filled in for each row."""
    lines = header.splitlines()
    for index, row in enumerate(simulate_qube_log() if rows is None else rows):
        t, arm, pole, volts = (row[:4] * SI_SCALES).tolist()
        seconds, nanoseconds = divmod(ROS_START_NS + round(t * 1e9), 10**9)
        fields = {"i": index, "t": t, "ms": round(1000 * t), "late": t + 3e-4, "early": t - 3e-4}
        fields |= {"sec": seconds, "nsec": nanoseconds, "date": START + timedelta(seconds=t)}
        fields |= {"arm": arm, "pole": pole, "volts": volts, "deg": math.degrees(pole)}
        fields |= {"a": int(row[1]), "p": int(row[2]), "u": int(row[3]), "mv": 1000 * volts}
        lines += template.format(**fields).splitlines()
    return lines


def add_prefix(prefix):
    """Stamp each line with its time of arrival, which is in bursts."""
    return lambda: [
        prefix.format(START + timedelta(milliseconds=32 * (index // 7))) + line
        for index, line in enumerate(["# ready: send arm", *format_csv_lines(simulate_qube_log())])
    ]


def create_format(header, template, **mapping):
    return lambda: format_rows(header, template), mapping


SI_HEADER = "time_s,arm,pole,volts"
FORMATS = {
    "Arduino IDE": (add_prefix("{:%H:%M:%S.%f} -> "), {}),
    "PlatformIO": (add_prefix("{:%H:%M:%S.%f} > "), {}),
    "CoolTerm": (add_prefix("{:%Y-%m-%d %H:%M:%S}\t"), {}),
    "minicom": (add_prefix("[{:%Y-%m-%d %H:%M:%S.%f}] "), {}),
    "ROS logger": (add_prefix("[INFO] [{:%S.%f}] [rig]: "), {}),
    "ESP-IDF": (add_prefix("\x1b[0;32mI ({:%f}) rig: "), {}),
    "miniterm": (
        lambda: [
            "--- Miniterm on /dev/ttyACM0  115200,8,N,1 ---",
            *(
                f"{line}\N{SYMBOL FOR CARRIAGE RETURN}"
                for line in format_rows(SI_HEADER, "{t},{arm},{pole},{volts}")
            ),
            "--- exit ---",
        ],
        {},
    ),
    "PuTTY": create_format(
        f"=~=~=~= PuTTY log 2026.03.14 09:59:59 =~=~=~=\nLogging time arm pole volts\n{HEADER}",
        "{t},{a},{p},{u},0",
    ),
    "CoolTerm under a typed header": create_format(HEADER, "{date:%H:%M:%S}\t{t},{a},{p},{u},0"),
    "pyserial bytes": create_format(rf"b'{HEADER}\r\n'", r"b'{t},{a},{p},{u},0\r\n'"),
    "Python tuples": create_format(HEADER, "({t}, {a}, {p}, {u}, 0)"),
    "labels with decimal commas": (
        lambda: [
            line.replace(".", ",")
            for line in format_rows("", "t={t};arm={arm};pole={pole};volts={volts}")
        ],
        {},
    ),
    "millis()": create_format("millis\tarm_counts\tpole_counts\tvolts_u", "{ms}\t{a}\t{p}\t{u}"),
    "Serial Plotter": create_format("", "t:{ms},arm:{arm},pole:{pole},volts:{volts}"),
    "Serial Plotter without time": create_format(
        "", "{date:%H:%M:%S} -> arm:{arm} pole:{pole} volts:{volts}", time="row"
    ),
    "printf": create_format("", "t = {ms} ms, arm = {arm}, pole = {deg} deg, volts = {volts} V"),
    "JSON lines": create_format("", '{{"t": {t}, "arm": {arm}, "pole": {pole}, "volts": {volts}}}'),
    "Teleplot": create_format("", ">arm:{ms}:{arm}\n>pole:{ms}:{deg}§deg\n>volts:{ms}:{volts}|np"),
    "Teleplot without stamps": create_format(
        ">volts:3", ">time:{t}\n>arm:{arm}\n>pole:{pole}\n>volts:{volts}"
    ),
    "Teleplot export": create_format(
        "timestamp(ms),arm,pole (°),volts (V),", '"{ms}","{arm}","{deg}",,\n"{ms}",,,"{volts}",'
    ),
    "rostopic": create_format(
        "%time,field.header.seq,field.name0,field.position0,field.position1,field.effort0",
        "{sec}{nsec:09},{i},arm,{arm},{pole},{volts}",
        arm="field.position0",
        pole="field.position1",
        volts="field.effort0",
    ),
    "ros2 topic echo": create_format(
        "", "{sec},{nsec},,arm,pole,{arm},{pole},{volts}", time="1+2", arm="6", pole="7", volts="8"
    ),
    "PlotJuggler": create_format(
        "__time,/joints/arm/position,/joints/pole/position,/joints/pole/velocity,/volts/data,/imu",
        "{t},{arm},{pole},1,,\n{late},,,,{volts},\n{late},,,,,9.8",
    ),
    "one row for each value": create_format(
        "time,name,value", "{t},arm,{arm}\n{t},pole,{pole}\n{t},mode,on\n{late},volts,{volts}"
    ),
    "pandas": create_format(
        ",timestamp,arm_counts,pole_counts,volts_u", "{i},{date}+01:00,{a}.0,{p}.0,{u}.0"
    ),
    "MATLAB timetable": create_format(
        "Time,arm,pole,volts", "{t} sec,{arm},{pole},NaN\n{late} sec,NaN,NaN,{volts}"
    ),
    "numpy.savetxt": create_format("# t arm pole volts", "{t:.18e} {arm:.18e} {pole:.18e} {volts}"),
    "aligned columns": create_format(
        "", " {t:8.3f} {a:6} {p:6} {u:7}", time="1", arm="2:counts", pole_counts="3", volts_u="4"
    ),
    "units in the header": create_format(
        "Time [ms];Arm (counts);pole_deg;Volts (V)", "{ms};{a};{deg};{volts}"
    ),
    "units in a second row": create_format(
        "time,arm,pole,volts\n-,rad,deg,V", "{ms},{arm},{deg},{volts}"
    ),
    "quoted decimal commas": (
        lambda: [
            line.replace(".", ",")
            for line in format_rows(SI_HEADER, '"{t}","{arm}","{pole}","{volts}"')
        ],
        {},
    ),
    "other names and units": create_format(
        "tick,alpha,theta,drive,status",
        "{i},{arm},{deg},{mv},OK",
        time="tick:0.005",
        arm="Alpha",
        pole="theta:deg",
        volts="drive:1e-3",
        status="",
    ),
}


@pytest.mark.parametrize("name", FORMATS)
def test_format_gives_values_of_clean_log(parse_log, name):
    create_lines, mapping = FORMATS[name]
    log, expected = parse_log(create_lines(), **mapping), simulate_qube_log()[:, :4] * SI_SCALES
    row_count = len(log.times)
    assert row_count >= len(expected) - 1
    assert log.segments == [range(row_count)]
    values = np.c_[log.times - log.times[0], log.readings, log.inputs]
    np.testing.assert_allclose(values, expected[:row_count], atol=1e-6)
    assert not any("control period" not in note for note in log.notes)


@pytest.mark.parametrize(
    ("header", "template", "mapping", "cause"),
    [
        ("arm,pole,volts", "{arm},{pole},{volts}", {}, "no time column.*time=row"),
        ("", "{t},{arm},{pole},{volts}", {}, "no header row, so its columns are numbered 1 to 4"),
        ("x,y,z,w", "{t},{arm},{pole},{volts}", {}, "columns are x, y, z, w.*--column arm="),
        ("t,millis,arm,pole,volts", "{t},{ms},{arm},{pole},{volts}", {}, "two columns for time"),
        ("t,arm,pole (mm),volts", "{t},{arm},{pole},{volts}", {}, "from 'mm' to rad"),
        ("t,arm,pole,volts (%)", "{t},{arm},{pole},{volts}", {}, "from '%'.*volts=4:"),
        ("t,x_mm,pole,volts", "{t},{arm},{pole},{volts}", {"arm": "x_mm"}, "from 'mm' to rad"),
        (SI_HEADER, "{ms},{arm},{pole},{volts}", {}, "time=time_s:ms"),
        (SI_HEADER, "{t},{arm},{pole},{volts}", {"rod": "3"}, "Use one of arm, pole, volts, time"),
        (SI_HEADER, "{t},{arm},{pole},{volts}", {"arm": "9"}, "no column '9'"),
        (SI_HEADER, "{t},{arm},{pole},{volts}", {"arm": "pole"}, "selected for two signals"),
        (SI_HEADER, "{t},{arm},{pole},{volts}", {"arm": "arm:0"}, "Cannot convert"),
        (SI_HEADER, "{t},{arm},{pole},", {}, "volts .* has no values"),
        (SI_HEADER, '{t},{arm},{pole},"1,234"', {}, "digit grouping"),
        (SI_HEADER, "{t:.0f},{arm},{pole},{volts}", {}, "too few digits.*4 decimals"),
        (SI_HEADER, "{t},{arm},{pole},{volts}\n{t},{arm},{pole},{volts}", {}, "same value"),
        (SI_HEADER, "{early},,,{volts}\n{t},{arm},{pole},", {}, "own rows.*just before each"),
        (SI_HEADER, "{t},{arm},{pole},\n{t},,,{volts}\n{late},,,0", {}, "1,199 values, which"),
        (SI_HEADER, "{t:.2f},{arm},{pole},\n{t:.2f},,,{volts}", {}, "own rows.*too few digits"),
        ("", ">arm:{arm}\n>pole:{pole}\n>t:{t}\n>volts:{volts}", {}, "just before each sample"),
        (f"{SI_HEADER},status", "{t},{arm},{pole},{volts},OK", {}, "--column status="),
        (SI_HEADER, "{t},{arm},{pole},{volts}\ntime_s,pole,arm,volts", {}, "line 3 .* differs"),
    ],
)
def test_ambiguous_log_is_rejected_with_cause(parse_log, header, template, mapping, cause):
    with pytest.raises(InputError, match=cause):
        parse_log(format_rows(header, template), **mapping)


@pytest.mark.parametrize("names", [("time", "status"), ("1", "2"), ("t", "value"), ("x", "x_u")])
def test_model_names_take_precedence_over_conventional_names(tmp_path, names):
    path = write_lines(tmp_path / "log.csv", [",".join(["time_s", *names]), "0.5,7,8", "0.6,7,8"])
    selection = select_columns(path, [Signal(name, "") for name in names], {})
    assert [column.index for column in (*selection.time, *selection.signals)] == [0, 1, 2]
    assert selection.status is None


def test_arrival_times_are_rejected_as_irregular(parse_log):
    rows = simulate_qube_log().copy()
    rows[:, 0] = 0.0156 * np.ceil(rows[:, 0] / 0.0156)  # a host's clock tick
    lines = format_rows(SI_HEADER, "{t:.6f},{arm},{pole},{volts}", rows)
    with pytest.raises(InputError, match="irregular"):
        parse_log(lines)
    assert parse_log(lines, time="row").segments == [range(599)]


def test_unreadable_row_splits_log_without_time(parse_log):
    lines = format_rows("arm,pole,volts", "{arm},{pole},{volts}")
    lines[101] = lines[101][:5]
    assert parse_log(lines, time="row").segments == [range(100), range(100, 598)]


def test_implausible_magnitude_is_noted(parse_log):
    notes = parse_log(format_rows(SI_HEADER, "{t},{arm},{deg},{u}")).notes
    assert [note.split("--column ")[1] for note in notes] == ["pole=3:UNIT.", "volts=4:UNIT."]


def assert_segments_have_consecutive_rows(log, min_row_count):
    """The log's arm column must hold the row's index in the complete run, in milliradians."""
    indices = np.rint(1000 * log.readings[:, 0])
    assert all((np.diff(indices[segment]) == 1).all() for segment in log.segments)
    assert sum(len(segment) for segment in log.segments if len(segment) > 1) >= min_row_count


@given(
    st.sets(st.integers(0, 899), max_size=3),
    st.floats(0, 90),
    st.sampled_from(["{:.2f}", "{:.4g}"]),
)
def test_rounded_times_never_hide_lost_row(parse_log, lost_rows, start_s, time_format):
    lines = [
        f"{time_format.format(round(start_s, 3) + index / 200)},{index / 1000},0,0"
        for index in range(900)
        if index not in lost_rows
    ]
    assert_segments_have_consecutive_rows(
        parse_log([SI_HEADER, *lines]), 780 - 100 * len(lost_rows)
    )


@given(st.sets(st.integers(0, 599), max_size=12), st.booleans())
def test_lost_line_never_pairs_values_of_different_samples(parse_log, lost_lines, has_stamps):
    templates = [f">{name}:{{ms}}:{{value}}" for name in ("arm", "pole", "volts")]
    if not has_stamps:
        templates = [">time_ms:{ms}", *(text.replace("{ms}:", "") for text in templates)]
    lines = [
        template.format(ms=5 * index, value=index / 1000)
        for index in range(200)
        for template in templates
    ]
    log = parse_log([line for index, line in enumerate(lines) if index not in lost_lines])
    assert_segments_have_consecutive_rows(log, 150)
    rows = [row for segment in log.segments for row in segment[:-1]]
    np.testing.assert_array_equal(log.readings[rows], log.inputs[rows].repeat(2, axis=1))


def test_separate_rows_are_matched_within_each_run(parse_log):
    rows = simulate_qube_log().copy()
    rows[300:, 0] -= rows[300, 0]
    log = parse_log(format_rows(SI_HEADER, "{t},{arm},{pole},\n{late},,,{volts}", rows))
    assert log.segments == [range(300), range(300, 599)]
    np.testing.assert_allclose(log.inputs[:, 0], rows[:-1, 3] * UNITS["volts"])


def test_memory_per_row_is_bounded(tmp_path):
    row_count, plant = 5000, load_example_plant("qube")
    lines = [f"{index / 200},1,2,3,0,{'x' * 2000}" for index in range(row_count)]
    path = write_lines(tmp_path / "long.csv", [f"{HEADER},message", *lines])
    tracemalloc.start()
    try:
        log = read_log(path, plant, UNITS)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert log.segments == [range(row_count - 1)]
    assert peak_bytes < path.stat().st_size / 2
