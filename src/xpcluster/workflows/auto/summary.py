"""The summary of a fit, as plain data."""

from collections import Counter
from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.metrics.agreement import adjusted_rand
from xpcluster.tables.table import Table
from xpcluster.workflows.auto.cleaning import Cleaned
from xpcluster.workflows.auto.view import View


def summarize_rows(rows: pd.DataFrame, cleaned: Cleaned, names: list[str]) -> dict[str, Any]:
    """What fitting and predicting both report."""

    def counted(by_row: HostArray, by_column: HostArray) -> dict[str, Any]:
        columns = {names[j]: int(by_column[j]) for j in np.argsort(-by_column, kind="stable") if by_column[j]}
        return {"cells": int(by_column.sum()), "rows": int(np.count_nonzero(by_row)), "columns": columns}

    has_cluster = rows["cluster"].to_numpy() >= 0
    return {
        "rows": len(rows),
        "rows_without_cluster": int(np.count_nonzero(~has_cluster)),
        "missing": counted(cleaned.by_row[0], cleaned.by_column[0]),
        "wild": counted(cleaned.by_row[1], cleaned.by_column[1]),
        "novel_rows": int(rows["novel"].sum()),
        "novel_share": float(rows["novel"].sum() / max(np.count_nonzero(has_cluster), 1)),
    }


def summarize_input(table: Table) -> dict[str, Any]:
    """What the reader found besides the rows."""
    return {"units": dict(table.units), "skipped": list(table.skipped)}


def added_summaries(first: dict[str, Any], second: dict[str, Any]) -> dict[str, Any]:
    """Of the assessments of two parts of one table."""
    total = first | {key: first[key] + second[key] for key in ("rows", "rows_without_cluster", "novel_rows")}
    for kind in ("missing", "wild"):
        columns = Counter(first[kind]["columns"]) + Counter(second[kind]["columns"])
        total[kind] = {key: first[kind][key] + second[kind][key] for key in ("cells", "rows")}
        total[kind]["columns"] = dict(columns.most_common())
    total["novel_share"] = total["novel_rows"] / max(total["rows"] - total["rows_without_cluster"], 1)
    pairs = zip(first["clusters"], second["clusters"], strict=True)
    return total | {"clusters": [one | {"size": one["size"] + other["size"]} for one, other in pairs]}


def summarize_model(model: Any, view: View) -> dict[str, Any]:
    pca, selection, clusterer = model.pca_, model.selection_, model.model_
    return {
        "pca": pca
        and {"components": pca.n_components_, "variance": float(to_host(pca.explained_variance_ratio_).sum())},
        "method": model.method,
        "distance": model.distance_.name,
        "n_clusters": model.n_clusters_,
        "choice_of_k": selection
        and {"runners_up": selection.runners_up, "has_structure": selection.has_structure, "notes": selection.notes},
        "cost": next(
            (
                float(getattr(clusterer, name))
                for name in ("inertia_", "cost_", "clustering_error_")
                if hasattr(clusterer, name)
            ),
            None,
        ),
        "silhouette": {"mean": float(view.silhouettes.mean()), "rows": len(view.sampled)}
        if len(view.sampled)
        else None,
        "known": None if view.known is None else {"column": view.known.name, "adjusted_rand": _agreement(view)},
        "device": model.device_,
        "engine": model.engine_,
    }


def _agreement(view: View) -> float | None:
    known, clusters = pd.factorize(view.known)[0], view.rows["cluster"].to_numpy()
    both = (known >= 0) & (clusters >= 0)
    return adjusted_rand(known[both], clusters[both]) if both.any() else None
