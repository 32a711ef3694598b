"""Use a build from Python: call its compiled controller, simulate it, and plot the result."""

from mbgen.api.controller import HostController, load_controller
from mbgen.api.mujoco_binding import MujocoBinding
from mbgen.api.states import create_state
from mbgen.api.trajectory import Trajectory, plot_trajectory, simulate

__all__ = [
    "HostController",
    "MujocoBinding",
    "Trajectory",
    "create_state",
    "load_controller",
    "plot_trajectory",
    "simulate",
]
