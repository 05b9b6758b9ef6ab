"""The best path through any table of costs, where each switch of state costs something too."""

from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, as_float64, like_input
from xpcluster.backend.checks import real_number, require_finite
from xpcluster.engine.protocols.sequences import Chain
from xpcluster.rows import as_whole, open_rows, retrying
from xpcluster.runtime.workload import Workload
from xpcluster.states.lengths import first_row_marks


@retrying
def cheapest_path(costs: Any, switch_cost: float, lengths: Any = None, *, backend: str = "auto") -> Array:
    """The state of each row on the path with the least total cost, by Viterbi's algorithm.

    Parameters
    ----------
    costs : array of shape (N, K)
        What each row pays in each state. To follow log-densities, negate them.
    switch_cost : float
        What each change of state pays. Where a switch gains nothing, the path stays.
    lengths : list of int, optional
        The number of rows in each sequence. A sequence may begin in any state for free.
    backend : str, default="auto"

    Returns
    -------
    int32 array of shape (N,)

    Examples
    --------
    >>> cheapest_path([[0, 3], [2, 0], [0, 3]], switch_cost=0.9).tolist()
    [0, 1, 0]
    """
    price, matrix = real_number(switch_cost, "switch_cost"), as_whole(costs)
    n, k = matrix.shape
    is_first = first_row_marks(lengths, n)
    workload = Workload(extra_bytes=lambda n, k: 40 * n * k, streams=False)
    with open_rows(matrix, None, backend, workload, name="costs") as rows:
        scores = -as_float64(rows.whole())
        require_finite(float(rows.place.xp.sum(scores)))
        return like_input(rows.engine.viterbi(scores, is_first, Chain(np.zeros(k), price * (np.eye(k) - 1))), costs)
