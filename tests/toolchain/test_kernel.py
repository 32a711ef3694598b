import ctypes

import casadi as ca
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from small_plants import create_nonlinear_plant
from support import require_programs

from mbgen.solve import Solver
from mbgen.toolchain import (
    Batch,
    Kernel,
    create_kernel_stage,
    generate_lane_sources,
    lanes,
    load_library,
)


@pytest.fixture(params=[None, pytest.param("gcc", marks=require_programs("gcc"))])
def compiler(request, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    if request.param:
        monkeypatch.setenv("CC", request.param)


def create_filter_kernel(reverse=False):
    """Each step applies x <- A x + u twice, then records the maximum element of x."""
    x, u, a = ca.SX.sym("x", 2), ca.SX.sym("u"), ca.SX.sym("a", 2, 2)
    update_stage = create_kernel_stage("move", {"x": x, "u": u, "a": a}, {"x": a @ x + u}, repeat=2)
    maximum_stage = create_kernel_stage("note", {"x": x}, {"top": ca.fmax(x[0], x[1])})
    return Kernel([update_stage, maximum_stage], series=("u", "top"), reverse=reverse)


@pytest.mark.parametrize("reverse", [False, True])
def test_kernel_matches_python_loop(compiler, reverse):
    rng, count, steps = np.random.default_rng(0), 37, 5
    x, u, a = (rng.normal(size=(count, *shape)) for shape in ((2,), (steps,), (2, 2)))
    rows, maxima = rng.permutation(count)[:19], np.zeros((count, steps))
    expected_x, expected_maxima = x.copy(), maxima.copy()
    for row in rows:
        for t in range(steps)[:: -1 if reverse else 1]:
            for _ in range(2):
                expected_x[row] = a[row].T @ expected_x[row] + u[row, t]
            expected_maxima[row, t] = expected_x[row].max()

    create_filter_kernel(reverse)(rows, steps, x=x, u=u, a=a, top=maxima)
    assert_allclose(x, expected_x, rtol=1e-10)
    assert_allclose(maxima, expected_maxima, rtol=1e-10)


@pytest.mark.parametrize("reverse", [False, True])
def test_batch_supports_per_problem_lengths(reverse):
    x, u = ca.SX.sym("x"), ca.SX.sym("u")
    shift = create_kernel_stage("shift", {"x": x, "u": u}, {"x": 2 * x + u, "seen": x})
    before = create_kernel_stage("one", {"x": x}, {"x": x + 1})
    after = create_kernel_stage("flip", {"x": x}, {"x": -x})
    kernel = Kernel([shift], ("u", "seen"), reverse, [before], [after])
    rng = np.random.default_rng(0)
    lengths, digits = rng.integers(1, 7, 21), rng.integers(2, size=(21, 6))
    arrays = {"x": np.zeros(21), "u": 1.0 * digits, "seen": np.zeros((21, 6))}
    Batch(kernel, 6, arrays, lengths)(rng.permutation(21))
    for row, length in enumerate(lengths):
        bits = "".join(map(str, digits[row, :length]))[:: -1 if reverse else 1]
        assert arrays["x"][row] == -int("1" + bits, 2)
        assert np.count_nonzero(arrays["seen"][row]) == length


def test_invalid_arrays_and_rows_are_rejected():
    kernel, rows, x = create_filter_kernel(), np.arange(3), np.zeros((3, 2))
    for u in (np.zeros((3, 3)), np.zeros((3, 4), np.float32), np.zeros((4, 3)).T):
        with pytest.raises(ValueError, match="u must be 12 contiguous doubles"):
            kernel(rows, 4, x=x, u=u)
    for shift in (-1, 1):
        with pytest.raises(IndexError):
            kernel(rows + shift, 4, x=x)


@pytest.mark.parametrize(("real", "error"), [("double", 2e-15), ("float", 5e-7)])
def test_vectorized_sin_cos_precision(compiler, real, error):
    x = ca.SX.sym("x")
    sin_cos_stage = create_kernel_stage("waves", {"x": x}, {"y": ca.vertcat(ca.sin(x), ca.cos(x))})
    loop_source = """#include "lanes.h"
    void run(const real *x, real *y, int count) {
        for (int first = 0; first < count; first += LANES) {
            struct lanes v;
            for (int i = 0; i < LANES; i++) v.x[0][i] = x[first + i];
            waves(&v);
            for (int i = 0; i < 2 * LANES; i++) y[2 * first + i] = v.y[i % 2][i / 2];
        }
    }"""
    angles = np.r_[np.linspace(-100, 100, 4032), np.pi / 2 * np.arange(-32, 32)]
    angles = angles.astype(getattr(ctypes, f"c_{real}"))
    actual = np.empty((len(angles), 2), angles.dtype)
    run = load_library({"loop.c": loop_source} | generate_lane_sources([sin_cos_stage], real)).run
    run(angles.ctypes, actual.ctypes, len(angles))
    angles_float64 = angles.astype(float)
    assert_allclose(
        actual, np.c_[np.sin(angles_float64), np.cos(angles_float64)], rtol=0, atol=error
    )


def create_random_stage(seed, size):
    """Each new value combines two earlier ones. Some outputs are inputs, constants or repeats."""
    rng, x = np.random.default_rng(seed), ca.SX.sym("x", 4)
    operations = [
        lambda a, b: ca.sin(a * b + a) - b * 0.25,
        lambda a, b: 0.5 - a * b / (1 + a**2),
        lambda a, b: ca.if_else(a < b, -a, ca.fmin(2 * b, np.inf)),
        lambda a, b: ca.atan2(a, b) * 0.3 + ca.sqrt(ca.fabs(a)) * ca.cos(b),
        lambda a, b: ca.fmax(ca.tanh(a) ** 3, ca.floor(b)) - ca.sign(a),
    ]
    values = ca.vertsplit(x)
    for index in rng.integers(len(operations), size=size):
        values.append(operations[index](values[-1], values[rng.integers(len(values))]))
    outputs = {"x": ca.vertcat(x[1], x[0], *values[-2:]), "y": ca.vertcat(7, values[-1], *values)}
    return create_kernel_stage("mix", {"x": x}, outputs, repeat=2)


@settings(max_examples=3, deadline=None, derandomize=True)
@given(st.integers(0, 2**32), st.integers(1, 200))
def test_interpreted_stage_matches_casadi(seed, size):
    stage, x = create_random_stage(seed, size), np.random.default_rng(seed).normal(size=(11, 4))
    expected_x, expected_y = stage.function(stage.function(x.T)[0])
    y = np.zeros((len(x), stage.outputs["y"]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(lanes._MAX_COMPILED_OPERATIONS, "double", 0)
        Kernel([stage])(np.arange(len(x)), 1, x=x, y=y)
    assert_allclose(np.c_[x, y], np.r_[expected_x.full(), expected_y.full()].T, atol=1e-6)


def test_solver_is_bit_identical_when_interpreted(compiler, monkeypatch):
    expected = solve_problems()
    monkeypatch.setitem(lanes._MAX_COMPILED_OPERATIONS, "double", 0)
    assert_array_equal(solve_problems(), expected)


def solve_problems():
    solver = Solver(create_nonlinear_plant("ddp", 4))
    return solver.optimize(np.eye(3), np.zeros((3, 10, 2))).offsets


@require_programs("gcc")
def test_solver_is_bit_identical_across_compilers(monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    expected = solve_problems()
    monkeypatch.setenv("CC", "gcc")
    assert_array_equal(solve_problems(), expected)
