"""`Plant`: a problem combined with its physics."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import casadi as ca
import mujoco
import numpy as np

from mbgen.arrays import Floats
from mbgen.config import Budget, Method, Problem, Rig
from mbgen.model.dynamics import DiscreteDynamics, select_integrator
from mbgen.model.layout import StateLayout
from mbgen.model.mujoco.actuators import read_gains
from mbgen.model.mujoco.coordinates import MujocoCoordinates
from mbgen.model.mujoco.loading import compile_model
from mbgen.model.mujoco.mechanics import Mechanics
from mbgen.model.mujoco.missing_meshes import check_missing_meshes
from mbgen.model.mujoco.wheeled_coordinates import WheeledCoordinates
from mbgen.model.physics import Physics, load_physics
from mbgen.model.simulators import CompiledSimulator, Simulator
from mbgen.model.units import check_units
from mbgen.system import (
    Actuation,
    ParameterUncertainty,
    SensorSuite,
    check_measurements,
    check_sensor_errors,
    read_actuation,
    read_sensors,
    read_uncertainty,
)
from mbgen.task.defaults import fill_defaults
from mbgen.task.filter_design import design_command_filter
from mbgen.task.goals import check_goals, create_goal_problem, label_goal_errors
from mbgen.task.limit_guard import LimitGuard, design_limit_guards
from mbgen.task.model_checks import (
    check_contacts,
    check_wrapped_states,
    draw_samples,
    has_mirror_symmetry,
    measure_mismatch,
)
from mbgen.task.operating_range import read_operating_range
from mbgen.task.reference import Disturbances, Goal, Setpoints
from mbgen.task.task import Task, copy_goals, read_task
from mbgen.task.traction import TractionLimit, compute_traction_limit


@dataclass(frozen=True)
class Plant:
    """A model with its task and rig, and the options of its build."""

    problem: Problem
    """With its defaults filled in. Only the loaders and the commands read it."""
    name: str
    """The prefix of the C files and symbols."""
    method: Method
    budget: Budget
    layout: StateLayout
    task: Task
    sensors: SensorSuite
    actuation: Actuation
    uncertainty: ParameterUncertainty
    disturbances: Disturbances
    simulator: Simulator
    """The reference for validation."""
    dynamics: DiscreteDynamics
    """The dynamics that policy synthesis trains on."""
    smooth_dynamics: DiscreteDynamics
    """The dynamics that the solver differentiates: without dry friction and other constraints."""
    runge_kutta_step: ca.Function
    """(state, input, parameters, step size in s) -> state, with the forces of `dynamics`."""
    mismatch: float
    """The largest difference from the simulator over one period, relative to the state's change."""
    is_mirror_symmetric: bool
    """Whether the problem is invariant under negation of every error and offset."""
    coordinates: MujocoCoordinates | None = None
    """None if the problem has equations and no model."""
    traction: TractionLimit | None = None
    """Present for a wheeled base."""
    limit_guards: tuple[LimitGuard, ...] = ()

    @property
    def seed(self) -> int:
        return self.method.seed

    @property
    def has_reference(self) -> bool:
        """Whether the operating point moves at run time."""
        return bool(self.task.setpoints or self.disturbances)

    @property
    def has_loop(self) -> bool:
        """Whether the controller has a state, and so `_init` and `_step`."""
        has_filter, has_goals = bool(self.actuation.command_filter), bool(self.task.goals)
        return self.sensors.reading_count > 0 or self.has_reference or has_filter or has_goals

    @property
    def has_ideal_rig(self) -> bool:
        """Whether there is no delay, deadband, observer, noise or measurement bias."""
        sensors, actuation = self.sensors, self.actuation
        has_effects = actuation.delay or actuation.deadband.any() or self.has_loop
        return not (has_effects or sensors.noise.any() or sensors.bias.any())

    @property
    def nominal(self) -> dict[tuple[str, str], float]:
        """The nominal value of each parameter, by its (kind, name) keys in `[overrides]`."""
        if self.coordinates is None:
            return {}
        model, layout = self.coordinates.model, self.layout
        names = {"mass": layout.bodies, "damping": layout.all_joints, "gain": layout.inputs}
        keys = [(kind, name) for kind, kind_names in names.items() for name in kind_names]
        gains = np.where(layout.steppers, 1, read_gains(model))
        values = np.r_[model.body_mass[1:], model.dof_damping[layout.all_joint_dofs], gains]
        return dict(zip(keys, values.tolist(), strict=True))

    def select_goal(self, index: int, entry_states: Floats | None = None) -> Plant:
        """Return the plant whose only goal is `task.goals[index]`. It still has a loop.

        Its runs start in the problem's start range, or at one of `entry_states` (n, nx).
        """
        goal = self.task.goals[index]
        return replace(
            self,
            task=self.task.select_goal(index, entry_states),
            disturbances=goal.disturbances,
            is_mirror_symmetric=goal.is_mirror_symmetric,
        )

    def split_goals(self) -> list[Plant]:
        """Return `select_goal` for each goal, or only this plant if it has no `[goals]`."""
        return [self.select_goal(index) for index in range(len(self.task.goals))] or [self]

    def create_regulation_plant(self) -> Plant:
        """Return the table's view of the plant: a constant goal, and no disturbance."""
        nx, nu = self.task.nx, self.task.nu
        return replace(
            self,
            task=replace(self.task, setpoints=Setpoints.create_empty(nx, nu), goals=()),
            uncertainty=self.uncertainty.remove_disturbances(self.layout),
            disturbances=Disturbances.create_empty(nx, nu),
        )

    def create_idealized_plant(self) -> Plant:
        """Return the solver's view of the plant: compiled smooth dynamics and no rig effects."""
        layout, no_errors = self.layout, np.zeros(self.task.nx)
        return replace(
            self.create_regulation_plant(),
            simulator=CompiledSimulator(self.smooth_dynamics),
            sensors=SensorSuite(layout, (), no_errors, no_errors),
            actuation=replace(self.actuation, delay=0.0, deadband=np.zeros(self.task.nu)),
            uncertainty=read_uncertainty(Rig(), layout),
        )


def load_plant(problem: Problem, *, stored: Problem | None = None) -> Plant:
    """Return the plant of `problem`. Raise `InputError`, with cause and remedy, if it is invalid.

    `stored` is the problem in an existing output, of which `problem` may be a modified copy. A
    missing collision mesh or an ineffective sensor error that `stored` already has is accepted, so
    that the output still loads. If gravity differs from that of `stored`, the goal stays the one
    that the C was built for, although it may no longer be an equilibrium.
    """
    original = problem
    if isinstance(problem.model, mujoco.MjSpec):  # an MjSpec cannot be sent to another process
        problem = problem.model_copy(update={"model": compile_model(problem)})
    problem = fill_defaults(problem)
    physics = load_physics(problem)
    layout, coordinates = physics.layout, physics.coordinates
    check_units(original, physics)
    is_tilted = stored is not None and stored.overrides.gravity != problem.overrides.gravity
    with label_goal_errors(next(iter(problem.goals), None)):
        task = read_task(problem, physics, is_tilted)
    actuation = read_actuation(problem, layout)
    sensors, uncertainty = read_sensors(problem, physics), read_uncertainty(problem.rig, layout)
    check_sensor_errors(problem.rig, layout, stored.rig if stored else Rig())
    is_accepted = problem.overrides.drop_contacts or (
        stored and _has_same_contacts(original, stored)
    )
    if coordinates and not is_accepted:
        check_missing_meshes(original.model, coordinates.model)

    states, inputs = draw_samples(task, layout)
    check_wrapped_states(physics.reference_dynamics, task, layout, states, inputs)
    check_measurements(sensors, physics, states, inputs)
    mismatch = measure_mismatch(physics, states, inputs)
    runge_kutta_step = physics.continuous_dynamics.runge_kutta_step
    dynamics = smooth_dynamics = select_integrator(
        physics.reference_dynamics, runge_kutta_step, task.period, states, inputs
    )
    if coordinates and physics.mechanics:
        check_contacts(coordinates, task)
        if coordinates.model.dof_frictionloss.any():
            friction_mechanics = Mechanics(coordinates.model, layout, friction=True)
            exact = friction_mechanics.discretize(physics.reference_dynamics.substeps)
            runge_kutta_step = friction_mechanics.continuous_dynamics.runge_kutta_step
            dynamics = select_integrator(exact, runge_kutta_step, task.period, states, inputs)
    setpoints, disturbances = read_operating_range(problem, physics, task)
    task = replace(task, setpoints=setpoints)
    model_uncertainty = uncertainty.remove_disturbances(layout)
    goals = _read_goals(
        problem,
        physics,
        is_tilted,
        lambda goal_task: has_mirror_symmetry(goal_task, actuation, model_uncertainty, dynamics),
    )
    task = replace(task, goals=goals)
    check_goals(task, layout.states)
    if stored and is_tilted:
        task = copy_goals(task, load_plant(stored, stored=stored).task)
    command_filter = design_command_filter(actuation.command_filter, task, smooth_dynamics)
    actuation = replace(actuation, command_filter=command_filter)
    return Plant(
        problem=problem,
        name=problem.name,
        method=problem.method,
        budget=problem.budget,
        layout=layout,
        task=task,
        sensors=sensors,
        actuation=actuation,
        uncertainty=uncertainty,
        disturbances=disturbances,
        simulator=physics.simulator,
        dynamics=dynamics,
        smooth_dynamics=smooth_dynamics,
        runge_kutta_step=runge_kutta_step,
        mismatch=mismatch,
        is_mirror_symmetric=has_mirror_symmetry(task, actuation, model_uncertainty, dynamics),
        coordinates=coordinates,
        traction=compute_traction_limit(coordinates, smooth_dynamics, task)
        if isinstance(coordinates, WheeledCoordinates)
        else None,
        limit_guards=design_limit_guards(task, layout, smooth_dynamics, actuation),
    )


def _read_goals(
    problem: Problem, physics: Physics, allow_goal_shift: bool, is_symmetric: Callable[[Task], bool]
) -> tuple[Goal, ...]:
    """Return the goals of `problem`, each checked as the only goal of a problem would be."""
    goals = []
    for name in problem.goals:
        with label_goal_errors(name):
            goal_problem = create_goal_problem(problem, name)
            task = read_task(goal_problem, physics, allow_goal_shift)
            if physics.coordinates and physics.mechanics:
                check_contacts(physics.coordinates, task)
            setpoints, loads = read_operating_range(goal_problem, physics, task)
        point = task.goal, task.equilibrium_input
        goals.append(Goal(name, *point, setpoints.sensitivity, loads, is_symmetric(task)))
    return tuple(goals)


def _has_same_contacts(first: Problem, second: Problem) -> bool:
    same_override = first.overrides.drop_contacts == second.overrides.drop_contacts
    return same_override and bool(first.model == second.model)
