"""What estimators share: scikit-learn's protocol, reading input as rows, saved state, and paths over K."""

from xpcluster.estimator.base import Clusterer, Estimator, Transformer, check_distance
from xpcluster.estimator.convergence import quietly, warn_of_convergence, warn_of_fewer_clusters
from xpcluster.estimator.path import PathOverK, PathStep, k_parameter, set_existing_params, steps_of_centers, trial_fit
from xpcluster.runtime.saved_state import FLOAT64, FLOATS, INTEGERS, Fields, Saveable, StateCheck, is_array, saveable

__all__ = [
    "FLOAT64",
    "FLOATS",
    "INTEGERS",
    "Clusterer",
    "Estimator",
    "Fields",
    "PathOverK",
    "PathStep",
    "Saveable",
    "StateCheck",
    "Transformer",
    "check_distance",
    "is_array",
    "k_parameter",
    "quietly",
    "saveable",
    "set_existing_params",
    "steps_of_centers",
    "trial_fit",
    "warn_of_convergence",
    "warn_of_fewer_clusters",
]
