"""The CPU's nearest-neighbour chain, against the rounds of merges that it stands in for."""

import numpy as np
import pytest
from tree_oracle import assert_greedy

import xpcluster as xc
from xpcluster.engine.cpu.neighbors import CpuIndex


@pytest.fixture
def batches(monkeypatch):
    """The batches of merges that the fast path gave."""
    seen, ward_merges = [], CpuIndex.ward_merges

    def watched(index, heights):
        for batch in ward_merges(index, heights):
            seen.append(batch)
            yield batch

    monkeypatch.setattr(CpuIndex, "ward_merges", watched)
    return seen


def growing_gaps(n, d, rng):
    """A line whose gaps grow, so that a round of merges finds one pair. The rows are in no order."""
    return rng.permutation(np.arange(n) ** 2.0)[:, None] * rng.normal(size=d) + rng.normal(0, 0.01, (n, d))


@pytest.mark.parametrize("is_weighted", [False, True])
@pytest.mark.parametrize(("n", "d"), [(1400, 1), (1300, 6)])
def test_chain_gives_the_tree_of_the_portable_rounds(n, d, is_weighted, batches):
    rng = np.random.default_rng(d)
    n = 300 if is_weighted else n  # Without weights, few rows take the fast path for small trees.
    X = growing_gaps(n, d, rng)
    weights = np.full(n, 3.0) + rng.uniform(0, 1e-4, n) if is_weighted else None
    found = xc.linkage(X, "ward", sample_weight=weights, backend="numpy")
    assert sum(len(batch[0]) for batch in batches) > n / 2
    expected = xc.linkage(X, "ward", sample_weight=weights, backend="numpy+portable")
    np.testing.assert_allclose(found, expected, rtol=1e-9)


def test_chain_merges_greedily_among_ties(batches):
    X = np.eye(90) * np.repeat([1.0, 2.0, 3.0], 30)
    X = np.concatenate([X, growing_gaps(60, 90, np.random.default_rng(0)) + 50])
    found = xc.linkage(X, "ward", sample_weight=np.full(len(X), 2.0), backend="numpy")
    assert batches
    assert_greedy(found / [1, 1, 2**0.5, 1], X, "ward")
