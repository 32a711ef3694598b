"""Footprint measurements, and the validity of the worst-case bound."""

from dataclasses import replace

import numpy as np
import pytest
from boards.helpers import CORES, requires_avr, run_command
from support import load_stored_controller, require_programs

from mbgen.boards import CORTEX_M0, Target, UnicornCore, link_elf, load_board, measure
from mbgen.boards.emulated_cores import AvrCore
from mbgen.boards.footprint import EmulatedController
from mbgen.boards.worst_case import estimate_worst_case_cost
from mbgen.codegen import SilDevice, emit_c
from mbgen.errors import InputError


def compute_path_cost(controller, path):
    """Return the cost of `path`: cycles on an AVR, otherwise instructions."""
    core = controller.core
    return sum(
        map(core.count_cycles if isinstance(core, AvrCore) else core.count_instructions, path)
    )


def maximize_cost(cost, start, low, high, iteration_count):
    """Return the maximum `cost` in [`low`, `high`] that a random search from `start` finds."""
    rng, best, max_cost = np.random.default_rng(1), start, cost(start)
    for _ in range(iteration_count):
        step_sizes = 2.0 ** -rng.uniform(0, 10) * (high - low) * (rng.random(best.shape) < 0.4)
        trial = np.clip(best + step_sizes * rng.standard_normal(best.shape), low, high).astype(int)
        if (trial_cost := cost(trial)) >= max_cost:
            best, max_cost = trial, trial_cost
    return max_cost


def test_bound_combines_branches_from_different_traces():
    # A loop of 8 iterations, each with an optional branch. No trace takes it more than once.
    head, branch, tail = (0,), (1,), (2,)
    paths = [
        [
            block
            for iteration in range(8)
            for block in [head, *[branch] * (iteration == taken), tail]
        ]
        for taken in range(9)
    ]
    assert estimate_worst_case_cost(paths, {head: 3, branch: 10, tail: 1}.get) == 8 * 14


def test_variable_loop_is_bounded_by_max_iterations():
    head, inner, tail = (0,), (1,), (2,)
    lengths = [(1, 1, 1), (5, 1, 2), (1, 2, 1)]
    paths = [
        [b for n in loop_lengths for b in [head, *[inner] * n, tail]] for loop_lengths in lengths
    ]
    assert estimate_worst_case_cost(paths, lambda block: 1) == 3 * 7


@pytest.mark.parametrize("name", CORES)
def test_bound_holds_for_sorted_and_reversed_records(name):
    stored, target = load_stored_controller("qube"), Target.of(load_board(name))
    plant, rng, table = stored.spec.plant, np.random.default_rng(0), stored.table

    # 40 records, sorted by distance from the state 0. Few other states give the same order.
    rows = rng.integers(len(table), size=40)
    centres = rng.integers(table.weights, size=(40, 4))
    centres[:, 0] = rng.integers(32768, size=40)
    differences = np.c_[
        centres[:, 0] * int(table.weights[0]) / 65536, (centres - table.weights / 2)[:, 1:]
    ]
    centres = centres[np.argsort((differences**2).sum(axis=1))].astype(table.centres.dtype)
    table = replace(table, laws=table.laws[rows], estimates=table.estimates[rows])

    for order in (1, -1):
        sources = emit_c(stored.spec, replace(table, centres=centres[::order]))
        footprint = measure(sources, plant, target, "control")
        controller = EmulatedController(sources, plant, target, "control")
        states = [np.zeros(4), *rng.integers(-32768, 32767, (100, 4))]
        max_cost = max(compute_path_cost(controller, controller.call(x)[1]) for x in states)
        assert max_cost <= (footprint.cycles or footprint.instructions) < 1.1 * max_cost


@pytest.mark.parametrize("changes", [(), ('method.lookup="swlc"', "method.neighbors=4")])
@pytest.mark.parametrize("name", CORES)
def test_random_search_stays_within_bound(name, changes):
    stored, target = load_stored_controller("qube", *changes), Target.of(load_board(name))
    plant = stored.spec.plant
    footprint = measure(stored.sources, plant, target)
    controller = EmulatedController(stored.sources, plant, target, "step")
    host = SilDevice(plant, stored.sources)

    def compute_max_cost(increments):
        counts, max_cost = np.cumsum(increments * [[1], [0.2], [0.2], [0.2]], axis=0).astype(int), 0
        controller.init(counts[0])
        step = host.start(counts[:1])
        for row in counts[1:]:
            status, path = controller.call(row)
            u, expected = step(row[None])
            assert (status, controller.read_inputs().tolist()) == (expected.item(), u[0].tolist())
            max_cost = max(max_cost, compute_path_cost(controller, path))
        return max_cost

    max_increment = np.array([512, 1024])
    observed_cost = maximize_cost(
        compute_max_cost, np.zeros((4, 2), int), -max_increment, max_increment, 150
    )
    assert observed_cost <= (footprint.cycles or footprint.instructions) < 1.35 * observed_cost
    assert controller.measure_ram_bytes() <= footprint.ram_bytes


@requires_avr
@pytest.mark.parametrize("lookup", ["tree", "nearest"])
def test_qube_step_fits_atmega328p(lookup):
    stored = load_stored_controller("qube", 'budget.board="uno"', f'method.lookup="{lookup}"')
    footprint = measure(stored.sources, stored.spec.plant)
    assert (footprint.core, footprint.function) == ("ATmega328P", "step")
    assert footprint.flash_bytes <= 4096
    assert footprint.ram_bytes <= 128
    assert footprint.cycles < 16_000


@requires_avr
def test_avr_counts_match_instruction_set_manual():
    # LDI takes 1 cycle, MUL 2, DEC 1, BRNE 2 if taken and else 1, PUSH and POP 2, and RET 4.
    code = "ldi r24, 5; 1: mul r22, r22; dec r24; brne 1b; push r0; pop r0; ret".replace(";", r"\n")
    source = f'__attribute__((naked)) void f(void) {{ __asm__("{code}"); }}'
    core = AvrCore(link_elf({"f.c": source}, "f", Target.of(load_board("uno"))), "atmega328p")
    core.paint_stack(core.free_address)
    _, path = core.run(core.program.entry)
    assert sum(map(core.count_instructions, path)) == 1 + 5 * 3 + 3
    assert sum(map(core.count_cycles, path)) == 1 + 5 * 5 - 1 + 8
    assert (core.flash_bytes, core.measure_stack_bytes(core.free_address)) == (14, 3)


@pytest.mark.parametrize(
    ("name", "code"),
    [
        ("microbit", "movs r0, #5; 1: dmb; subs r0, #1; bne 1b; bx lr"),
        ("nucleo-f401re", "movs r0, #5; 1: add.w r1, r1, #300; subs r0, #1; bne 1b; bx lr"),
        ("hifive1", "li a0, 5; 1: xori a1, a1, 300; addi a0, a0, -1; bnez a0, 1b; ret"),
    ],
)
def test_16_and_32_bit_instructions_count_once(name, code):
    source = f'__attribute__((naked)) void f(void) {{ __asm__("{code}"); }}'
    core = UnicornCore(link_elf({"f.c": source}, "f", Target.of(load_board(name))))
    assert core.estimate_worst_case([core.call(np.zeros(1, int))]) == 1 + 5 * 3 + 1


@require_programs("arm-none-eabi-size")
def test_flash_size_matches_binutils(tmp_path):
    stored = load_stored_controller("pendulum")
    (tmp_path / "a.elf").write_bytes(link_elf(stored.sources, "pendulum_control", CORTEX_M0))
    lines = map(str.split, run_command("arm-none-eabi-size", "-A", tmp_path / "a.elf").splitlines())
    size = sum(int(fields[1]) for fields in lines if fields[:1] in ([".text"], [".rodata"]))
    assert measure(stored.sources, stored.spec.plant).flash_bytes == size


def test_unknown_budget_board_is_rejected():
    stored = load_stored_controller("pendulum", 'budget.board="una"')
    with pytest.raises(InputError, match=r"no board 'una'.*uno"):
        measure(stored.sources, stored.spec.plant)
