"""Choosing flat clusters from the condensed tree, by scikit-learn's rules."""

from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.density.condensed import ROOT, CondensedTree
from xpcluster.runtime.loops import compiled_loop


class Selection(NamedTuple):
    method: str  # "eom" or "leaf"
    epsilon: float  # A cluster born below this height gives way to its parent.
    max_cluster_size: float
    allow_single_cluster: bool


def select(tree: CondensedTree, selection: Selection) -> tuple[HostArray, HostArray]:
    """Each row's selected cluster of the tree, or −1; and each cluster's limit, the greatest height of a member."""
    count = len(tree.parents)
    is_allowed = np.ones(count, bool)
    is_allowed[ROOT] = selection.allow_single_cluster
    if selection.method == "leaf":
        is_chosen = np.bincount(tree.parents, minlength=count) == 0
    else:
        is_chosen = is_allowed & (tree.sizes <= selection.max_cluster_size)
        _keep_most_stable(tree.parents, tree.stabilities(), np.zeros(count), is_chosen)
    owners = _owners(tree.parents, is_chosen)
    if selection.epsilon:
        is_chosen = owners == np.arange(count)
        _lift(tree.parents, (tree.births < selection.epsilon) & is_allowed[tree.parents], is_chosen)
        owners = _owners(tree.parents, is_chosen)
    # The root holds every row from the start, so only the rows that stay to its end, or to epsilon, are members.
    limits = np.nextafter(tree.births, 0)
    limits[ROOT] = selection.epsilon or tree.deaths()[ROOT]
    of_rows = owners[tree.last_clusters]
    return np.where(tree.exits <= limits[of_rows], of_rows, -1), limits


def _owners(parents: HostArray, is_chosen: HostArray) -> HostArray:
    """For each cluster, the highest chosen one among itself and its ancestors, or −1."""
    owners = np.where(is_chosen, np.arange(len(parents)), -1)
    _pass_owners_down(parents, owners)
    return owners


@compiled_loop
def _keep_most_stable(parents: HostArray, stabilities: HostArray, below: HostArray, is_chosen: HostArray) -> None:
    """Drop each cluster that is less stable than the best choice among its descendants."""
    for cluster in range(len(parents) - 1, -1, -1):
        if below[cluster] > stabilities[cluster]:
            is_chosen[cluster] = False
        below[parents[cluster]] += stabilities[cluster] if is_chosen[cluster] else below[cluster]


@compiled_loop
def _lift(parents: HostArray, gives_way: HostArray, is_chosen: HostArray) -> None:
    for cluster in range(len(parents) - 1, 0, -1):
        if is_chosen[cluster] and gives_way[cluster]:
            is_chosen[parents[cluster]] = True


@compiled_loop
def _pass_owners_down(parents: HostArray, owners: HostArray) -> None:
    for cluster in range(1, len(parents)):
        if owners[parents[cluster]] >= 0:
            owners[cluster] = owners[parents[cluster]]
