"""Each engine's operations against float64 brute force, on seeded values and sizes chosen to be awkward."""

import numpy as np
import pytest
from awkward_values import KINDS
from oracle import blobs, host, squared_distances
from scipy.special import huber

import xpcluster as xc
from xpcluster.distances.formulas import Average, Farthest
from xpcluster.engine.protocols.pairwise import Runs

# Around the widths of vectors and tiles.
SIZES = [(2, 1), (7, 3), (17, 4), (33, 5), (31, 16), (65, 17), (129, 9), (19, 33), (12, 65), (9, 130)]
TERMS = {
    "euclidean": lambda gaps: np.sqrt((gaps**2).sum(axis=-1)),
    "manhattan": lambda gaps: abs(gaps).sum(axis=-1),
    "chebyshev": lambda gaps: abs(gaps).max(axis=-1),
    "minkowski:3": lambda gaps: np.cbrt((abs(gaps) ** 3).sum(axis=-1)),
    "huber:0.7": lambda gaps: huber(0.7, gaps).sum(axis=-1),
}
SLOPES = {
    "euclidean": lambda gaps, lengths: gaps / lengths,
    "manhattan": lambda gaps, lengths: np.sign(gaps),
    "chebyshev": lambda gaps, lengths: np.sign(gaps) * (abs(gaps) == lengths),
    "minkowski:3": lambda gaps, lengths: gaps * abs(gaps) / lengths**2,
    "huber:0.7": lambda gaps, lengths: gaps.clip(-0.7, 0.7),
}


class Case:
    """`X` is exact in float64 on the host; `rows` is the same in its own type on the device."""

    def __init__(self, device, kind, seed):
        self.rng = rng = np.random.default_rng([seed, *kind.encode()])
        self.n, self.d = n, d = SIZES[rng.integers(kind == "duplicates", len(SIZES))]
        self.dtype, self.put = (np.float32, np.float64)[rng.integers(2)], device.put
        self.X = KINDS[kind](blobs(n, d, 3, seed=seed), rng).astype(self.dtype).astype(float)
        self.rows, self.eps = device.put(self.X, self.dtype), float(np.finfo(self.dtype).eps)
        self.weights = np.append(1, rng.choice([0, 0.1, 1, 7], n - 1))
        self.k = int(rng.integers(1, min(n, 11) + 1))
        self.centers, self.labels = self.X[rng.permutation(n)[: self.k]], rng.integers(self.k, size=n, dtype=np.int32)
        self.members = (self.labels == np.arange(self.k)[:, None]) * self.weights
        self.metric = list(TERMS)[rng.integers(len(TERMS))]


INTERPRETED = "ties", "far groups", "mixed units", "wild 1e36"


@pytest.fixture(params=[pytest.param(kind, marks=[pytest.mark.heavy] * (kind not in INTERPRETED)) for kind in KINDS])
def cases(request, device):
    """Pairs of the engine and a case. The portable engine, which defines the answers, gets fewer."""
    first, count = (
        100 * sum(request.node.originalname.encode()),
        8 if device.engine != "portable" and not device.is_interpreted else 1,
    )
    with device.open(np.zeros((1, 1))) as rows:
        yield [(rows.engine, Case(device, request.param, first + seed)) for seed in range(count)]


def assert_within(found, expected, allowed):
    assert host(found).shape == expected.shape
    assert (abs(host(found) - expected) <= allowed).all()


def test_moments_and_scatter(cases):
    for engine, case in cases:
        for weights in (None, case.weights):
            own, shifted = np.ones(case.n) if weights is None else weights, case.X - np.median(case.X, axis=0)
            gaps = shifted - np.average(shifted, 0, own)
            found = engine.moments(case.rows, None if weights is None else case.put(weights))
            assert found.weight == pytest.approx(own.sum(), rel=1e-14)
            assert_within(found.mean, np.average(case.X, 0, own), 1e-14 * abs(case.X).max(axis=0))
            np.testing.assert_allclose(host(found.scatter), own @ gaps**2, rtol=1e-11)
        gaps = shifted - shifted.mean(axis=0)
        spread = np.linalg.norm(gaps, axis=0)
        for precise, rounding in ((True, 1e-11), (False, max(1e-11, 20 * case.eps))):
            assert_within(
                engine.scatter(case.rows, precise).scatter, gaps.T @ gaps, rounding * np.outer(spread, spread)
            )


def test_standardize_project_and_scatter_times(cases):
    for engine, case in cases:
        mean, factor = case.X.mean(axis=0), 1 / (abs(case.X).max(axis=0) + 1e-30)
        gaps, axes = case.X - mean, case.rng.normal(size=(case.d, case.k)).astype(case.dtype) / 64
        found = engine.standardize(case.rows, case.put(mean), case.put(factor))
        np.testing.assert_array_equal(host(found), (gaps * factor).astype(case.dtype), strict=True)
        found, size = engine.project(case.rows, case.put(mean), case.put(axes)), abs(gaps) @ abs(axes)
        assert_within(found, gaps @ axes, 20 * case.eps * size)
        found = engine.scatter_times(case.rows, case.put(mean), case.put(axes, np.float64))
        assert_within(found, gaps.T @ (gaps @ axes), 1e-13 * abs(gaps).T @ size)


def test_products_eigenvalues_and_take(cases):
    for engine, case in cases:
        X, rows, picks = case.X, case.put(case.X), case.rng.integers(case.n, size=case.n + 3)
        gram, allowed = np.einsum("ij,kj->ik", X, X), 1e-13 * abs(X) @ abs(X).T
        assert_within(engine.gram(rows), gram, allowed)
        assert_within(engine.multiply(rows, rows.T), gram, allowed)
        values, vectors = map(host, engine.eigh(case.put(gram)))
        assert (np.diff(values) >= 0).all()
        assert_within(vectors * values @ vectors.T, gram, 1e-12 * gram.max() * case.n)
        np.testing.assert_array_equal(host(engine.take(engine.in_row_order(case.put(X.T).T), picks)), X[picks])


def test_group_sums(cases):
    for engine, case in cases:
        arguments = case.put(case.weights), case.put(case.centers, case.dtype), case.put(case.labels)
        gaps = case.X - case.centers[case.labels]
        terms = np.column_stack([gaps, (gaps**2).sum(axis=1), np.ones(case.n)])
        sums = engine.group_sums(case.rows, *arguments)
        assert_within(sums.packed, case.members @ terms, 1e-13 * case.members @ abs(terms))


def test_distances_nearest_centres_and_gradients(cases):
    for engine, case in cases:
        distance, centers, labels = xc.distances.get(case.metric), case.put(case.centers), case.put(case.labels)
        expected = TERMS[case.metric](case.X[:, None] - case.centers)
        own, everyone = expected[np.arange(case.n), case.labels], np.arange(case.n)
        np.testing.assert_allclose(host(engine.distances(distance, case.rows, centers)), expected, rtol=1e-10)
        np.testing.assert_allclose(host(engine.own_distances(distance, case.rows, centers, labels)), own, rtol=1e-12)
        nearest, least = map(host, engine.closest(distance, case.rows, centers))
        np.testing.assert_allclose([least, expected[everyone, nearest]], [expected.min(axis=1)] * 2, rtol=1e-12)
        assert (nearest == (case.centers[nearest][:, None] == case.centers).all(axis=2).argmax(axis=1)).all()
        slopes = np.nan_to_num(SLOPES[case.metric](case.centers[case.labels] - case.X, own[:, None]))
        sums = engine.gradient_sums(distance, case.rows, case.put(case.weights), centers, labels)
        assert_within(sums.vectors, case.members @ slopes, 1e-12 * case.members @ abs(slopes))
        np.testing.assert_allclose(
            [host(sums.costs), host(sums.weights)], [case.members @ own, case.members.sum(axis=1)], rtol=1e-12
        )


def test_run_sums(cases):
    for engine, case in cases:
        sides = [np.unique(np.sort(case.rng.integers(4, size=size)), return_inverse=True)[1] for size in case.X.shape]
        rows, columns = (Runs(numbers, case.rng.choice([0, 0.5, 3], len(numbers))) for numbers in sides)
        found = engine.run_sums(case.put(abs(case.X)), rows, columns)
        for sums, values, runs in zip(found, (abs(case.X), abs(case.X).T), (columns, rows), strict=True):
            starts = np.unique(runs.numbers, return_index=True)[1]
            np.testing.assert_allclose(host(sums), np.add.reduceat(values * runs.weights, starts, axis=1), rtol=1e-13)


def test_small_fits_take_lloyds_step(cases):
    for engine, case in cases:
        # These only guide a search, so they may square in the rows' own type, where that has the range.
        dtype = case.dtype if 1e-15 < abs(case.X).max() < 1e15 else np.float64
        if (fits := engine.small_fits(case.put(case.X, dtype), case.put(case.weights), case.k)) is None:
            pytest.skip("this engine leaves small fits to its tracker")
        start = np.unique(case.centers, axis=0)
        found, squared = fits.run(start[None].astype(dtype), 1, 0.0), squared_distances(case.X, start)
        np.testing.assert_allclose(found.costs, [case.weights @ squared.min(axis=1)], rtol=100 * case.eps)
        assert found.weights.sum() == pytest.approx(case.weights.sum())
        is_close = squared <= squared.min(axis=1, keepdims=True) * (1 + 100 * case.eps)
        if is_close.sum() == case.n:  # near ties may go either way
            weights = is_close.T * case.weights
            totals = weights.sum(axis=1, keepdims=True)
            means = np.where(totals > 0, weights @ case.X / totals, start)
            assert_within(
                found.centers[0],
                means,
                100 * case.eps * np.maximum(abs(start), weights @ abs(case.X) / totals.clip(0.1)),
            )


def assert_neighbours(found, distances, expected):
    np.testing.assert_allclose(
        [distances, expected[np.arange(len(found)), found]], [expected.min(axis=1)] * 2, rtol=1e-9
    )


def some_merges(case):
    kept, gone = case.rng.permutation(case.n)[: case.n // 3 * 2].reshape(2, -1)
    return kept, gone, case.rng.choice([0.125, 0.5], len(kept)), np.setdiff1d(np.arange(case.n), gone)


@pytest.mark.parametrize("weighted", [False, True])
def test_an_index_finds_neighbours_before_and_after_points_move_and_go(cases, weighted):
    for engine, case in cases:
        metric = "euclidean" if weighted or case.metric not in ("manhattan", "chebyshev") else case.metric
        X, weights, ages = case.X.copy(), case.weights + 0.5, np.arange(case.n)
        index = engine.neighbor_index(xc.distances.get(metric), case.rows, weights if weighted else None)
        assert_index_answers(index, X, metric, weights if weighted else None, ages, np.arange(case.n))
        moved, removed, fractions, present = some_merges(case)
        if len(moved):
            X[moved] += (X[removed] - X[moved]) * fractions[:, None]
            weights[moved] *= 3
            ages[moved] = case.n + np.arange(len(moved))
            index.move_toward(moved, removed, fractions, weights[moved] if weighted else None)
            index.remove(removed)
            assert_index_answers(index, X, metric, weights if weighted else None, ages, present)


def assert_index_answers(index, X, metric, weights, ages, present):
    factor = 1 if weights is None else np.sqrt(2 / (1 / weights[present, None] + 1 / weights))
    distances = np.where(np.isin(np.arange(len(X)), present), TERMS[metric](X[present, None] - X) * factor, np.inf)
    assert_neighbours(*index.nearest(present), np.where(ages[present, None] != ages, distances, np.inf))
    if weights is None:
        groups = np.arange(len(X)) % 2
        found = index.nearest_in_other_group(present, groups, np.full(len(present), np.inf))
        assert_neighbours(*found, np.where(groups[present, None] != groups, distances, np.inf))
        assert_neighbours(*index.nearest_older(present), np.where(ages[present, None] > ages, distances, np.inf))


def test_matrices_find_their_neighbours_after_merges(cases):
    for engine, case in cases:
        joining = (Average(), Farthest())[case.rng.integers(2)]
        clusters = engine.cluster_matrix(xc.distances.get(case.metric), case.rows, joining)
        matrix, (kept, gone, shares, alive) = TERMS[case.metric](case.X[:, None] - case.X), some_merges(case)
        if len(kept):
            clusters.merge(kept, gone, shares)
        for lines in (matrix, matrix.T):
            mixed = lines[kept] * (1 - shares[:, None]) + lines[gone] * shares[:, None]
            lines[kept] = mixed if isinstance(joining, Average) else np.maximum(lines[kept], lines[gone])
        matrix[:, gone] = matrix[np.diag_indices(case.n)] = np.inf
        assert_neighbours(*clusters.nearest(alive), matrix[alive])


@pytest.mark.parametrize("full", [False, True])
def test_separations(cases, full):
    for engine, case in cases:
        means, others = case.X[:, :7].copy(), np.arange(1, case.n)
        roots = case.rng.normal(size=(case.n, means.shape[1], 12))
        matrices = roots @ roots.swapaxes(1, 2) * (1 if full else np.eye(means.shape[1]))
        given = matrices if full else matrices.diagonal(axis1=1, axis2=2).copy()
        squares, logarithms = engine.separations(case.put(means), case.put(given), 0, case.put(others))
        pooled, gaps = (matrices[1:] + matrices[0]) / 2, means[1:] - means[0]
        np.testing.assert_allclose(
            host(squares), np.einsum("ni,nij,nj->n", gaps, np.linalg.inv(pooled), gaps), rtol=1e-10
        )
        np.testing.assert_allclose(host(logarithms), np.log(np.linalg.eigvalsh(pooled)).sum(axis=1), rtol=1e-10)
