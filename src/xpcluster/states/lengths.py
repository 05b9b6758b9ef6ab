"""Where each of several sequences begins."""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.signals.timeline import checked_lengths, first_rows


def first_row_marks(lengths: Any, n_rows: int) -> HostArray:
    """True at the first row of each sequence. Without `lengths`, all rows are one sequence."""
    marks = np.zeros(n_rows, bool)
    marks[first_rows(checked_lengths(lengths, n_rows))] = True
    return marks
