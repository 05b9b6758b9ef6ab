"""The default `KMeans` fit beside the best of ten by scikit-learn, and bkmeans, on HAR, the gas data and the suite."""

import argparse
import csv
import time
import warnings

import numpy as np
from bkmeans import BKMeans
from inputs import add_data_option, real_sets
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin_min

import xpcluster as xc


def trials(make, X, count):
    """The median seconds, and each seed's inertia."""
    time.sleep(0.2)
    times, found = [], []
    for seed in range(count):
        start = time.perf_counter()
        found.append(make(random_state=seed).fit(X).cluster_centers_.astype(float))
        times.append(time.perf_counter() - start)
    return np.median(times), np.array(
        [(pairwise_distances_argmin_min(X.astype(float), c)[1] ** 2).sum() for c in found]
    )


def compare(X, k):
    """Speed and inertia against the best of ten: ours (each seed's), then bkmeans's."""
    count = 3 if X.size < 100_000 else 1
    seconds, costs = trials(lambda **seed: KMeans(k, n_init=10, **seed), X, count)
    ours = trials(lambda **seed: xc.KMeans(k, **seed), X, 5)
    theirs = trials(lambda **seed: BKMeans(n_clusters=k, **seed), X, 1)
    return seconds / ours[0], ours[1] / costs.mean(), seconds / theirs[0], theirs[1] / costs.mean()


def main(folder):
    sets = {name: X for name, (X, _) in real_sets(folder).items()}
    for X in (sets["har_train"], sets["gas_drift"]):
        xc.KMeans(20).fit(X)  # compiles
    groups = {"HAR": ["har_train"], "gas": ["gas_drift"], "suite": list(sets)[2:]}
    print(
        "| Data | K | Speed | Least | Inertia | Worst | Over 1.005 | bkmeans speed | bkmeans inertia |\n|---"
        + "|--:" * 8
        + "|"
    )
    for group, names in groups.items():
        for k in (6, 20, 100):
            speeds, costs, peer_speeds, peer_costs = map(
                np.array, zip(*(compare(sets[name], k) for name in names), strict=True)
            )
            speed, peer_speed = (np.exp(np.log(ratios).mean()) for ratios in (speeds, peer_speeds))
            print(
                f"| {group} | {k} | {speed:.1f}× | {speeds.min():.1f}× | {costs.mean():.4f} | {costs.max():.4f} | "
                f"{(costs > 1.005).sum()} of {costs.size} | {peer_speed:.1f}× | {peer_costs.mean():.4f} |",
                flush=True,
            )
    with (folder / "suite/reference_sse.csv").open() as file:
        for name, _, k, cost in list(csv.reader(file))[1:]:
            reached = trials(lambda k=int(k), **seed: xc.KMeans(k, **seed), sets[name], 20)[1] <= 1.001 * float(cost)
            print(f"{name}: within 0.1% of the reference on {reached.sum()} of 20 seeds")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(add_data_option(argparse.ArgumentParser(description=__doc__), required=True).parse_args().data)
