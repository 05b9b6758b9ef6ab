"""Parameters that suit a table's size, for callers who give none."""

import math


def spectral_defaults(n_rows: int) -> dict[str, int]:
    """About ln N other rows, the rate at which the neighbour graph of one cluster stays connected."""
    return {"n_neighbors": max(math.ceil(math.log(n_rows)), 3) + 1}
