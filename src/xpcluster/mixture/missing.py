"""Judging rows with missing cells on the columns that they have."""

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, to_host
from xpcluster.engine.protocols import Engine
from xpcluster.mixture.parameters import Mixture


def marginal_log_densities(engine: Engine, X: Array, mixture: Mixture) -> Array:
    """log(weight × density) of each row under each component, as float64 of shape (N, K). NaN marks a missing cell.

    A row with no readings gets the logarithms of the weights. The covariances are factored once for each distinct
    pattern of missing cells, which are found on the host.
    """
    place = Place.of(X)
    xp, is_present = place.xp, ~to_host(place.xp.isnan(X))
    if is_present.all():
        return engine.log_densities(X, mixture.densities())
    packed = np.ascontiguousarray(np.packbits(is_present, axis=1))
    patterns = packed.view(f"V{packed.shape[1]}")[:, 0]
    order = np.argsort(patterns, kind="stable")
    parts = []
    for members in np.split(order, np.flatnonzero(patterns[order[1:]] != patterns[order[:-1]]) + 1):
        columns = np.flatnonzero(is_present[members[0]])
        if len(columns):
            readings = engine.in_row_order(xp.take(engine.take(X, members), place.put(columns), axis=1))
            parts.append(engine.log_densities(readings, marginal(mixture, columns).densities()))
        else:
            with np.errstate(divide="ignore"):
                parts.append(place.put(np.tile(np.log(mixture.weights), (len(members), 1))))
    return xp.take(xp.concat(parts), place.put(np.argsort(order)), axis=0)


def marginal(mixture: Mixture, columns: HostArray) -> Mixture:
    """The mixture of these columns alone."""
    covariances = mixture.covariances
    if mixture.covariance_type == "diag":
        covariances = covariances[:, columns]
    elif mixture.covariance_type != "spherical":
        covariances = covariances[..., columns[:, None], columns]
    return Mixture.of(mixture.covariance_type, mixture.weights, mixture.means[:, columns], covariances)
