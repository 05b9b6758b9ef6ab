"""What algorithms and engines know of a distance, and the user's own."""

import array_api_compat as compat
import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, block_rows, namespace, spans, to_host
from xpcluster.distances.differences import Function, central_differences
from xpcluster.distances.formulas import Formula
from xpcluster.distances.transforms import Transform


class UndefinedDistanceError(ValueError):
    """A distance is not a number. Whoever owns the rows fills in `{row}`, by looking for `values`."""

    def __init__(self, message: str, values: HostArray) -> None:
        super().__init__(message.replace("{row}", "a row"))
        self.message, self.values = message, values


class Distance:
    """Your own distance, written with array operations.

    Pass it as the `distance` of `GradientKMeans`, or as the `metric` of a tree or a score. The functions are called on
    whole blocks of rows, and not on one pair at a time, so they run at the speed of the array library. The built-in
    distances of `xpcluster.distances` are faster still, because they are compiled.

    Parameters
    ----------
    value : callable
        `value(x, c)` gives the distances from rows x to centres c. Both are float64 arrays of the data's own library,
        with the columns on their last axis. The function must broadcast x against c and reduce only that axis, as
        `abs(x - c).sum(axis=-1)` does.
    gradient : callable, optional
        `gradient(x, c)` gives the derivative of the distance with respect to c, in the broadcast shape of x and c. Only
        `GradientKMeans` uses it. Without it, the derivative is estimated by central differences, which takes two calls
        of `value` for each column.

    Attributes
    ----------
    value, gradient : callable
        The functions that were given. `gradient` may be None.

    See Also
    --------
    GradientKMeans : K-means for any distance.
    xpcluster.distances.get : Finds a built-in distance by its name.

    Examples
    --------
    This distance is the Manhattan distance with the second column counted ten times.

    >>> import xpcluster as xc
    >>> distance = xc.Distance(lambda x, c: (abs(x - c) * [1, 10]).sum(axis=-1))
    >>> X = [[0.0, 0.0], [0.0, 1.0], [3.0, 0.0], [3.0, 1.0]]
    >>> xc.AgglomerativeClustering(2, "average", metric=distance).fit_predict(X).tolist()
    [0, 1, 0, 1]
    """

    name = "custom"
    formula: Formula | None = None  # what tuned engines compile
    transform: Transform | None = None
    is_symmetric: bool | None = None  # None if it is not known
    has_mean = True  # whether the mean of some rows lies among them
    mean_is_best = False  # whether the mean of transformed rows is their best centre
    needs_positive_centers = False
    needs_covariance = False
    reason = ""
    preprocessing = "none"  # what may be done to the columns first: "none", "scaling" or "scaling and PCA"

    def __init__(self, value: Function, gradient: Function | None = None) -> None:
        if not callable(value) or not (gradient is None or callable(gradient)):
            raise TypeError("Distance takes a function value(x, c) and, optionally, a function gradient(x, c).")
        self.value, self.gradient = value, gradient

    def __repr__(self) -> str:
        functions = filter(None, (self.value, self.gradient))
        return f"Distance({', '.join(getattr(function, '__name__', repr(function)) for function in functions)})"

    @property
    def measures_gaps(self) -> bool:
        """Whether it is a power of a norm of x − c."""
        return self.formula is not None and self.formula.degree > 0 and self.transform is None

    def without_transform(self) -> "Distance":
        """The same distance, for rows that are transformed already."""
        return self

    def undefined_in(self, X: Array) -> Array | None:
        """Marks the rows (N,) or the cells (N, d) that have no distance, for `reason`."""
        return None

    def require_defined(self, X: Array, name: str = "X", first_row: int = 0) -> None:
        """Refuse rows that the distance has no value for."""

    def transformed(self, X: Array) -> Array:
        """What engines measure in place of the rows of X: X itself, or float64."""
        return X if self.transform is None else self.transform.apply(as_float64(X))

    def restored(self, transformed: Array) -> Array:
        """The inverse of `transformed`, or as near to it as possible."""
        return transformed if self.transform is None else self.transform.restore(transformed)

    def transformed_means(self, means: Array) -> Array:
        """Transforms cluster means. The distance may be undefined at a mean, as at zero for the cosine."""
        transformed = self.transformed(means)
        if self.transform is not None and not namespace(transformed).all(namespace(transformed).isfinite(transformed)):
            raise ValueError(
                f"The rows of a cluster cancel out, so the {self.name} distance to their mean is undefined."
            )
        return transformed

    def measure(self, x: Array, c: Array) -> Array:
        """The distances between transformed float64 rows, broadcast."""
        return self._call("value", x, c, np.broadcast_shapes(tuple(x.shape), tuple(c.shape))[:-1])

    def slopes(self, x: Array, c: Array, distances: Array) -> Array:
        """The gradients of `distances`, which are `measure(x, c)`, for x and c of one shape."""
        if self.gradient is None:
            return central_differences(self.measure, x, c)
        return self._call("gradient", x, c, tuple(x.shape))

    def between(self, X: Array, Y: Array) -> Array:
        """The distances from each transformed row of X to each of Y."""
        place, (m, d) = Place.of(X), Y.shape
        result, pairs = place.empty((X.shape[0], m), place.xp.float64), block_rows(X, 4 * d)
        for columns in spans(m, pairs):
            centers = as_float64(Y[columns, :])[None, :, :]
            for rows in spans(X.shape[0], pairs // centers.shape[1]):
                result[rows, columns] = self.measure(as_float64(X[rows, :])[:, None, :], centers)
        return result

    def _call(self, role: str, x: Array, c: Array, shape: tuple[int, ...]) -> Array:
        xp = namespace(x)
        # Copies, as a function that works in place would otherwise change the user's data.
        result = getattr(self, role)(xp.asarray(x, copy=True), xp.asarray(c, copy=True))
        if not compat.is_array_api_obj(result) or tuple(result.shape) != shape:
            got = f"shape {tuple(result.shape)}" if hasattr(result, "shape") else f"a {type(result).__name__}"
            advice = "reduce only the last axis, with axis=-1" if role == "value" else "keep every axis"
            raise ValueError(
                f"The distance's {role} function returned {got} for x of shape {tuple(x.shape)} and c of shape "
                f"{tuple(c.shape)}, where shape {shape} is needed: it must broadcast x against c and {advice}."
            )
        result = Place.of(x).put(result, xp.float64)
        if role == "gradient":  # a norm's is 0/0 where a centre lies on a row
            result = xp.where(xp.all(x == c, axis=-1, keepdims=True), xp.zeros_like(result), result)
        if not xp.all(xp.isfinite(result)):
            cell = tuple(np.argwhere(~np.isfinite(to_host(result)))[0])
            row, center = (side[cell[: x.ndim - 1]] for side in np.broadcast_arrays(to_host(x), to_host(c)))
            kind = "NaN" if np.isnan(to_host(result)[cell]) else "infinity"
            shown = np.array2string(center, precision=4, threshold=6)
            raise UndefinedDistanceError(
                f"The distance's {role} function returned {kind} for {{row}} and c = {shown}.", row
            )
        return result
