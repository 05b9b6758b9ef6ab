"""Counting the modes of a clustering: groups of clusters with a valley in the density between them.

For each pair of neighbouring clusters, rows are counted along a tube from one mean to the other. The means come from
training rows and the counts from held-out rows, so a fit cannot make a valley out of noise. The counts of all splits
are added up, for the clusters that a split shares with the first one.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from xpcluster.backend.arrays import Array, HostArray, Place, as_float64, to_host
from xpcluster.backend.transfer import fetch
from xpcluster.engine.protocols import Engine

_BINS = 12  # from one mean to the other
_WINDOW = 4  # bins; a window is centred on each mean, and a third slides between them
_N_BINS = _BINS + _WINDOW
_SIGNIFICANT = 3.0  # standard errors of a difference of two counts
_MOST_FILLED = 0.75  # A valley holds at most this share of the rows at its lower rim.
_LEAST_ROWS = 10  # held out, over all splits; fewer cannot show a significant valley
_SAME_CLUSTER = 2 / 3  # the Jaccard index above which two splits have found the same cluster


class Layout(NamedTuple):
    """Where one model's clusters and its held-out rows lie. Dot products stand in for the rows, which stay put."""

    labels: HostArray  # (n,): of the held-out rows
    squares: HostArray  # (n,): their squared lengths
    products: HostArray  # (K, n): of each mean with each held-out row
    gram: HostArray  # (K, K): of the means with each other
    has_mean: HostArray  # (K,): whether the cluster has training rows

    def mean_squared_error(self) -> float:
        own = self.products[self.labels, np.arange(len(self.labels))]
        return float(np.mean(self.squares - 2 * own + self.gram.diagonal()[self.labels]))


class SplitRows:
    """Some training rows and held-out rows of one split, on their device."""

    def __init__(self, engine: Engine, training: Array, held_out: Array) -> None:
        self._engine = engine
        self._place = Place.of(training)
        origin = self._place.xp.mean(as_float64(training), axis=0)
        self._training = as_float64(training) - origin
        self._held_out = as_float64(held_out) - origin
        self._squares = to_host(self._place.xp.sum(self._held_out * self._held_out, axis=1))

    def layout(self, training_labels: HostArray, held_out_labels: HostArray, k: int) -> Layout:
        multiply = self._engine.multiply
        members = training_labels == np.arange(k)[:, None]
        sizes = members.sum(axis=1)
        means = multiply(self._place.put(members / np.maximum(sizes, 1)[:, None]), self._training)
        products, gram = fetch(multiply(means, self._held_out.T), multiply(means, means.T))
        return Layout(held_out_labels, self._squares, products, gram, sizes > 0)


class Valleys:
    """The counts for one K. `probe_labels` are a model's labels for some rows that the models of all splits label."""

    def __init__(self, layout: Layout, probe_labels: HostArray) -> None:
        """The first split names the clusters, and says which are neighbours."""
        self._probe_labels = probe_labels
        self.mean_squared_error = layout.mean_squared_error()
        self._pairs = _neighbors(layout)
        self._counts = _tube_counts(layout, *self._pairs)
        self._sizes = np.bincount(layout.labels, minlength=len(layout.gram)) * layout.has_mean

    def add(self, layout: Layout, probe_labels: HostArray) -> None:
        """Adds the counts of another split."""
        k = len(self._sizes)
        shared = np.bincount(self._probe_labels * k + probe_labels, minlength=k * k).reshape(k, k)
        jaccard = shared / np.maximum(shared.sum(axis=0) + shared.sum(axis=1, keepdims=True) - shared, 1)
        twin = jaccard.argmax(axis=1)
        has_twin = (jaccard.max(axis=1) > _SAME_CLUSTER) & layout.has_mean[twin]
        is_shared = has_twin[self._pairs].all(axis=0)
        self._counts[is_shared] += _tube_counts(layout, *twin[self._pairs[:, is_shared]])
        self._sizes += np.bincount(layout.labels, minlength=k)[twin] * has_twin

    @cached_property
    def probe_modes(self) -> HostArray:
        """Each probe's mode, from 0, once all splits are added.

        Neighbours with no valley between them share a mode. Tiny clusters get −1.
        """
        totals = np.cumsum(np.pad(self._counts, ((0, 0), (1, 0))), axis=1)
        windows = totals[:, _WINDOW:] - totals[:, :-_WINDOW]
        rim = np.minimum(windows[:, 0], windows[:, -1])
        floor = windows[:, _WINDOW // 2 : -_WINDOW // 2].min(axis=1)
        has_valley = (rim - floor > _SIGNIFICANT * np.sqrt(rim + floor)) & (floor <= _MOST_FILLED * rim)
        is_large = self._sizes >= _LEAST_ROWS
        joined = self._pairs[:, ~has_valley & is_large[self._pairs].all(axis=0)]
        graph = coo_array((np.ones(joined.shape[1]), tuple(joined.astype(np.int32))), shape=(len(is_large),) * 2)
        groups = connected_components(graph, directed=False)[1]
        modes = np.full(len(groups), -1, np.int32)
        modes[is_large] = np.unique(groups[is_large], return_inverse=True)[1]
        return modes[self._probe_labels]

    def mode_shares(self) -> HostArray:
        """The share of the rows in each mode, the largest first."""
        modes = self.probe_modes
        return -np.sort(-np.bincount(modes[modes >= 0], minlength=1)) / len(modes)


def _neighbors(layout: Layout) -> HostArray:
    """The relative neighbourhood graph, shape (2, E): two means are neighbours unless a third is closer to both."""
    known = np.flatnonzero(layout.has_mean)
    gram = layout.gram[np.ix_(known, known)]
    squares = gram.diagonal()[:, None] + gram.diagonal() - 2 * gram
    by_a_third = np.array([np.maximum(row, squares).min(axis=1) for row in squares])
    return known[np.array(np.nonzero(np.triu(squares <= by_a_third * (1 + 1e-9), 1)))]


def _tube_counts(layout: Layout, first: HostArray, second: HostArray) -> HostArray:
    """For each pair, a histogram of the held-out rows near the line from the first mean to the second.

    Rows of other clusters count too. Otherwise the waist between two cells of a uniform cloud would be a valley.
    """
    labels, squares, products, gram, _ = layout
    own, mixed = gram[first, first][:, None], gram[first, second][:, None]
    squared_length = np.maximum(own + gram[second, second][:, None] - 2 * mixed, 1e-300)
    from_first = products[first]
    along = np.clip(products[second] - from_first + (own - mixed), -2 * squared_length, 3 * squared_length)
    positions = along / squared_length
    offsets = squares - 2 * from_first + own - positions * along  # squared distances from the line
    limit = np.maximum(*(_usual_limit(offsets, labels == end[:, None]) for end in (first, second)))
    bins = np.floor(positions * _BINS + _WINDOW / 2)
    pair, row = np.nonzero((offsets <= limit + 1e-9 * squared_length) & (bins >= 0) & (bins < _N_BINS))
    cells = pair * _N_BINS + bins[pair, row].astype(np.intp)
    return np.bincount(cells, minlength=len(first) * _N_BINS).reshape(-1, _N_BINS)


def _usual_limit(offsets: HostArray, is_member: HostArray) -> HostArray:
    """For each pair, the mean plus one standard deviation of the members' offsets."""
    pair, row = np.nonzero(is_member)
    values, n_pairs = offsets[pair, row], len(offsets)
    counts = np.maximum(np.bincount(pair, minlength=n_pairs), 1)
    means = np.bincount(pair, values, n_pairs) / counts
    deviations = np.sqrt(np.bincount(pair, (values - means[pair]) ** 2, n_pairs) / counts)
    return (means + deviations)[:, None]
