"""The state layout, CasADi dynamics, operating points and simulators."""

from mbgen.model.mujoco.contacts import ContactError, describe_geom
from mbgen.model.simulators import CompiledSimulator, create_mujoco_simulator

__all__ = ["CompiledSimulator", "ContactError", "create_mujoco_simulator", "describe_geom"]
