"""Sample data: generated readings with known states, and a reader for one public data set."""

from xpcluster.datasets.har import load_har
from xpcluster.datasets.sensor import make_sensor_data
from xpcluster.datasets.signal import make_signal

__all__ = ["load_har", "make_sensor_data", "make_signal"]
