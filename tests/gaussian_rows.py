"""Rows for the tests of mixtures and hidden Markov models."""

import numpy as np
import pytest

from xpcluster.mixture.parameters import COVARIANCE_TYPES

every_type = pytest.mark.parametrize("covariance_type", COVARIANCE_TYPES)


def overlapping(n=300, d=5, k=3, seed=0, stay=1, apart=1.5):
    """Clusters of different shapes, close enough that many rows are in doubt. Each lasts for `stay` rows at a time."""
    rng = np.random.default_rng(seed)
    labels = np.arange(n) // stay % k
    shapes = np.eye(d) + 0.7 / np.sqrt(d) * rng.standard_normal((k, d, d))
    return np.einsum("ni,nij->nj", rng.standard_normal((n, d)), shapes[labels]) + rng.normal(0, apart, (k, d))[labels]


def broad(covariance_type, k, d):
    """Covariances or precisions to start from, in the shape of their type."""
    matrix = np.eye(d) + 0.1
    return {"full": np.tile(matrix, (k, 1, 1)), "tied": matrix, "diag": np.ones((k, d)), "spherical": np.ones(k)}[
        covariance_type
    ]


def degenerate_tables():
    """Each has a singular covariance, and two groups: its even rows and its odd rows."""
    rng = np.random.default_rng(0)
    groups = 30.0 * (np.arange(60) % 2)[:, None]
    X = rng.standard_normal((60, 2)) + groups
    return {
        "constant column": np.column_stack([X, np.full(60, 3.3)]),
        "repeated column": np.column_stack([X, X[:, 0], X.sum(axis=1)]),
        "duplicates": np.tile(X[:4], (15, 1)),
        "stopped machine": X * groups,
        "more columns than rows": rng.standard_normal((8, 20)) + groups[:8],
    }
