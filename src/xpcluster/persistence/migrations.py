"""Bringing the objects of an older file up to date."""

from typing import Any

FORMAT = 3

# The attributes that each format added, by class. In an older file they were all None.
_ADDED: dict[int, dict[str, tuple[str, ...]]] = {
    2: {
        "PCA": ("_scatter",),
        "AgglomerativeClustering": (
            "n_prototypes",
            "random_state",
            "prototypes_",
            "prototype_weights_",
            "prototype_labels_",
        ),
        "AutoCluster": ("n_prototypes",),
    },
    3: {"AutoCluster": ("codes", "long", "_imputer")},
}


def migrated(name: str, state: dict[str, Any], version: int) -> dict[str, Any]:
    is_fitted = "engine_" in state
    added = (key for later in range(version + 1, FORMAT + 1) for key in _ADDED[later].get(name, ()))
    state = {key: None for key in added if is_fitted or not (key.endswith("_") or key.startswith("_"))} | state
    if name == "AutoCluster" and is_fitted and version < 3:  # such a model took every code for a reading
        state |= {"codes_": {}, "summary_": {"units": {}, "skipped": [], "codes": {}} | state["summary_"]}
    return state
