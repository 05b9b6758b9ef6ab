"""Each row's nearest centre, from one float32 product and a bound on its rounding.

With a = x − origin and b = c − origin, the product gives |a − b|² = |a|² + |b|² − 2a·b to within a small share of
|a|² + |b|². Rows that this leaves in doubt are measured in float64.
"""

import numpy as np

from xpcluster.backend.arrays import Array, Place, as_float64, block_rows, has_full_float32, replace_where, spans
from xpcluster.distances.maths import maximum, minimum
from xpcluster.engine.portable.pairwise import exact_labels, origin_among, squared_lengths

_UNDERFLOW, _OVERFLOW = 1e-30, 1e36  # Float32 squares beyond these are not trusted.
_PAST_ALL = 1e38
_WIDEST, _MOST_CENTERS = 1 << 18, 1 << 24


class Screen:
    def __init__(self, X: Array) -> None:
        """X gives the place and the width of the rows that will be searched."""
        self._place = place = Place.of(X)
        is_float32 = X.shape[1] <= _WIDEST and has_full_float32(place)
        self._dtype = place.xp.float32 if is_float32 else place.xp.float64
        self._rounding = (X.shape[1] + 16) * 1.1 * 2.0 ** (-24 if is_float32 else -53)

    def search(self, X: Array, centers: Array, rows: Array | None = None) -> tuple[Array, Array]:
        """Int32 labels and float64 margins, of all rows or of those with these numbers.

        A margin above 0 is a lower bound on how much farther the second nearest centre is than the nearest.
        """
        xp, rounding = self._place.xp, self._rounding
        labels, n_least, least, second, lengths = self._two_least(X, centers, rows)
        # The nearest centre's |b|² is at most 2|a|² + 2|a − b|², so one far centre does not loosen the bound.
        upper = (least + lengths * (1 + 7 * rounding)) / (1 - 4 * rounding) + _UNDERFLOW
        lower = minimum(second + lengths * (1 - 3 * rounding), _OVERFLOW) - _UNDERFLOW
        margins = xp.sqrt(maximum(lower, 0.0)) * (1 - 1e-6) - xp.sqrt(upper)
        is_sure = (margins > 0) & (n_least == 1) & (lengths < _OVERFLOW)
        labels, in_doubt = xp.astype(labels, xp.int32), ~is_sure
        doubtful = xp.nonzero(in_doubt)[0]
        if doubtful.shape[0]:
            doubtful = doubtful if rows is None else xp.take(rows, doubtful)
            labels = replace_where(labels, in_doubt, exact_labels(X, centers, doubtful))
            margins = xp.where(is_sure, margins, xp.zeros_like(margins[:1]))
        return labels, as_float64(margins)

    def _two_least(self, X: Array, centers: Array, rows: Array | None) -> list[Array]:
        """For each row: where its least |b|² − 2a·b is, how often it occurs, that value, the next one, and |a|²."""
        xp, k, origin = self._place.xp, centers.shape[0], origin_among(centers)
        dtype = self._dtype if k <= _MOST_CENTERS else xp.float64
        moved = xp.astype(centers - origin, dtype, copy=False)
        factors = moved * -2
        offsets = xp.astype(squared_lengths(as_float64(moved)) * (1 - self._rounding), dtype)[:, None]
        counters, parts = self._place.put(np.stack([np.arange(k), np.ones(k)]), dtype), []
        for span in spans((X if rows is None else rows).shape[0], block_rows(X, 2 * max(centers.shape))):
            if rows is None:
                block = X[span, :] - origin
            else:
                block = xp.take(X, rows[span], axis=0)
                block -= origin
            block = xp.astype(block, dtype, copy=False)
            # With a centre in each line, every step below runs along many rows at once.
            scores = factors @ block.T
            scores += offsets
            least = xp.min(scores, axis=0)
            is_least = xp.astype(scores == least, dtype)
            counted = counters @ is_least
            is_least *= _PAST_ALL
            scores += is_least
            parts.append((counted[0, :], counted[1, :], least, xp.min(scores, axis=0), squared_lengths(block)))
        return list(parts[0]) if len(parts) == 1 else [xp.concat(vectors) for vectors in zip(*parts, strict=True)]
