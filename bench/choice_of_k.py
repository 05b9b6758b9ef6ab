"""`select_k` on planted mixtures, on rows with no structure, and on the suite beside a plain silhouette sweep."""

import argparse
import time

import numpy as np
from inputs import add_data_option, real_sets
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score

import xpcluster as xc

WIDTHS = 2, 3, 10, 50, 561


def sweep(X, ks, sample_size=None):
    def score(k):
        return silhouette_score(X, KMeans(k, random_state=0).fit_predict(X), sample_size=sample_size, random_state=0)

    return max(ks[1:], key=score)


def planted(rng, d):
    """From 2 to 20 clusters, up to ten times unequal, at least ten deviations apart."""
    k = int(rng.integers(2, 21))
    centers, shares = rng.normal(size=(k, d)), rng.uniform(1, 10, k)
    labels = rng.choice(k, 2000, p=shares / shares.sum())
    return centers[labels] * max(10, d**0.5) / pdist(centers).min() + rng.normal(size=(2000, d)), k


def main(folder):
    rng, sets = np.random.default_rng(2027), real_sets(folder)
    found = [xc.select_k(X, random_state=0).best_k == k for d in WIDTHS * 6 for X, k in [planted(rng, d)]]
    print(f"Planted K found: {sum(found)} of {len(found)}")
    empty = [X for d in WIDTHS for X in (rng.random((2000, d)), rng.normal(size=(2000, d)) * np.geomspace(10, 1, d))]
    print(f"K = 1 without structure: {sum(xc.select_k(X, random_state=0).best_k == 1 for X in empty)} of {len(empty)}")
    har = sets["har_train"][0]
    xc.select_k(har[:999])  # compiles
    for name, choose in (
        ("select_k", lambda: xc.select_k(har, random_state=0).best_k),
        ("sweep", lambda: sweep(har, range(1, 21))),
    ):
        start = time.perf_counter()
        print(f"HAR, {name}: K = {choose()} in {time.perf_counter() - start:.1f} s", flush=True)
    print("\n| Set | Reference | select_k | Sweep |\n|---|--:|--:|--:|")
    right = np.zeros(2, int)
    for name, (X, y) in list(sets.items())[2:]:
        k = len(np.unique(y))
        ks = range(1, max(20, k + k // 5) + 1)
        chosen = xc.select_k(X, ks, random_state=0).best_k, sweep(X, ks, 3000)
        right += np.equal(chosen, k)
        print(f"| {name} | {k} | {chosen[0]} | {chosen[1]} |", flush=True)
    print(f"| right | | {right[0]} | {right[1]} |")


if __name__ == "__main__":
    main(add_data_option(argparse.ArgumentParser(description=__doc__), required=True).parse_args().data)
