"""The CPU's fast path for small trees, against the portable function that it stands in for."""

import numpy as np
import pytest
from oracle import blobs

import xpcluster as xc
from xpcluster.engine.cpu.fast_paths.small_trees import small_tree
from xpcluster.hierarchy.linkage import find_merges
from xpcluster.hierarchy.linkage_matrix import linkage_matrix
from xpcluster.hierarchy.methods import METHODS
from xpcluster.rows import measuring, open_rows
from xpcluster.runtime.progress import Progress

CASES = [(name, "euclidean") for name in METHODS if name != "bhattacharyya"]
CASES += [("single", "cosine"), ("average", "manhattan")]


@pytest.mark.parametrize("n", [2, 8, 61])
@pytest.mark.parametrize(("name", "metric"), CASES)
def test_small_tree_equals_find_merges(name, metric, n):
    method, distance = METHODS[name], xc.distances.get(metric)
    with open_rows(blobs(n, 4, 2), None, "numpy+portable") as rows:
        transformed = measuring.transformed_rows(rows, distance)
        expected = linkage_matrix(*find_merges(rows, transformed, method, distance, Progress()))
        found = linkage_matrix(*small_tree(distance, transformed.whole(), name, method.by_weight).T)
    np.testing.assert_allclose(found, expected, rtol=1e-9)
