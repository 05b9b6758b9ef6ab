"""The `PCA` estimator."""

from functools import partial
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import ClassNamePrefixFeaturesOutMixin

from xpcluster.backend.arrays import Array, HostArray, like_input, to_host
from xpcluster.backend.checks import require_finite, require_flag
from xpcluster.engine.protocols.statistics import Moments
from xpcluster.estimator import (
    FLOAT64,
    FLOATS,
    Fields,
    StateCheck,
    Transformer,
    saveable,
)
from xpcluster.preprocessing.spectrum import Spectrum, axes_of_scatter, principal_axes, scatter_of
from xpcluster.rows import Block, Rows, open_rows
from xpcluster.runtime.progress import Progress
from xpcluster.runtime.workload import Workload

_FIT_WORK = Workload(300, lambda n, d: 48 * min(n, d, 8192) ** 2)  # The eigensolver holds six square matrices.
_PUBLIC_AXIS_ATTRIBUTES = (
    "components_",
    "n_components_",
    "explained_variance_",
    "explained_variance_ratio_",
    "singular_values_",
    "noise_variance_",
)
_FROM_THE_AXES = (*_PUBLIC_AXIS_ATTRIBUTES, "_whitening_scales")


@saveable
class PCA(ClassNamePrefixFeaturesOutMixin, Transformer):
    """Principal component analysis: project the rows on the directions in which they vary most.

    Sensors often measure a few underlying causes many times over. A few principal components then keep most of the
    variance, which makes clustering faster and removes some noise. PCA centres the columns but does not scale them, so
    apply `StandardScaler` first if they have different units.

    There is no solver to choose. The method follows from the shape of the data, and none is randomised or approximate.

    Parameters
    ----------
    n_components : int, float or None, default=None
        How many components to keep. An int is their number. A float between 0 and 1 keeps as many as are needed to
        explain that fraction of the variance. None keeps min(N, d).
    whiten : bool, default=False
        Whether to scale each component to unit variance. A component that holds only rounding noise stays small.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Attributes
    ----------
    components_ : array of shape (`n_components_`, d)
        The principal axes, in order of falling variance. Each one's sign makes its largest loading positive.
    explained_variance_ : float64 array of shape (`n_components_`,)
        The variance along each axis, with divisor N − 1.
    explained_variance_ratio_ : float64 array of shape (`n_components_`,)
        The fraction of the total variance that lies along each axis.
    singular_values_ : float64 array of shape (`n_components_`,)
        The singular values of the centred rows.
    mean_ : float64 array of shape (d,)
        The mean of each column.
    noise_variance_ : float
        The mean variance of the components that were left out.
    n_components_ : int
        The number of components that were kept.
    n_samples_ : int
        The number of rows that were fitted.
    n_features_in_ : int
        The number of columns of X. If they had text names, `feature_names_in_` holds those.
    device_, engine_ : str
        The device and the engine that the fit ran on.

    See Also
    --------
    StandardScaler : Puts the columns on one scale.
    xpcluster.plot.explained_variance : Shows how much variance the components explain.

    References
    ----------
    - Jolliffe, "Principal Component Analysis", second edition, Springer, 2002.

    Examples
    --------
    The second column is about twice the first, so one component is enough.

    >>> import xpcluster as xc
    >>> X = [[1.0, 2.1], [2.0, 3.9], [3.0, 6.1], [4.0, 7.9]]
    >>> pca = xc.PCA(n_components=0.95).fit(X)
    >>> pca.components_.round(2).tolist()
    [[0.45, 0.89]]
    >>> pca.transform(X).round(1).tolist()
    [[-3.3], [-1.2], [1.2], [3.3]]
    """

    _scatter: HostArray | None  # `partial_fit` keeps the d × d scatter matrix of all rows so far.

    saved_fields = Fields(
        "mean_",
        "n_samples_",
        *_PUBLIC_AXIS_ATTRIBUTES,
        scatter="_scatter",
        whitening_scales="_whitening_scales",
        pending_axes="_pending_axes",
        optional=(*_PUBLIC_AXIS_ATTRIBUTES, "whitening_scales", "pending_axes"),
    )

    def __init__(
        self,
        n_components: int | float | None = None,
        whiten: bool = False,
        *,
        backend: str = "auto",
        progress: bool | str = "auto",
    ) -> None:
        self.n_components = n_components
        self.whiten = whiten
        self.backend = backend
        self.progress = progress

    def fit(self, X: Any, y: Any = None) -> Self:
        """Find the principal axes of X.

        Parameters
        ----------
        X : array of shape (N, d)
            The training rows. They may also be a stream or a Dask array.
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting(X, _FIT_WORK) as rows:
            self._fit(rows, X)
        return self

    def partial_fit(self, X: Any, y: Any = None) -> Self:
        """Add a batch to the rows that were seen so far.

        The result is that of one `fit` on all the rows, because the model keeps their d × d scatter matrix. The axes
        are computed when they are first used. This method can follow `fit` only if that kept every component.

        Parameters
        ----------
        X : array of shape (N, d)
            The batch. The first one needs at least two rows, and at least `n_components` if that is an int.
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.

        Returns
        -------
        self
            The fitted estimator.
        """
        with self._fitting(X, _FIT_WORK, partial=True) as rows:
            moments = scatter_of(rows, precise=True)
            moments = self._moments_so_far(rows).merge(moments) if self._is_fitted() else moments
            self._pending_axes = self._wanted(int(moments.weight), rows.n_columns), rows.bits
            self.n_samples_, self.mean_ = int(moments.weight), like_input(moments.mean, X)
            self._scatter = to_host(moments.scatter)
            require_finite(self._scatter.trace())
            for name in _FROM_THE_AXES:
                self.__dict__.pop(name, None)
        return self

    def __getattr__(self, name: str) -> Any:
        """Finds the axes when they are first needed after `partial_fit`, as that takes far longer than a batch."""
        if name not in _FROM_THE_AXES or (pending := self.__dict__.get("_pending_axes")) is None:
            return object.__getattribute__(self, name)
        with open_rows(self.mean_[None, :], None, self.backend) as rows, rows.engine.steady_algebra():
            spectrum, _, _ = axes_of_scatter(rows, self._moments_so_far(rows), pending[0])
        self._learn(spectrum, self.n_samples_, pending[1], self.mean_)
        self.__dict__.pop("_pending_axes", None)
        return object.__getattribute__(self, name)

    def fit_transform(self, X: Any, y: Any = None) -> Array:
        """Find the principal axes of X, and project X on them.

        Parameters
        ----------
        X : array of shape (N, d)
            The training rows.
        y : None
            Ignored. It is accepted so that the estimator works in a `Pipeline`.

        Returns
        -------
        array of shape (N, `n_components_`)
            The coordinates of each row along the axes.
        """
        with self._fitting(X, _FIT_WORK) as rows:
            self._fit(rows, X)
            return like_input(self._project(rows), X)

    def transform(self, X: Any) -> Array:
        """Centre the rows, and project them on the principal axes.

        Parameters
        ----------
        X : array of shape (N, d)
            Rows with the columns that were fitted.

        Returns
        -------
        array of shape (N, `n_components_`)
            The coordinates of each row along the axes.
        """
        with self._predicting(X, Workload(self.n_components_)) as rows:
            return like_input(self._project(rows), X)

    def inverse_transform(self, X: Any) -> Array:
        """Map projected rows back to the original columns.

        Parameters
        ----------
        X : array of shape (N, `n_components_`)
            Projected rows, or cluster centres that were found among them.

        Returns
        -------
        array of shape (N, d)
            The rows in the original columns, without the variation along the components that were left out.
        """
        workload = Workload(self.n_features_in_, lambda n, _: 8 * n * self.n_features_in_)
        with self._predicting(X, workload, n_columns=self.n_components_) as rows:
            mean, axes, origin = rows.place.put(self.mean_), self._scaled_axes(rows, 1), np.zeros(self.n_components_)
            return like_input(rows.output(partial(_projected, (origin, axes, mean)), self.n_features_in_), X)

    def validate_state(self, check: StateCheck) -> None:
        super().validate_state(check)
        d = self.n_features_in_
        check.array("mean_", FLOAT64, d)
        check.of_type("whiten", bool)
        if self._scatter is not None or "_pending_axes" in vars(self):
            check.array("_scatter", FLOAT64, d, d)
            check.require("n_samples_", check.count("n_samples_") > 1)
        count = check.count("n_components_")  # This finds the axes, if `partial_fit` has left that to do.
        check.array("components_", FLOATS, count, d)
        for name in ("explained_variance_", "explained_variance_ratio_", "singular_values_", "_whitening_scales"):
            check.array(name, FLOAT64, count)

    @property
    def _n_features_out(self) -> int:
        return self.n_components_

    def _fit(self, rows: Rows, X: Any) -> None:
        wanted = self._wanted(rows.n_rows, rows.n_columns)
        with Progress(self.progress) as progress, rows.engine.steady_algebra():
            self._learn(principal_axes(rows, wanted, progress), rows.n_rows, rows.bits, X)
        self._scatter = None
        self.__dict__.pop("_pending_axes", None)

    def _moments_so_far(self, rows: Rows) -> Moments:
        if (scatter := self._scatter) is None:
            if self.n_components_ < min(self.n_samples_, self.n_features_in_):
                raise ValueError(
                    "fit kept too little of its rows for partial_fit to go on exactly. Make a new PCA, and use "
                    "partial_fit from the first batch on."
                )
            parts = to_host(self.components_) * to_host(self.singular_values_)[:, None]
            scatter = parts.T @ parts
        return Moments(self.n_samples_, rows.place.put(self.mean_), rows.place.put(scatter))

    def _learn(self, spectrum: Spectrum, n_rows: int, bits: int, X: Any) -> None:
        precision = np.finfo(f"float{bits}")
        divisor = n_rows - 1
        total = float(spectrum.column_scatter.sum()) / divisor
        variances = spectrum.axis_scatter / divisor
        n_left = min(n_rows, len(spectrum.mean)) - len(variances)
        self.n_samples_ = n_rows
        self.n_components_ = len(variances)
        self.mean_ = like_input(spectrum.mean, X)
        self.components_ = like_input(spectrum.axes.astype(precision.dtype), X)
        self.explained_variance_ = like_input(variances, X)
        self.explained_variance_ratio_ = like_input(variances / (total or 1), X)
        self.singular_values_ = like_input(np.sqrt(variances * divisor), X)
        self.noise_variance_ = spectrum.left_out / divisor / n_left if n_left else 0.0
        self._whitening_scales = _axis_deviations(spectrum, float(precision.eps)) / divisor**0.5

    def _wanted(self, n_rows: int, n_columns: int) -> int | float:
        require_flag(self.whiten, "whiten")
        if n_rows == 1:
            raise ValueError("PCA needs at least 2 rows to measure variance; X has 1 sample.")
        wanted, most = self.n_components, min(n_rows, n_columns)
        if wanted is None:
            return most
        if isinstance(wanted, Integral) and not isinstance(wanted, bool) and 1 <= wanted <= most:
            return int(wanted)
        if isinstance(wanted, Real) and 0 < wanted < 1:
            return float(wanted)
        raise ValueError(
            f"n_components must be a count from 1 to {most} (X has {n_rows} rows and {n_columns} "
            f"feature(s)), a share strictly between 0 and 1, or None; got {wanted!r}."
        )

    def _project(self, rows: Rows) -> Array:
        terms = rows.place.put(self.mean_), self._scaled_axes(rows, -1).T
        return rows.output(partial(_projected, terms), self.n_components_)

    def _scaled_axes(self, rows: Rows, power: int) -> Array:
        axes = rows.place.put(self.components_)
        if self.whiten:
            axes = axes * rows.place.put(self._whitening_scales[:, None] ** power)
        return rows.place.put(axes, rows.dtype)


def _projected(terms: tuple[Array, ...], block: Block) -> Array:
    return block.engine.project(block.values, *map(block.place.put, terms))


def _axis_deviations(spectrum: Spectrum, precision: float) -> HostArray:
    """The square root of each axis's scatter.

    An axis that holds only rounding noise or constant columns gets that of the first, so that whitening keeps it small.
    """
    scatter = spectrum.axis_scatter
    noise = max(1e3 * precision**2, 1e-14) * spectrum.scatter_of_parts()
    varies = np.einsum("ij,ij,j->i", spectrum.axes, spectrum.axes, spectrum.column_scatter > 0) > 1e-12
    return np.sqrt(np.where(varies & (scatter > noise), scatter, scatter[0] or 1))
