"""What a chain of steps finds in a table, whether it was fitted on that table or not."""

from typing import Any, NamedTuple

import pandas as pd

from xpcluster.engine.protocols.cleaning import Readings
from xpcluster.workflows.over_time.order import Order


class Results(NamedTuple):
    frame: pd.DataFrame  # A table like `AutoCluster.rows_`.
    readings: Readings  # The columns that are clustered on, as they came.
    order: Order | None  # None if the rows have no order. Then there are no alarms either.
    alarms: pd.DataFrame | None
    drift: dict[str, Any] | None  # None for the fitted rows, and from a model of format 1 or 2.
    notes: list[str]
