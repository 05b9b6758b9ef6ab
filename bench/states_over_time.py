"""How well `AutoCluster(over_time=True)` finds the labelled states of real recordings, with its defaults.

    python bench/states_over_time.py --data FOLDER [--half even|odd]

FOLDER holds signals/*.npz. Each recording of the first four sets is fitted by itself, and the scores are means of the
adjusted Rand index (ARI). The defaults were developed on the even-numbered recordings, so the halves are shown apart.
"""

import argparse
import os
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score, adjusted_rand_score

from xpcluster import AutoCluster

WINDOWS = {"mocap": 160, "actrectut": 64, "hapt": 128, "ucr_seg": None}
HALVES = {"all": slice(None), "even": slice(0, None, 2), "odd": slice(1, None, 2)}


def recordings(folder, name, half):
    """The signal and the labels of each recording, and the window that the set prescribes."""
    file = dict(np.load(folder / "signals" / f"{name}.npz"))
    for number in np.unique(file["recording"])[HALVES[half]]:
        X, y = (file[key][file["recording"] == number] for key in "Xy")
        window = int(min(5 * file["period"][number], len(X) // 8)) if "period" in file else WINDOWS.get(name)
        yield X, y, window


def scores(X, y, window, seed):
    labels = AutoCluster(over_time=True, window=window, random_state=seed).fit_predict(X)
    return [score(y[y >= 0], labels[y >= 0]) for score in (adjusted_rand_score, adjusted_mutual_info_score)]


def print_means(title, values, half):
    parts = HALVES if half == "all" else {half: slice(None)}
    print(f"| {title} |", " | ".join(f"{np.mean(values[part]):.3f}" for part in parts.values()), "|", flush=True)


def each_by_itself(folder, half, seed):
    columns = list(HALVES) if half == "all" else [half]
    print("| Set | Window | Score |", " | ".join(columns), "|\n|---|---|---|" + "--:|" * len(columns))
    for name in WINDOWS:
        for setting in ("given", "auto"):
            found = [
                scores(X, y, window if setting == "given" else "auto", seed)
                for X, y, window in recordings(folder, name, half)
            ]
            rand, information = np.transpose(found)
            print_means(f"{name} | {setting} | ARI", rand, half)
            if name == "ucr_seg":
                print_means(f"{name} | {setting} | adjusted mutual information", information, half)


def all_in_one_fit(folder, half, seed):
    print("\n| Set, in one fit | Window | States | Episodes | ARI |\n|---|--:|--:|--:|--:|")
    for name in ("cwru", "skab"):
        signals, truths, _ = zip(*recordings(folder, name, half), strict=True)
        lengths = [len(X) for X in signals]
        table = pd.DataFrame(np.concatenate(signals)).assign(run=np.repeat(np.arange(len(lengths)), lengths))
        model = AutoCluster(over_time=True, recording="run", random_state=seed).fit(table)
        # The labels of skab mark faults of many kinds, and not states.
        score = f"{adjusted_rand_score(np.concatenate(truths), model.labels_):.3f}" if name == "cwru" else ""
        window, n_episodes = model.model_.window_, len(model.episodes_)
        print(f"| {name} | {window} | {model.n_clusters_} | {n_episodes} | {score} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    default = os.environ.get("XPCLUSTER_DATA")
    parser.add_argument("--data", type=Path, default=default, required=default is None)
    parser.add_argument("--half", choices=HALVES, default="all")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    each_by_itself(options.data, options.half, options.seed)
    all_in_one_fit(options.data, options.half, options.seed)
