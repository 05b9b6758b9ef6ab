"""The result of choosing K, and its reasons in words."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.estimator import (
    Saveable,
    saveable,
)
from xpcluster.workflows.selection.choosing import Choice, Curve, by_bend, by_gap, by_peak, gap_curve, has_structure
from xpcluster.workflows.selection.scoring import Trials

CRITERIA = "gap", "silhouette", "calinski_harabasz", "davies_bouldin", "scatter_ratio", "stability"
_GAP_REASONS = {
    "peak": "the held-out error gains most there over what structureless rows gain (the gap)",
    "bend": "the gap to structureless rows never peaks, so this is the sharpest bend of the held-out error",
    "end": "the gap to structureless rows never peaks, and is still rising steadily",
}


@saveable
@dataclass(frozen=True)
class Selection(Saveable):
    """What `select_k` found. Printing it gives the notes.

    Attributes
    ----------
    best_k : int
    runners_up : list of int
        Up to three other values that stand out, the best first.
    scores : DataFrame
        A row for each K. "error" is the held-out rows' mean cost, and the other columns are the criteria;
        each has its standard error over the splits beside it, as "<name>_spread".
    model : the estimator fitted on all rows with `best_k` clusters
    criterion : str
    has_structure : bool
        False if no K gains significantly more than it would on structureless rows.
    at_end_of_range : bool
        True if `best_k` lies at an end of `ks`, so that one beyond may be better.
    n_rows_used : int
        How many rows the scores come from.
    notes : list of str
        Why this K, and every limit on that answer.
    """

    best_k: int
    runners_up: list[int]
    scores: pd.DataFrame = field(repr=False)
    model: Any
    criterion: str
    has_structure: bool
    at_end_of_range: bool
    n_rows_used: int
    notes: list[str]

    def __str__(self) -> str:
        return "\n".join(self.notes)


def judge(trials: Trials, ks: HostArray, is_wanted: HostArray, criterion: str) -> Selection:
    """A selection that has no model yet."""
    curves = {"error": Curve.of(trials.errors), "gap": gap_curve(trials)}
    curves |= {name: Curve.of(values) for name, values in trials.others.items()}
    first, last, is_structured = int(ks[is_wanted][0]), int(ks[is_wanted][-1]), has_structure(trials)
    choice = _choice(trials, curves[criterion], criterion, ks, is_wanted & ((ks > 1) | (last == 1)))
    ranking = ks[choice.ranking].tolist()
    reason = _GAP_REASONS[choice.rule] if criterion == "gap" else f"the best by {criterion} on held-out rows"
    if not is_structured:
        finding = f"there is no cluster structure: no K up to {last} clearly beats structureless rows"
        if first == 1 or criterion == "gap":
            ranking, reason = [first, *(k for k in ranking if k != first)][: len(ranking)], finding
        else:
            reason += f", but {finding}"
    best, *runners_up = ranking
    notes, at_end = [f"K = {best}: {reason}."], is_structured and (best == last or best == first > 2)
    if at_end:
        tried = f"{ks[is_wanted].size} values from {first} to {last}"
        notes.append(f"That is at the end of the range tried ({tried}): a K beyond it may be better.")
    scores = pd.DataFrame(index=pd.Index(ks, name="k"))
    for name, curve in curves.items():
        scores[name], scores[f"{name}_spread"] = curve.values, np.where(np.isnan(curve.values), np.nan, curve.spread())
    return Selection(best, runners_up, scores[is_wanted], None, criterion, is_structured, at_end, 0, notes)


def _choice(trials: Trials, curve: Curve, criterion: str, ks: HostArray, is_eligible: HostArray) -> Choice:
    if criterion == "gap":
        return by_gap(trials, ks, is_eligible)
    if criterion == "scatter_ratio":
        return by_bend(curve.values / (1 + curve.values), ks, is_eligible)  # about the share of variance left
    signed = curve._replace(values=-curve.values) if criterion == "davies_bouldin" else curve
    return by_peak(signed, is_eligible, prefer_large=criterion == "stability")
