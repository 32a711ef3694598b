"""The golden vectors, and the check of the format version."""

import re
import subprocess

import pytest
from harness import inject_fault, write_c_sources
from support import load_stored_controller, require_programs

from mbgen.commands.selftest import add_selftest

STRICT_FLAGS = ["-Wall", "-Wextra", "-Wconversion", "-Werror"]
INCLUDES = '#include "pendulum_selftest.h"\n#include "qube_selftest.h"\n'
HOST_MAIN = INCLUDES + "int main(void) { return !!pendulum_selftest() + 2 * !!qube_selftest(); }\n"
AVR_MAIN = (
    INCLUDES
    + """
#include <avr/interrupt.h>
#include <avr/sleep.h>

int main(void)
{
    const char text[] = {'=', pendulum_selftest() ? 'F' : 'P', qube_selftest() ? 'F' : 'P', '\\n'};
    UCSR0B = 1 << TXEN0;
    for (int i = 0; i < 4; i++) {
        loop_until_bit_is_set(UCSR0A, UDRE0);
        UDR0 = (uint8_t)text[i];
    }
    cli();
    sleep_mode();
}
"""
)


@pytest.fixture(scope="module")
def sources():
    """The files of a tree and of a scan with `_step`, in one directory."""
    pendulum, qube = (
        add_selftest(stored.spec, stored.policy, stored.sources)
        for stored in (
            load_stored_controller("pendulum", 'method.lookup="tree"'),
            load_stored_controller("qube"),
        )
    )
    return pendulum | qube


def compile_program(directory, sources, *command):
    units = write_c_sources(directory, sources)
    command = [*command, *STRICT_FLAGS, *units, "-o", "program"]
    return subprocess.run(command, cwd=directory, capture_output=True, text=True)


def run_selftests(directory, sources, command=("gcc", "-std=c99")):
    result = compile_program(directory, sources | {"main.c": HOST_MAIN}, *command)
    assert result.returncode == 0, result.stderr
    return subprocess.run([directory / "program"]).returncode


@require_programs("gcc", "g++")
@pytest.mark.parametrize("command", [("gcc", "-std=c99", "-pedantic", "-O2"), ("g++",)])
def test_two_selftests_pass_in_one_program(tmp_path, sources, command):
    assert run_selftests(tmp_path, sources, command) == 0


@require_programs("gcc")
@pytest.mark.parametrize(
    ("lookup", "pattern", "blank"),
    [
        ("nearest", r"\{\{[-\d, ]+\}\}\}", "{{0, 0, 0}}}"),
        ("tree", r"\{[\d, ]+\},", "{32768, 32768, 32768},"),
    ],
)
def test_selftest_detects_any_zeroed_law(tmp_path, lookup, pattern, blank):
    stored = load_stored_controller("pendulum", f'method.lookup="{lookup}"')
    main = '#include "pendulum_selftest.h"\nint main(void) { return pendulum_selftest(); }'
    sources = add_selftest(stored.spec, stored.policy, stored.sources) | {"main.c": main}
    laws = re.findall(pattern, sources["pendulum.c"])[-len(stored.table) :]
    assert len(laws) == len(stored.table)
    for law in laws:
        compile_program(
            tmp_path, inject_fault(sources, "pendulum.c", law, blank), "gcc"
        ).check_returncode()
        assert subprocess.run([tmp_path / "program"]).returncode


@require_programs("gcc")
def test_selftest_detects_estimator_fault(tmp_path, sources):
    shift = re.search(r"MBGEN_GAIN_SHIFT \d+", sources["qube_rig.h"])[0]
    assert (
        run_selftests(tmp_path, inject_fault(sources, "qube_rig.h", shift, "MBGEN_GAIN_SHIFT 24"))
        == 2
    )


@require_programs("avr-gcc", "simavr")
@pytest.mark.parametrize(("cast", "verdicts"), [("(int32_t)a", "=PP"), ("a", "=FF")])
def test_selftest_detects_16_bit_int_overflow(tmp_path, sources, cast, verdicts):
    program = inject_fault(sources, "mbgen_math.h", "(int32_t)a * b", f"{cast} * b") | {
        "main.c": AVR_MAIN
    }
    result = compile_program(tmp_path, program, "avr-gcc", "-std=gnu99", "-mmcu=atmega328p", "-Os")
    assert result.returncode == 0, result.stderr
    command = ["simavr", "-m", "atmega328p", "-f", "16000000", "program"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert verdicts in result.stdout + result.stderr


@require_programs("gcc")
@pytest.mark.parametrize(
    ("lookup", "file", "macro"),
    [
        ("nearest", "mbgen.h", "MBGEN_FORMAT"),
        ("nearest", "mbgen_lookup.h", "MBGEN_LOOKUP_FORMAT"),
        ("tree", "mbgen_tree.h", "MBGEN_LOOKUP_FORMAT"),
    ],
)
def test_runtime_format_mismatch_fails_to_compile(tmp_path, lookup, file, macro):
    sources = load_stored_controller("pendulum", f'method.lookup="{lookup}"').sources
    mismatched = inject_fault(sources, file, f"#define {macro} ", f"#define {macro} 9")
    result = compile_program(tmp_path, mismatched, "gcc", "-c")
    assert result.returncode and "Use the files of one build" in result.stderr
