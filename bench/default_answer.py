"""The default answer's adjusted Rand index on labelled tables, on the plain cases, and on rows with no structure."""

import argparse
from pathlib import Path

import numpy as np
from inputs import add_data_option
from plain_cases import PLAIN_CASES, STRUCTURELESS
from sklearn.metrics import adjusted_rand_score

import xpcluster as xc

# The index that version 0.2.0 reached with its defaults. No table may fall below 0.7 of it.
SENSOR_TABLES = {
    "har_train": 0.33,
    "gas_drift": 0.03,
    "windows/cwru": 0.19,
    "windows/hapt": 0.32,
    "windows/hydraulic": 0.85,
}
# The rule was developed without these tables, and without every second set of the suite, counted from the first.
HELD_OUT_TABLES = "gas_drift", "windows/cwru"
PARTS = "sensors", "suite", "plain", "noise"


def default_labels(X, seed):
    return xc.AutoCluster(random_state=seed).fit_predict(X)


def load(folder, name):
    with np.load(folder / f"{name}.npz") as file:
        return file["X"], file["y"]


def score_tables(folder, names, held_out, seeds):
    """Prints a line for each table, and then the means."""
    print(f"{'':24}{'true K':>8}{'0.2.0':>8}{'k-means, told K':>17}{'default':>9}{'worst seed':>12}  K found")
    results = {}
    for name in names:
        X, y = load(folder, name)
        k = len(np.unique(y))
        told = xc.KMeans(k, random_state=0).fit_predict(xc.StandardScaler().fit_transform(X))
        answers = [default_labels(X, seed) for seed in range(seeds)]
        scores = [adjusted_rand_score(y, labels) for labels in answers]
        results[name] = adjusted_rand_score(y, told), np.mean(scores)
        print(
            f"{name + ' *' * (name in held_out):24}{k:8}{SENSOR_TABLES.get(name, ''):8}{results[name][0]:17.2f}"
            f"{np.mean(scores):9.2f}{min(scores):12.2f}  {[int(labels.max()) + 1 for labels in answers]}",
            flush=True,
        )
    developed = [name for name in names if name not in held_out]
    for title, chosen in ("development", developed), ("held out (*)", held_out), ("all", names):
        told, default = np.mean([results[name] for name in chosen], axis=0)
        print(f"{'mean, ' + title:40}{told:17.3f}{default:9.3f}")
    print()


def score_plain_cases(folder, seeds):
    for name, make in PLAIN_CASES.items():
        cases = (make(np.random.default_rng(seed)) for seed in range(seeds))
        scores = [adjusted_rand_score(y, default_labels(X, seed)) for seed, (X, y) in enumerate(cases)]
        print(f"{name:48} worst of {seeds} seeds: {min(scores):.3f}", flush=True)
    with np.load(folder / "signals" / "hapt.npz") as file:
        X = file["X"][np.isin(file["recording"], np.unique(file["recording"])[:10])]
    print(f"{'raw samples of ten hapt recordings':48} K:", [int(default_labels(X, s).max()) + 1 for s in range(seeds)])


def score_noise(seeds):
    shapes = (40, 1), (40, 100), (300, 2), (300, 10), (3000, 2), (3000, 50)
    for name, make in STRUCTURELESS.items():
        found = [default_labels(make(np.random.default_rng(s), size), s).max() for s in range(seeds) for size in shapes]
        print(f"{name:48} K = 1 in {found.count(0)} of {len(found)} tables", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add_data_option(parser)
    parser.add_argument("--only", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    if options.data is None:
        parser.error("pass --data=FOLDER or set XPCLUSTER_DATA")
    folder = Path(options.data)
    if "sensors" in options.only:
        score_tables(folder, list(SENSOR_TABLES), HELD_OUT_TABLES, options.seeds)
    if "suite" in options.only:
        names = [f"suite/{path.stem}" for path in sorted(folder.glob("suite/*.npz"))]
        names = [name for name in names if len(np.unique(load(folder, name)[1])) <= 20]
        score_tables(folder, names, names[::2], options.seeds)
    if "plain" in options.only:
        score_plain_cases(folder, options.seeds)
    if "noise" in options.only:
        score_noise(options.seeds)


if __name__ == "__main__":
    main()
