"""The sensors of a rig."""

from mbgen.system.sensors.decoder import Decoder, ReadingFormat, create_identity_decoder
from mbgen.system.sensors.encoder import Encoder
from mbgen.system.sensors.loading import check_sensor_errors, read_sensors
from mbgen.system.sensors.model_sensor import ModelSensor
from mbgen.system.sensors.reference import check_measurements
from mbgen.system.sensors.registry import SENSOR_TYPES
from mbgen.system.sensors.sensor import Sensor
from mbgen.system.sensors.suite import SensorSuite

__all__ = [
    "SENSOR_TYPES",
    "Decoder",
    "Encoder",
    "ModelSensor",
    "ReadingFormat",
    "Sensor",
    "SensorSuite",
    "check_measurements",
    "check_sensor_errors",
    "create_identity_decoder",
    "read_sensors",
]
