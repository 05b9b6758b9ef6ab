"""Sample data."""

from xpcluster.datasets.har import load_har
from xpcluster.datasets.sensor import make_sensor_data

__all__ = ["load_har", "make_sensor_data"]
