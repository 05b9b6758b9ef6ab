"""Sample data."""

from xpcluster.datasets.sensor import make_sensor_data

__all__ = ["make_sensor_data"]
