"""fatrop and Crocoddyl's BoxFDDP on mbgen's trajectory problem, with no Python in their loops.

A `Peer` maps an initial guess of the errors (steps + 1, nx) and input offsets (steps, nu) to a
solution. It also takes the cost settings (angle wrapping flag, terminal cost scale and running cost
scale, as in `SolverOptions`), and the cost reduction below which it may stop.
"""

import ctypes
import tempfile
from collections.abc import Callable
from contextlib import chdir
from importlib.metadata import distribution
from pathlib import Path

import casadi as ca
import numpy as np

from mbgen.arrays import Floats
from mbgen.solve import design_lqr
from mbgen.task import Plant, StepVariables, sum_cost_terms, wrap_angles
from mbgen.toolchain import Compiler

type Solution = tuple[Floats, Floats]
type Peer = Callable[[Floats, Floats, Floats, float], Solution]

_MAX_ITERATIONS = 100
_FLAGS = ("-O3", "-march=native", "-fno-math-errno")
_GCC = Compiler(("gcc",), "Install gcc and g++.")


def _create_functions(plant: Plant) -> dict[str, ca.Function]:
    task = plant.task
    error, offset = ca.SX.sym("error", task.nx), ca.SX.sym("offset", task.nu)
    settings = ca.SX.sym("settings", 3)
    wrapped = wrap_angles(error, settings[0] * ca.SX(1.0 * task.wrap))
    next_error = plant.smooth_dynamics.shift_origin(task.goal, task.equilibrium_input).step(
        error, offset
    )
    step = StepVariables(wrapped.T, offset.T, offset.T, settings[2])
    cost = sum_cost_terms(task, step, is_penalty=False)
    terminal_cost = settings[1] * ca.bilin(ca.SX(design_lqr(plant).hessian), wrapped, wrapped) / 2
    (l_xx, l_x), (l_uu, l_u) = ca.hessian(cost, error), ca.hessian(cost, offset)
    jacobian = ca.jacobian(next_error, ca.vertcat(error, offset))
    results = {
        "step": [next_error, cost],
        "step_derivatives": [jacobian[:, : task.nx], jacobian[:, task.nx :], l_x, l_u, l_xx, l_uu],
        "end": [terminal_cost],
        "end_derivatives": ca.hessian(terminal_cost, error)[::-1],
    }
    return {
        name: ca.Function(
            name, [error, offset, settings], [*map(ca.densify, outputs)], {"cse": True}
        )
        for name, outputs in results.items()
    }


def create_fatrop_solver(plant: Plant, steps: int) -> Peer:
    """Create a fatrop solver for a horizon of `steps` control periods.

    It uses multiple shooting with exact Hessians, stage structure, and compiled functions.
    """
    task, functions = plant.task, _create_functions(plant)
    nx, nu = task.nx, task.nu
    initial_error, settings = ca.MX.sym("start", nx), ca.MX.sym("settings", 3)
    variables = ca.MX.sym("unknowns", (nx + nu) * steps + nx)
    stages, final_error = ca.reshape(variables[:-nx], nx + nu, steps), variables[-nx:]
    next_errors, costs = functions["step"].map(steps)(stages[:nx, :], stages[nx:, :], settings)
    defects = ca.horzcat(stages[:nx, 1:], final_error) - next_errors
    constraints = ca.vertcat(defects[:, 0], stages[:nx, 0] - initial_error, ca.vec(defects[:, 1:]))
    problem = {
        "x": variables,
        "p": ca.vertcat(initial_error, settings),
        "f": ca.sum2(costs) + functions["end"](final_error, 0, settings),
        "g": constraints,
    }
    options = {
        "structure_detection": "auto",
        "equality": [True] * constraints.numel(),
        "fatrop": {"print_level": 0, "max_iter": _MAX_ITERATIONS, "tol": 1e-3, "mu_init": 0.1},
        "jit": True,
        "compiler": "shell",
        "jit_options": {"compiler": "gcc", "flags": list(_FLAGS), "cleanup": False},
        "jit_cleanup": False,
        "print_time": False,
        "show_eval_warnings": False,
    }
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        solver = ca.nlpsol("fatrop", "fatrop", problem, options)
    state_bounds = np.repeat([[-np.inf], [np.inf]], nx, axis=1)
    bounds = np.tile(np.c_[state_bounds, task.input_limits - task.equilibrium_input], steps + 1)[
        :, :-nu
    ]
    lower, upper = map(ca.DM, bounds)

    def solve(errors: Floats, offsets: Floats, settings: Floats, tolerance: float) -> Solution:
        guess = np.r_[np.c_[errors[:-1], offsets].ravel(), errors[-1]]
        try:
            solution = solver(
                x0=guess, p=np.r_[errors[0], settings], lbx=lower, ubx=upper, lbg=0, ubg=0
            )
        except RuntimeError:  # fatrop raises this on overflow
            return errors, offsets
        stage_values = np.r_[solution["x"].full().ravel(), np.zeros(nu)].reshape(steps + 1, -1)
        return stage_values[:, :nx], stage_values[:-1, nx:]

    return solve


def create_crocoddyl_solver(plant: Plant, steps: int) -> Peer:
    """Create a BoxFDDP solver for a horizon of `steps` control periods.

    It accepts an infeasible guess, and uses a C++ action model with exact Jacobians.
    """
    task, functions = plant.task, _create_functions(plant)
    generator = ca.CodeGenerator("model")
    for function in functions.values():
        generator.add(function)
    model = _GCC.build({"model.c": generator.dump()}, [*_FLAGS, "-shared", "-fPIC", "-lm"], ".so")
    model = ctypes.CDLL(str(model))
    function_pointers = (ctypes.c_void_p * 4)(
        *(ctypes.cast(model[name], ctypes.c_void_p) for name in functions)
    )

    # Eigen's alignment must match the wheel's, so this file is built without -march=native.
    prefix = distribution("libcrocoddyl").locate_file("cmeel.prefix")
    flags = ["glue.cpp", "-std=c++17", "-O2", "-DNDEBUG", "-shared", "-fPIC", "-lstdc++"]
    flags += [f"-I{prefix}/include", f"-I{prefix}/include/eigen3", f"-L{prefix}/lib"]
    flags += ["-lcrocoddyl", f"-Wl,--disable-new-dtags,-rpath,{prefix}/lib"]
    source = Path(__file__).with_name("solvers_crocoddyl.cpp").read_text(encoding="utf-8")
    binding = ctypes.CDLL(str(_GCC.build({"glue.cpp": source}, flags, ".so")))
    binding.create.restype = ctypes.c_void_p
    binding.solve.argtypes = [*[ctypes.c_void_p] * 4, ctypes.c_int, ctypes.c_double]
    limits = np.ascontiguousarray(task.input_limits - task.equilibrium_input)
    session = binding.create(task.nx, task.nu, steps, function_pointers, limits.ctypes)

    def solve(errors: Floats, offsets: Floats, settings: Floats, tolerance: float) -> Solution:
        errors, offsets = errors.copy(), offsets.copy()
        binding.solve(
            session, settings.ctypes, errors.ctypes, offsets.ctypes, _MAX_ITERATIONS, tolerance
        )
        return errors, offsets

    return solve
