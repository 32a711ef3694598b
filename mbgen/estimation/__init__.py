"""Observer design."""

from mbgen.estimation.detectability import check_detectability
from mbgen.estimation.goal_estimator import join_estimators
from mbgen.estimation.initialization import Initialization, Tilt
from mbgen.estimation.observer import Estimator, design_estimators
from mbgen.estimation.sector_grid import SectorGrid
from mbgen.estimation.sensor_ranges import check_sensor_ranges

__all__ = [
    "Estimator",
    "Initialization",
    "SectorGrid",
    "Tilt",
    "check_detectability",
    "check_sensor_ranges",
    "design_estimators",
    "join_estimators",
]
