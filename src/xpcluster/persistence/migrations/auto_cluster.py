"""Migrations of `AutoCluster` and its parts."""

from typing import Any

import numpy as np

from xpcluster.persistence.record import Record


def to_format_2(record: Record) -> None:
    if record.name == "AutoCluster":
        record.add("n_prototypes")


def to_format_3(record: Record) -> None:
    """Format 3 holds a chain of steps.

    An older model goes on as it did: it takes every code for a reading, fills gaps with means, and never pivots a long
    table. It has no monitor, so it gives no novelty scores, alarms or drift.
    """
    if record.name != "AutoCluster":
        return
    record.add("codes", "long", "min_duration", "recording")
    for name, default in (("criterion", "auto"), ("over_time", False), ("window", "auto")):
        record.state.setdefault(name, default)
    record.state["fill"] = bool(record.state["fill"])
    if record.is_fitted:
        record.state["chain"] = _chain(record.state)
        record.state["names_"] = {}
        record.state["summary_"] = {
            "units": {},
            "skipped": [],
            "codes": {},
            "explanation": [],
            "noise_rows": 0,
            "has_order": False,
        } | record.state["summary_"]
        for trait in (trait for cluster in record.state["summary_"]["clusters"] for trait in cluster["set_apart_by"]):
            trait |= {"separation": abs(trait["contrast"]), "level": "high" if trait["contrast"] > 0 else "low"}


def _chain(state: dict[str, Any]) -> Record:
    """Moves the fitted attributes out of `state` and into the steps."""

    def step(name: str, **fields: Any) -> Record:
        return Record(name, fields)

    cleaning, novelty = state.pop("_cleaning").state, state.pop("_novelty").state
    # Each group had seven rows: the four fields of `Limits`, and then the three of `Scales`.
    rules = np.ascontiguousarray(cleaning["tables"].transpose(1, 0, 2))
    centers = state.pop("_centers")
    del state["n_clusters_"]
    model = step(
        "CenterModel",
        estimator=state.pop("model_"),
        distance=state.pop("distance_"),
        classes=np.arange(centers.shape[0]),
        centers=centers,
        typical=None,
        fitted_scores=None,
        fitted_labels=None,
    )
    return step(
        "Chain",
        columns=step(
            "ColumnChoice",
            columns=state.pop("columns_"),
            left_out=state.pop("left_out_"),
            codes={},
            units={},
            input_columns=state.pop("_all_names"),
            had_names=state.pop("_had_names"),
        ),
        cleaner=step("Cleaner", limits=rules[:4], groups=cleaning["groups"]),
        scaler=step("Scaler", kind=cleaning["scale"], dtype=cleaning["dtype"], scales=rules[4:]),
        projection=step("Projection", pca=state.pop("pca_")),
        clustering=step("Clustering", model=model, numbers=state.pop("_numbers"), selection=state.pop("selection_")),
        order_columns=step("OrderColumns", clock=[], recording=[], keys=[]),
        limits=step("DistanceLimits", distances=novelty["distances"], residuals=novelty["residuals"]),
        monitor=None,
        profiles=step(
            "Profiles", centers=state.pop("centers_"), spreads=state.pop("spreads_"), contrasts=state.pop("contrasts_")
        ),
    )
