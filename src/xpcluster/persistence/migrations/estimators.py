"""Migrations of every estimator but `AutoCluster`."""

from xpcluster.persistence.record import Record

# Formats 1 and 2 held private attributes under their own names. These are the fields that took their place.
_FIELDS_OF_FORMAT_3 = {
    "PCA": {"scatter": "_scatter", "whitening_scales": "_deviations", "pending_axes": "_unsolved"},
    "MiniBatchKMeans": {"running_means": "_means", "running_weights": "_weights"},
    "AgglomerativeClustering": {"fitted_distance": "_distance", "leaves": "_rows", "leaf_labels": "_row_labels"},
    "DivisiveClustering": {"fitted_distance": "_distance", "splits": "_splits", "cluster_numbers": "_numbers"},
}


def to_format_2(record: Record) -> None:
    """Format 2 added `PCA.partial_fit`, and trees over prototypes."""
    if record.name == "PCA" and record.is_fitted:
        record.add("_scatter")
    if record.name == "AgglomerativeClustering":
        record.add("n_prototypes", "random_state")
        if record.is_fitted:
            record.add("prototypes_", "prototype_weights_", "prototype_labels_")


def to_format_3(record: Record) -> None:
    """Format 3 holds the fields that each class declares."""
    record.rename(column_names="_column_names", output_config="_sklearn_output_config")
    record.rename(**_FIELDS_OF_FORMAT_3.get(record.name, {}))
    if record.name == "Selection":
        record.state["levels"] = [record.state["best_k"]] if record.state["has_structure"] else []
    record.state.pop("_n_features_out", None)  # It now follows from the fitted arrays.
