"""The built-in distances, and finding one by name."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, block_rows, namespace, spans, to_host
from xpcluster.backend.checks import as_floats, as_matrix, real_number
from xpcluster.distances import formulas, transforms
from xpcluster.distances.distance import Distance

_LARGEST_POWER = 20  # higher ones overflow on ordinary values
_NULL_VARIANCE = 1e-12
_HAIR = 1e-7  # In standard deviations: far above the rounding of whitened rows, and far below any real gap.


@dataclass(frozen=True, eq=False, repr=False)
class BuiltIn(Distance):
    name: str
    formula: formulas.Formula
    transform: transforms.Transform | None = None
    preprocessing: str = "none"
    mean_is_best: bool = False
    has_mean: bool = True
    is_symmetric: bool = True
    needs_positive_centers: bool = False
    needs_covariance: bool = False
    undefined: Callable[[Array], Array] | None = None
    reason: str = ""

    def __repr__(self) -> str:
        return f"<{self.name} distance>"

    def value(self, x: Any, c: Any) -> Array:
        """The distances from x to c, broadcast, over the last axis."""
        place = _place_of(x, c)
        with place.active():
            return self.measure(self._transformed(x, place), self._transformed(c, place))

    def gradient(self, x: Any, c: Any) -> Array:
        """Their derivatives with respect to c."""
        place = _place_of(x, c)
        with place.active():
            transformed = self._transformed(x, place), self._transformed(c, place)
            slopes = self.slopes(*transformed, self.measure(*transformed))
            if self.transform is None:
                return slopes
            return self.transform.pull_back(place.put(as_floats(c, "c"), place.xp.float64), slopes)

    def measure(self, x: Array, c: Array) -> Array:
        xp, formula = namespace(x), self.formula
        total = (xp.max if formula.takes_greatest else xp.sum)(formula.term(x, c, formula.p), axis=-1, keepdims=True)
        return formula.finish(total, formula.p)[..., 0]

    def slopes(self, x: Array, c: Array, distances: Array) -> Array:
        return self.formula.slope(x, c, distances[..., None], self.formula.p)

    def without_transform(self) -> "BuiltIn":
        return replace(self, transform=None)

    def undefined_in(self, X: Array) -> Array | None:
        return None if self.undefined is None else self.undefined(X)

    def require_defined(self, X: Array, name: str = "X", first_row: int = 0) -> None:
        if isinstance(self.transform, transforms.Whitening) and len(self.transform.mean) != X.shape[1]:
            raise ValueError(f"The covariance has {len(self.transform.mean)} columns, but {name} has {X.shape[1]}.")
        if self.undefined is None:
            return
        for rows in spans(X.shape[0], block_rows(X, X.shape[1])):
            marks = self.undefined(X[rows, :])
            if namespace(X).any(marks):
                row, *column = np.argwhere(to_host(marks))[0]
                where = f"row {first_row + rows.start + row}" + "".join(f", column {index}" for index in column)
                raise ValueError(f"The {self.name} distance is undefined at {where} of {name}: {self.reason}.")

    def with_covariance(self, mean: HostArray, covariance: HostArray) -> "BuiltIn":
        """Directions in which nothing varies are ignored, whatever the columns' units."""
        spread = np.sqrt(np.diag(covariance))
        inverse = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
        variances, axes = np.linalg.eigh(covariance * inverse * inverse[:, None])
        if variances[0] < -1e-6:
            raise ValueError("The covariance is not positive semi-definite.")
        varies = variances >= _NULL_VARIANCE * variances[-1]
        lengths, axes = np.sqrt(np.maximum(variances[varies], 1e-300)), axes[:, varies]
        whitening = transforms.Whitening(mean, axes * inverse[:, None] / lengths, (axes * lengths).T * spread)
        return self.with_whitening(whitening)

    def with_whitening(self, whitening: transforms.Whitening) -> "BuiltIn":
        return replace(self, transform=whitening, needs_covariance=False)

    def for_spread(self, deviations: HostArray) -> "BuiltIn":
        """For rows with these standard deviations.

        Whitening rounds a row differently each time, so a centre that lies on a row seems a hair away from it.
        """
        if not isinstance(self.transform, transforms.Whitening):
            return self
        spread = float(np.linalg.norm(self.transform.forward * deviations[:, None]))
        return replace(self, formula=formulas.Euclidean(_HAIR * min(spread, 1.0)))

    def _transformed(self, rows: Any, place: Place) -> Array:
        if self.needs_covariance:
            raise ValueError("Outside a fit, the Mahalanobis distance needs a covariance: mahalanobis(covariance).")
        rows = place.put(as_floats(rows, "x"), place.xp.float64)
        return rows if self.transform is None else self.transform.apply(rows)


def _place_of(x: Any, c: Any) -> Place:
    return Place.of(c if Place.of(x).is_host else x)


def minkowski(p: float = 2) -> BuiltIn:
    """Make the Minkowski distance, `(Σ |x − c|ᵖ)^(1/p)`.

    The higher the power is, the more the column with the largest difference decides.

    Parameters
    ----------
    p : float, default=2
        The power, from 1 to 20, or infinity. 1 gives the Manhattan distance, 2 the Euclidean distance, and infinity the
        Chebyshev distance.

    Returns
    -------
    Distance
        The distance, to pass as a `metric` or a `distance`. The name "minkowski:3" gives the same as `minkowski(3)`.

    Examples
    --------
    >>> import xpcluster as xc
    >>> round(float(xc.distances.minkowski(3).value([0.0, 0.0], [3.0, 4.0])), 2)
    4.5
    """
    if p == math.inf:
        return CHEBYSHEV
    if not 1 <= (p := real_number(p, "Minkowski's p")) <= _LARGEST_POWER:
        raise ValueError(f"Minkowski's p must lie between 1 and {_LARGEST_POWER}; got {p:g}. Its limit is 'chebyshev'.")
    formula = {1.0: formulas.Manhattan(), 2.0: formulas.Euclidean()}.get(p, formulas.Minkowski(p))
    return BuiltIn(_named("minkowski", p), formula, preprocessing="scaling")


def huber(delta: float = 1) -> BuiltIn:
    """Make the Huber distance, which is quadratic for small differences and linear for large ones.

    A centre then acts like a mean for the rows near it, while outliers pull on it no more than they would on a median.
    A column with the difference g adds `g² / 2` if `|g|` is at most `delta`, and otherwise `delta (|g| − delta / 2)`.

    Parameters
    ----------
    delta : float, default=1
        The difference at which the distance turns linear, in the data's units. The default suits scaled columns.

    Returns
    -------
    Distance
        The distance, to pass as a `metric` or a `distance`. The name "huber:0.5" gives the same as `huber(0.5)`.

    References
    ----------
    - Huber, "Robust estimation of a location parameter", Annals of Mathematical Statistics 35, 1964.

    Examples
    --------
    >>> import xpcluster as xc
    >>> xc.distances.huber(1).value([[1.0], [10.0]], [0.0]).tolist()
    [0.5, 9.5]
    """
    delta = real_number(delta, "Huber's delta", positive=True)
    return BuiltIn(_named("huber", delta), formulas.Huber(delta), preprocessing="scaling")


def periodic(period: float = math.tau) -> BuiltIn:
    """Make a distance for angles and other values that wrap around.

    Under it, 359° lies close to 1°, and 23:00 close to 01:00. Each column adds `1 − cos(2π (x − c) / period)`, which is
    0 for equal angles and 2 for opposite ones.

    Parameters
    ----------
    period : float, default=2π
        The length of a full turn, which is the same for every column. Use 360 for degrees and 24 for hours.

    Returns
    -------
    Distance
        The distance, to pass as a `metric` or a `distance`. The name "periodic:360" gives the same as `periodic(360)`.

    Examples
    --------
    >>> import xpcluster as xc
    >>> xc.distances.periodic(360).value([[350.0], [180.0]], [0.0]).round(3).tolist()
    [0.015, 2.0]
    """
    period = real_number(period, "The period", positive=True)
    circle = transforms.Circle(period)
    return BuiltIn(_named("periodic", period), formulas.HalfSquares(), circle, mean_is_best=True, has_mean=False)


def mahalanobis(covariance: Any = None) -> BuiltIn:
    """Make the Mahalanobis distance, `√((x − c)ᵀ Σ⁻¹ (x − c))`.

    This is the Euclidean distance after whitening. It does not depend on the columns' units, and several correlated
    columns count no more than one. Directions in which nothing varies are ignored.

    Parameters
    ----------
    covariance : array of shape (d, d), optional
        The covariance Σ, and not its inverse. By default, the covariance of all fitted rows is used. That includes the
        differences between the clusters, so pass the covariance within a cluster if you know it.

    Returns
    -------
    Distance
        The distance, to pass as a `metric` or a `distance`.

    References
    ----------
    - Mahalanobis, "On the generalised distance in statistics", Proceedings of the National Institute of Sciences of
      India 2, 1936.

    Examples
    --------
    The columns have standard deviations of 1 and 10, so these rows are 3 and 4 standard deviations apart.

    >>> import xpcluster as xc
    >>> distance = xc.distances.mahalanobis([[1.0, 0.0], [0.0, 100.0]])
    >>> round(float(distance.value([0.0, 0.0], [3.0, 40.0])), 2)
    5.0
    """
    distance = BuiltIn("mahalanobis", formulas.Euclidean(), needs_covariance=True)
    if covariance is None:
        return distance
    matrix = to_host(as_matrix(covariance, "covariance")).astype(np.float64)
    is_square = matrix.shape == matrix.T.shape and np.isfinite(matrix).all() and (np.diag(matrix) >= 0).all()
    if not is_square or (abs(matrix - matrix.T) > 1e-5 * np.sqrt(np.outer(np.diag(matrix), np.diag(matrix)))).any():
        raise ValueError("covariance must be a finite, symmetric matrix with no negative variance.")
    return distance.with_covariance(np.zeros(len(matrix)), matrix)


def _named(name: str, number: float) -> str:
    """The number is written with every digit, because model files keep only the distance's name."""
    return f"{name}:{number!r}".removesuffix(".0")


def _zero_rows(X: Array) -> Array:
    return namespace(X).all(X == 0, axis=1)


def _constant_rows(X: Array) -> Array:
    return namespace(X).all(X[:, :1] == X, axis=1)


def _negative(X: Array) -> Array:
    return X < 0


def _not_positive(X: Array) -> Array:
    return X <= 0


def _angular(name: str, transform: transforms.Transform, undefined: Callable[[Array], Array], reason: str) -> BuiltIn:
    return BuiltIn(name, formulas.HalfSquares(), transform, mean_is_best=True, undefined=undefined, reason=reason)


def _divergence(name: str, formula: formulas.Formula, undefined: Callable[[Array], Array], reason: str) -> BuiltIn:
    traits: dict[str, Any] = {"mean_is_best": True, "is_symmetric": False, "needs_positive_centers": True}
    return BuiltIn(name, formula, transforms.AboveZero(), undefined=undefined, reason=reason, **traits)


EUCLIDEAN = BuiltIn("euclidean", formulas.Euclidean(), preprocessing="scaling and PCA")
SQUARED = BuiltIn("sqeuclidean", formulas.Squares(), preprocessing="scaling and PCA", mean_is_best=True)
CHEBYSHEV = BuiltIn("chebyshev", formulas.Chebyshev(), preprocessing="scaling")
_PLAIN = {
    distance.name: distance
    for distance in (
        EUCLIDEAN,
        SQUARED,
        replace(SQUARED, name="half_sqeuclidean", formula=formulas.HalfSquares()),
        BuiltIn("manhattan", formulas.Manhattan(), preprocessing="scaling"),
        CHEBYSHEV,
        _angular("cosine", transforms.UnitLength(), _zero_rows, "a row of zeros has no direction"),
        _angular("correlation", transforms.CenteredUnitLength(), _constant_rows, "all its values are equal"),
        mahalanobis(),
        _divergence("kullback_leibler", formulas.KullbackLeibler(), _negative, "values must not be negative"),
        _divergence("itakura_saito", formulas.ItakuraSaito(), _not_positive, "values must be above zero"),
    )
}
_WITH_NUMBER = {"minkowski": minkowski, "huber": huber, "periodic": periodic}
_ALIASES = {"cityblock": "manhattan", "l1": "manhattan", "l2": "euclidean", "kl": "kullback_leibler"}
NAMES = (*_PLAIN, *_WITH_NUMBER)


def get(distance: Any) -> Distance:
    """Find a built-in distance by its name.

    Estimators do this themselves, so you need it only to evaluate a distance directly.

    Parameters
    ----------
    distance : str or Distance
        One of `NAMES`, with a number after a colon if it takes one, as in "huber:0.5". "cityblock" and "l1" also mean
        "manhattan", "l2" means "euclidean", and "kl" means "kullback_leibler". A `Distance` is returned as it is.

    Returns
    -------
    Distance
        The distance. Its `value(x, c)` measures from rows x to centres c, and `gradient(x, c)` gives the derivative
        with respect to c.

    Examples
    --------
    >>> import xpcluster as xc
    >>> float(xc.distances.get("manhattan").value([0.0, 0.0], [3.0, 4.0]))
    7.0
    """
    if isinstance(distance, Distance):
        return distance
    if callable(distance):
        raise ValueError("A function must be wrapped as xpcluster.Distance(value), and work on whole arrays.")
    name, colon, number = distance.partition(":") if isinstance(distance, str) else ("", "", "")
    name = name.lower().replace("-", "_")
    name = _ALIASES.get(name, name)
    if name in _PLAIN and not colon:
        return _PLAIN[name]
    if name not in _WITH_NUMBER:
        raise ValueError(f"{distance!r} is not a known distance. Use a Distance, or one of: {', '.join(NAMES)}.")
    try:
        parameters = [float(number)] if colon else []
    except ValueError:
        raise ValueError(f"The distance {distance!r} needs a number after its colon.") from None
    return _WITH_NUMBER[name](*parameters)
