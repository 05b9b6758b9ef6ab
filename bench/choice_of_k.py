"""`select_k` on planted mixtures, noise, plain sensor cases, and the suite beside a silhouette sweep."""

import argparse
import time

import numpy as np
from inputs import add_data_option, real_sets
from scipy.spatial.distance import pdist
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score, silhouette_score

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


def plain_cases(rng, n=2000):
    """Tables whose states anyone would see: a name, the readings, and each row's state."""
    for n_noise in (1, 3, 10, 20):
        for share, offset in ((0.5, 10), (0.1, 30)):
            X, states = rng.normal(size=(n, 1 + n_noise)), rng.random(n) < share
            X[states, 0] += offset
            yield f"{share:.0%} of rows {offset}σ off, {n_noise} noise columns", X, states
    loads, is_faulty = rng.integers(3, size=n), rng.random(n) < 0.2
    followers = loads[:, None] * rng.uniform(3, 10, 30) + rng.normal(size=(n, 30))
    yield "a lone sensor", np.column_stack([followers, 33 * is_faulty + rng.normal(size=n)]), 2 * loads + is_faulty
    for d in (1, 3, 8):
        yield f"{d} coarse columns", np.round(rng.uniform(1, 9, d) + rng.normal(0, 0.05, (n, d)), 1), np.zeros(n)
    clear = np.array([[0, 0, 0], [10, 5, -8], [-5, 12, 6]])[loads] + rng.normal(size=(n, 3))
    for share in (0.05, 0.4):
        flicker = 20 + 0.1 * (rng.random(n) < share)
        yield f"a column that flickers in {share:.0%} of rows", np.column_stack([clear, flicker]), loads


def sensor_cases(folder, seeds=range(10)):
    """Every table is standardised first."""
    bearings, raw = np.load(folder / "windows/cwru.npz"), np.load(folder / "signals/hapt.npz")
    bearings, raw = (bearings["X"], bearings["y"]), raw["X"][raw["recording"] < np.unique(raw["recording"])[10]]
    results, scale = {}, xc.StandardScaler().fit_transform
    for seed in seeds:
        for name, X, states in [*plain_cases(np.random.default_rng(seed)), ("bearing conditions", *bearings)]:
            result = xc.select_k(scale(X), random_state=seed)
            agreement = adjusted_rand_score(states, result.model.labels_)
            results.setdefault((name, len(np.unique(states))), []).append((result.best_k, agreement))
    print("\n| Case | States | K on each seed | Least ARI |\n|---|--:|---|--:|")
    for (name, k), found in results.items():
        print(f"| {name} | {k} | {' '.join(str(k) for k, _ in found)} | {min(ari for _, ari in found):.2f} |")
    print("Raw motion samples: K =", *(xc.select_k(scale(raw), random_state=seed).best_k for seed in seeds), flush=True)


def main(folder):
    sensor_cases(folder)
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
    suite(dict(list(sets.items())[2:]))


def suite(sets):
    """The default rule was developed on every second set, from the first. The others are counted apart.

    Two details of the rule were changed after the others had been seen once, for iris and wine.
    """
    print("\n| Set | Reference | select_k | Gap | Sweep |\n|---|--:|--:|--:|--:|")
    is_right = []
    for name, (X, y) in sets.items():
        k = len(np.unique(y))
        ks = range(1, max(20, k + k // 5) + 1)
        chosen = [*(xc.select_k(X, ks, criterion, 0).best_k for criterion in ("auto", "gap")), sweep(X, ks, 3000)]
        is_right.append(np.equal(chosen, k))
        print(f"| {name} | {k} | {' | '.join(map(str, chosen))} |", flush=True)
    for name, part in (("development half", is_right[::2]), ("other half", is_right[1::2]), ("all", is_right)):
        print(f"| right, {name} | | {' | '.join(map(str, np.sum(part, axis=0)))} |")


if __name__ == "__main__":
    main(add_data_option(argparse.ArgumentParser(description=__doc__), required=True).parse_args().data)
