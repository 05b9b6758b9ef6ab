"""Time xpcluster beside every installed peer, on the devices present, and print a Markdown table."""

import argparse
import os
import re
import warnings
from pathlib import Path

import contenders
import numpy as np
from inputs import MissingDataError, make_rows
from jobs import JOBS, Job
from measure import least_seconds, peak_bytes, wrong_labels

import xpcluster as xc

ITERATIONS = 50
TASKS = {
    "seeding": contenders.seeding,
    "default fit": contenders.default_fit,
    "scaler, PCA": contenders.scaler_then_pca,
    "PCA": contenders.pca,
}


def run(job: Job, xp, folder: Path | None) -> None:
    try:
        X = make_rows(job.data, job.n, job.d, job.dtype, xp, folder)
    except MissingDataError as reason:
        print(f"| {job} | skipped: {reason} | | | | |")
        return
    if job.task == "Lloyd":
        start = X[xp.asarray(np.random.default_rng(0).choice(job.n, job.k, replace=False))]
        entries = contenders.lloyd(X, start, ITERATIONS)
    else:
        entries = TASKS[job.task](X, job.k)
    results = []
    for name, call, read in entries:
        result = call()  # warms up
        wrong = f"{wrong_labels(X, *read(result), xp):,}" if read else ""
        del result
        results.append((name, least_seconds(call, xp), wrong, peak_bytes(call, xp)))
    ours, peers = results[0][1], [seconds for _, seconds, _, _ in results[1:]]
    for place, (name, seconds, wrong, peak) in enumerate(results):
        ratio = f"{seconds / ours:.1f}×" if place else ""
        memory = "" if peak is None else f"{peak / 1e6:,.0f}"
        if not place and peers:
            ratio = f"**{min(peers) / ours:.1f}×**"
            if job.target:
                ratio += f" ({'meets' if min(peers) / ours >= job.target else 'MISSES'} {job.target:g}×)"
        if not place and job.task not in ("PCA", "scaler, PCA"):
            memory += f" of {(0.6 * X.nbytes + 64 * job.n + 256e6) / 1e6:,.0f}"
        print(f"| {'' if place else job} | {name} | {seconds * 1e3:,.1f} | {ratio} | {wrong} | {memory} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, default=os.environ.get("XPCLUSTER_DATA"), help="folder with har_train.npz")
    parser.add_argument("--device", choices=list(JOBS), help="default: all that are present")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the jobs whose title matches")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for kind, device in zip(JOBS, xc.devices(), strict=False):
        if options.device not in (None, kind):
            continue
        if not device.available:
            print(f"\nGPU jobs skipped. {device.note}")
            continue
        print(f"\n{device.name}" + f", {os.cpu_count()} cores" * (kind == "cpu"))
        print("\n| Job | Library | ms | Peer's time ÷ ours | Wrong labels | Peak MB |\n|---|---|--:|--:|--:|--:|")
        for job in JOBS[kind]:
            if re.search(options.only, str(job)):
                run(job, np if kind == "cpu" else __import__("cupy"), options.data)


if __name__ == "__main__":
    main()
