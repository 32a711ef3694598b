"""SIGINT in real processes. Each blocked operation takes at least ten minutes on its own."""

import os
import shlex
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
from support import ROOT
from tiny import read_output_files, write_tiny_problem

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals")

TIMEOUT_S = 60
PRELUDE = """
import ctypes, pathlib, signal, sys, time
signal.signal(signal.SIGINT, signal.default_int_handler)

def signal_ready():
    pathlib.Path("ready").touch()

def block_in_c(*_):
    # Like a compiled loop, a deadlocked mutex releases the GIL and does not return on a signal.
    libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(128)
    libc.pthread_mutex_init(mutex, None)
    libc.pthread_mutex_lock(mutex)
    signal_ready()
    libc.pthread_mutex_lock(mutex)

def block_in_python(*_):
    signal_ready()
    for _ in range(60_000):
        time.sleep(0.01)

def swallow_interrupt():
    try:
        block_in_python()
    except KeyboardInterrupt:
        time.sleep(600)

def convert_interrupt():
    try:
        block_in_python()
    except KeyboardInterrupt as error:
        raise RuntimeError("converted") from error

def replace_solver(solve):
    import importlib
    module = importlib.import_module("mbgen.commands.build")
    module.collect = lambda plant, context: solve(context)

def run_cli(*arguments):
    from mbgen.cli import main
    sys.argv[1:] = arguments
    main()
"""
BUILD = 'run_cli("build", "tiny.toml", "--out", "out")'
# A tool that ignores SIGINT, creates a temporary file, and has a child of its own.
SLOW_TOOL = """
trap '' INT
[ "$1" = --version ] && exit
touch "$TMPDIR/intermediate.o"
sleep 600 &
echo $$ $! > {directory}/pids
touch {directory}/ready
wait
"""


@contextmanager
def interrupt_script(directory, script, send_signal=os.kill):
    """Run `script`, send SIGINT once it is ready, and yield its exit status and stderr."""
    (directory / "tmp").mkdir()
    environment = os.environ | {"PYTHONPATH": str(ROOT), "TMPDIR": str(directory / "tmp")}
    with subprocess.Popen(
        [sys.executable, "-c", PRELUDE + script],
        cwd=directory,
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        start_new_session=True,
    ) as process:
        try:
            deadline = time.monotonic() + 5 * TIMEOUT_S
            while not (directory / "ready").exists():
                assert process.poll() is None, process.stderr.read()
                assert time.monotonic() < deadline
                time.sleep(0.02)
            send_signal(process.pid, signal.SIGINT)
            _, stderr = process.communicate(timeout=TIMEOUT_S)
            yield process.returncode, stderr
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def write_slow_tool(directory):
    (directory / "tool.sh").write_text(SLOW_TOOL.format(directory=shlex.quote(str(directory))))
    return ["sh", str(directory / "tool.sh")]


def assert_tool_exited(directory):
    deadline = time.monotonic() + TIMEOUT_S
    for pid in map(int, (directory / "pids").read_text().split()):
        with suppress(psutil.NoSuchProcess):
            while psutil.Process(pid).status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline, f"process {pid} is still running"
                time.sleep(0.02)


@pytest.mark.parametrize(
    "solve",
    [
        "list(context.map(block_in_c, [0]))",
        "list(context.map(block_in_python, range(20)))",
        "block_in_c()",
        "swallow_interrupt()",
        "convert_interrupt()",
    ],
)
def test_sigint_exits_build_with_status_130(tmp_path, solve):
    write_tiny_problem(tmp_path)
    script = f"replace_solver(lambda context: {solve})\n{BUILD}"
    with interrupt_script(tmp_path, script) as result:
        assert result == (130, "Interrupted.\n")
    assert read_output_files(tmp_path / "out") == {}


def test_sigint_during_import_prints_no_traceback(tmp_path):
    script = "sys.addaudithook(lambda event, arguments: event == 'import' and "
    script += "arguments[0] in ('typer', 'numpy') and block_in_python())\nrun_cli('--help')"
    with interrupt_script(tmp_path, script) as result:
        assert result == (130, "Interrupted.\n")


@pytest.mark.parametrize("send_signal", [os.kill, getattr(os, "killpg", None)])
@pytest.mark.parametrize("solve", ["compile_source(0)", "list(context.map(compile_source, [0]))"])
def test_sigint_kills_compiler_and_removes_files(tmp_path, monkeypatch, solve, send_signal):
    write_tiny_problem(tmp_path)
    monkeypatch.setenv("MBGEN_CACHE", str(tmp_path / "cache"))
    script = f"""
from mbgen.toolchain import Compiler
def compile_source(_):
    Compiler({tuple(write_slow_tool(tmp_path))}, "").build({{"a.c": ""}}, [], ".so")
replace_solver(lambda context: {solve})
{BUILD}"""
    with interrupt_script(tmp_path, script, send_signal) as result:
        assert result == (130, "Interrupted.\n")
        assert_tool_exited(tmp_path)
    assert not [*tmp_path.glob("cache/tmp*"), *tmp_path.glob("tmp/*")]


@pytest.mark.parametrize(
    "call",
    [
        "ToolFlasher(command, pathlib.Path()).run()",
        "_run_qemu(command, pathlib.Path()).__enter__()",
    ],
)
def test_sigint_kills_flasher_and_emulator(tmp_path, call):
    script = f"""
from mbgen.boards.emulators import _run_qemu
from mbgen.boards.flashing import ToolFlasher
command = {write_slow_tool(tmp_path)}
try:
    {call}
except KeyboardInterrupt:
    sys.exit(7)
"""
    with interrupt_script(tmp_path, script) as result:
        assert result == (7, "")
        assert_tool_exited(tmp_path)


@pytest.mark.parametrize("task", ["block_in_c", "block_in_python"])
def test_thread_pool_is_reusable_after_interrupt(tmp_path, task):
    write_tiny_problem(tmp_path)
    script = f"""
import mbgen, threading
task_exited = threading.Event()
def run_task(_):
    try:
        {task}()
    finally:
        task_exited.set()
replace_solver(lambda context: list(context.map(run_task, [0])))
try:
    mbgen.build("tiny.toml", "out", mbgen.ExecutionContext(1))
except KeyboardInterrupt:
    if {task} is block_in_python:
        task_exited.wait()
    sys.exit(sum(mbgen.ExecutionContext(1).map(abs, [-3, -4])))
"""
    with interrupt_script(tmp_path, script) as result:
        assert result == (7, "")


def test_forced_exit_waits_for_write_rollback(tmp_path):
    script = """
import os
def sync_slowly(_):
    try:
        block_in_python()
    finally:
        time.sleep(2)
os.fsync = sync_slowly
run_cli("init", "pendulum", "project")
"""
    with interrupt_script(tmp_path, script) as result:
        assert result == (130, "Interrupted.\n")
    assert not (tmp_path / "project").exists()
