"""`xpcluster fit -k 6` on a 100,000 × 561 CSV, beside a script that only reads, scales, projects and fits."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from inputs import add_data_option, make_rows

ROWS, COLUMNS = 100_000, 561
SCRIPT = """
import sys, pandas
from sklearn import cluster, decomposition, preprocessing
X = preprocessing.StandardScaler().fit_transform(pandas.read_csv(sys.argv[1]))
cluster.KMeans(6, n_init=10, random_state=0).fit(decomposition.PCA(0.95).fit_transform(X))
"""
WRITE = "import sys, pathlib, table_job; table_job.write(*map(pathlib.Path, sys.argv[1:]))"


def write(data: Path, path: Path) -> None:
    names = ",".join(f"sensor_{column}" for column in range(COLUMNS))
    np.savetxt(
        path, make_rows("HAR-shaped", ROWS, COLUMNS, "float32", np, data), "%.7g", ",", header=names, comments=""
    )


def timed(*arguments) -> tuple[float, float]:
    """Seconds and peak MB of a new Python process."""
    start, process = time.perf_counter(), subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{arguments} failed")
    return time.perf_counter() - start, usage.ru_maxrss * 1024 / 1e6


def main(data: Path, folder: Path) -> None:
    table, command = folder / "table.csv", ("-m", "xpcluster")
    # In a process of its own, as a child's peak starts from its parent's.
    subprocess.run([sys.executable, "-c", WRITE, data.resolve(), table], cwd=Path(__file__).parent, check=True)
    print(f"{table.stat().st_size / 1e6:,.0f} MB of text; the float64 array has {ROWS * COLUMNS * 8 / 1e6:,.0f} MB\n")
    print("| Job | s | Peak MB |\n|---|--:|--:|")
    for name, arguments in {
        "xpcluster fit -k 6": (*command, "fit", table, "-k", "6", "--out", folder),
        "pandas and scikit-learn": ("-c", SCRIPT, table),
        "xpcluster predict": (*command, "predict", folder / "model.npz", table, "--out", folder / "again.csv"),
    }.items():
        seconds, peak = min(timed(*arguments) for _ in range(3))
        print(f"| {name} | {seconds:.1f} | {peak:,.0f} |", flush=True)
    fitted, predicted = (pd.read_csv(folder / name)["cluster"] for name in ("labels.csv", "again.csv"))
    print(f"\nLabels that differ between fit and predict: {(fitted != predicted).sum()}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(
            add_data_option(argparse.ArgumentParser(description=__doc__), required=True).parse_args().data,
            Path(scratch),
        )
