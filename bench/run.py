"""Time xpcluster beside every installed peer, on the devices present, and print a Markdown table."""

import argparse
import os
import re
import time
import warnings
from pathlib import Path

import contenders
import density_contenders
import mixture_contenders
import neighbor_contenders
import numpy as np
import tree_contenders
from inputs import MissingDataError, add_data_option, make_rows
from jobs import JOBS, LINKAGES, Job
from measure import least_seconds, peak_bytes, wrong_labels

import xpcluster as xc

_SLOW_SECONDS = 4  # a peer that takes longer is called once
TASKS = {
    "seeding": contenders.seeding,
    "default fit": contenders.default_fit,
    "scaler, PCA": contenders.scaler_then_pca,
    "PCA": contenders.pca,
    "neighbours": neighbor_contenders.k_nearest,
    "silhouette": tree_contenders.silhouette,
    "divisive": tree_contenders.divisive,
    **density_contenders.TASKS,
    **{f"{method} linkage": tree_contenders.linkage(method) for method in (*LINKAGES, "bhattacharyya")},
    **{f"gradient {name}": contenders.gradient(name) for name in ("sqeuclidean", "manhattan", "cosine")},
    **{f"{kind} mixture": mixture_contenders.mixture(kind) for kind in ("full", "tied", "diag")},
    **{f"{kind} hidden Markov": mixture_contenders.hidden_markov(kind) for kind in ("full", "diag")},
}


def run(job: Job, xp, folder: Path | None) -> None:
    try:
        X = make_rows(job.data, job.n, job.d, job.dtype, xp, folder)
    except MissingDataError as reason:
        print(f"| {job} | skipped: {reason} | | | | |")
        return
    if job.task.endswith("Lloyd"):
        entries = contenders.lloyd(X, contenders.random_rows(X, job.k), job.iterations, portable=job.task != "Lloyd")
    else:
        entries = TASKS[job.task](X, job.k)
    results = []
    for name, call, read in entries:
        start, result = time.perf_counter(), call()  # warms up
        seconds, quality = time.perf_counter() - start, read and read(result)
        wrong = (
            f"{wrong_labels(X, *quality, xp):,}"
            if isinstance(quality, tuple)
            else f"cost {quality:.7g}"
            if read
            else ""
        )
        del result, quality
        if results and seconds > _SLOW_SECONDS:
            results.append((name, seconds, wrong, None))
        else:
            results.append((name, least_seconds(call, xp), wrong, peak_bytes(call, xp)))
    ours, peers = results[0][1], [seconds for _, seconds, _, _ in results[1:]]
    for place, (name, seconds, wrong, peak) in enumerate(results):
        ratio = f"{seconds / ours:.1f}×" if place else ""
        memory = "" if peak is None else f"{peak / 1e6:,.0f}"
        if not place and peers:
            ratio = f"**{min(peers) / ours:.1f}×**"
            if job.target:
                ratio += f" ({'meets' if min(peers) / ours >= job.target else 'MISSES'} {job.target:g}×)"
        if not place and job.task in ("Lloyd", "seeding", "default fit"):
            memory += f" of {(0.6 * X.nbytes + 64 * job.n + 256e6) / 1e6:,.0f}"
        print(f"| {'' if place else job} | {name} | {seconds * 1e3:,.1f} | {ratio} | {wrong} | {memory} |", flush=True)


def main() -> None:
    parser = add_data_option(argparse.ArgumentParser(description=__doc__))
    parser.add_argument("--device", choices=list(JOBS), help="default: all that are present")
    parser.add_argument("--only", default="", metavar="REGEX", help="run the jobs whose title matches")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for kind, device in zip(JOBS, xc.devices(), strict=False):
        if options.device not in (None, kind):
            continue
        if not device.available:
            print(f"\nGPU jobs skipped. {device.note}")
            if options.device:
                raise SystemExit(1)
            continue
        print(f"\n{device.name}" + f", {os.cpu_count()} cores" * (kind == "cpu"))
        print(
            "\n| Job | Library | ms | Peer's time ÷ ours | Wrong labels, or cost | Peak MB |\n|---|---|--:|--:|--:|--:|"
        )
        for job in JOBS[kind]:
            if re.search(options.only, str(job)):
                run(job, np if kind == "cpu" else __import__("cupy"), options.data)
                if kind == "gpu":  # CuPy would keep memory that a peer on PyTorch needs.
                    __import__("cupy").get_default_memory_pool().free_all_blocks()


if __name__ == "__main__":
    main()
