"""Alarms on SKAB, drift on the gas sensors and on steady data, and novelty on HAR, all with the defaults.

python bench/monitoring.py --data FOLDER
"""

import argparse
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import lfilter

import xpcluster as xc

FITTED_ROWS = 400
SEEDS = 20


def timed(X, names=None):
    return pd.DataFrame(X, columns=names).assign(time=pd.date_range("2020-03-01", periods=len(X), freq="s"))


def skab(folder):
    """SKAB's protocol: fit on each recording's first rows, flag the rest, and pool the rows."""
    data = dict(np.load(folder / "signals/skab.npz"))
    print("| SKAB | Recordings | F1 | False alarm rate | Separate alarms |\n|---|---|--:|--:|--:|")
    for title, options in (("With a time column", {}), ("`over_time=True`", {"over_time": True})):
        results = []
        for recording in np.unique(data["recording"]):
            is_own = data["recording"] == recording
            table = timed(data["X"][is_own], data["channels"])
            rows, summary = xc.AutoCluster(**options).fit(table[:FITTED_ROWS]).assess(table[FITTED_ROWS:])
            results.append((rows["alarm"].to_numpy(), data["y"][is_own][FITTED_ROWS:] == 1, len(summary["alarms"])))
        for half, part in (("even, tuned on", results[::2]), ("odd, held out", results[1::2]), ("all", results)):
            alarms, faults, counts = zip(*part, strict=True)
            alarm, fault = np.concatenate(alarms), np.concatenate(faults)
            f1 = 2 * (alarm & fault).sum() / (alarm.sum() + fault.sum())
            print(f"| {title} | {half} | {f1:.3f} | {alarm[~fault].mean():.1%} | {sum(counts)} |")


def drift(model, X):
    return model.assess(X).summary["drift"]


def gas(folder):
    data = np.load(folder / "gas_drift.npz")
    X, batches = data["X"], data["batch"]
    for k in ("auto", 6):
        model = xc.AutoCluster(k).fit(X[batches == 1])
        moved = {int(batch): len(drift(model, X[batches == batch])["columns"]) for batch in np.unique(batches)}
        print(f"Gas, fitted on batch 1 with K={k}. Columns that drifted, by batch: {moved}")
    return X[batches == 1]


def halves(X):
    def tables(rng):
        is_held = rng.permutation(len(X)) % 2 == 1
        return X[~is_held], X[is_held]

    return tables


def other_mix(rng):
    X, states = xc.datasets.make_sensor_data(6000, 20, 4, random_state=int(rng.integers(1 << 30)))
    is_held = rng.random(len(X)) < 0.5
    return X[~is_held], X[is_held & (rng.random(len(X)) < np.array([1, 0.05, 0.5, 0.1])[states])]


def steady(memory, n_rows):
    def tables(rng):
        table = timed(lfilter([1], [1, -memory], rng.normal(size=(2 * n_rows + 1000, 6)), axis=0)[1000:])
        return table[:n_rows], table[n_rows:]

    return tables


def false_drift(cases):
    print(f"| No drift, {SEEDS} seeds | Reported | Novel rows | Alarms |\n|---|--:|--:|--:|")
    for title, tables in cases.items():
        pairs = (tables(np.random.default_rng(seed)) for seed in range(SEEDS))
        summaries = [xc.AutoCluster().fit(fitted).assess(new).summary for fitted, new in pairs]
        reported = sum(summary["drift"]["detected"] for summary in summaries)
        novel = np.mean([summary["novel_share"] for summary in summaries])
        print(f"| {title} | {reported} | {novel:.1%} | {sum(len(summary['alarms']) for summary in summaries)} |")


def har(folder):
    train, test = np.load(folder / "har_train.npz"), np.load(folder / "har_test.npz")
    novel, is_laying = xc.AutoCluster().fit(train["X"][train["y"] != 6]).assess(test["X"]).rows["novel"], test["y"] == 6
    print(
        f"HAR, fitted without LAYING. Novel: {novel[~is_laying].mean():.1%} known, {novel[is_laying].mean():.1%} LAYING"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    skab(folder)
    har(folder)
    first_batch = gas(folder)
    false_drift(
        {
            "The other half of gas batch 1": halves(first_batch),
            "The other half of the hydraulic cycles": halves(np.load(folder / "windows/hydraulic.npz")["X"]),
            "Another mix of four states": other_mix,
            **{
                f"The next {n:,} rows of noise with autocorrelation {memory}": steady(memory, n)
                for memory, n in ((0.9, 400), (0.9, 3000), (0.99, 400), (0.99, 3000))
            },
        }
    )
