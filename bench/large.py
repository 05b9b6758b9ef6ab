"""Streams beside memory, Dask beside dask-ml, and the cost of an iteration on a cluster."""

import argparse
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from inputs import add_data_option, make_rows
from measure import least_seconds
from scipy.spatial.distance import cdist

import xpcluster as xc

N_ROWS, N_COLUMNS = 1_000_000, 561
DASK_ROWS, DASK_CHUNKS, PEER_ROWS = 2_000_000, 8, 100_000


def timed(call):
    start, result = time.perf_counter(), call()
    return time.perf_counter() - start, result


def write_sources(X, folder):
    """Each kind of file, and how to load it whole."""
    import h5py
    import pyarrow as pa
    import zarr
    from pyarrow import parquet

    np.save(folder / "rows.npy", X)
    yield "memory map", np.load(folder / "rows.npy", mmap_mode="r"), None
    dataset = h5py.File(folder / "rows.h5", "w").create_dataset("rows", data=X)
    yield "HDF5", dataset, lambda: dataset[:]
    array = zarr.create_array(folder / "rows.zarr", data=X, chunks=(10_000, X.shape[1]))
    yield "Zarr", array, lambda: array[:]
    table = pa.table(list(np.asfortranarray(X).T), [f"x{j}" for j in range(X.shape[1])])
    parquet.write_table(table, folder / "rows.parquet", row_group_size=100_000, use_dictionary=False)
    del table
    yield "Parquet", folder / "rows.parquet", lambda: parquet.read_table(folder / "rows.parquet").to_pandas()


def streams(X):
    jobs = {
        "KMeans, K=8": lambda rows: xc.KMeans(random_state=0).fit(rows).inertia_,
        "KMeans, K=64": lambda rows: xc.KMeans(64, random_state=0).fit(rows).inertia_,
        "PCA, 50": lambda rows: xc.PCA(50).fit(rows).explained_variance_.sum(),
        "scaler": lambda rows: xc.StandardScaler().fit(rows).var_.sum(),
    }
    print(f"\n| From {X.nbytes / 1e6:,.0f} MB | Job | s | Share of the speed in memory | Differs by | MB allocated |")
    print("|---|---|--:|--:|--:|--:|")
    whole = {name: (job(X), least_seconds(lambda job=job: job(X), np)) for name, job in jobs.items()}
    with tempfile.TemporaryDirectory() as folder:
        for kind, source, load in write_sources(X, Path(folder)):
            loading = least_seconds(load, np) if load else 0
            for name, job in list(jobs.items())[:: 2 if load else 1]:
                tracemalloc.start()
                result, peak = job(source), tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
                seconds, (expected, usual) = least_seconds(partial(job, source), np), whole[name]
                share = f"{usual / seconds:.0%}" + f" ({(usual + loading) / seconds:.0%} with loading)" * bool(load)
                error = abs(result / expected - 1)
                print(
                    f"| {kind} | {name} | {seconds:.2f} | {share} | {error:.0e} | {peak / 1e6:.0f} |",
                    flush=True,
                )


def on_workers(X, n_workers, job):
    import dask.array as da
    import distributed

    options = {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0}
    with distributed.LocalCluster(n_workers=n_workers, **options) as cluster, distributed.Client(cluster) as client:
        parts, workers = np.array_split(X, DASK_CHUNKS), list(client.nthreads()) * DASK_CHUNKS
        sent = [client.scatter([part], workers=[worker])[0] for part, worker in zip(parts, workers, strict=False)]
        spread = da.concatenate(
            [da.from_delayed(*pair, X.dtype) for pair in zip(sent, map(np.shape, parts), strict=True)]
        )
        return job(spread.persist())


def loopback_bytes():
    import psutil

    return psutil.net_io_counters(pernic=True)["lo"].bytes_sent


def iteration_cost(spread, k):
    """Seconds and bytes, from the difference between 2 iterations and 22."""
    start = spread[:k].compute()

    def fit(count):
        before = loopback_bytes()
        seconds, _ = timed(lambda: xc.KMeans(k, init=start, tol=0, max_iter=count).fit(spread))
        return np.array([seconds, loopback_bytes() - before])

    fit(1)  # loads the kernels
    short, long = (fit(count) for count in (2, 22))
    return short[0], *(long - short) / 20


def dask_jobs(X):
    def ours(spread, k, seed=0):
        xc.KMeans(k, max_iter=2, refine=False).fit(spread[::20])  # loads the kernels on every worker
        return timed(lambda: xc.KMeans(k, random_state=seed).fit(spread).inertia_)

    def theirs(spread):
        from dask_ml.cluster import KMeans

        KMeans(2, max_iter=1, init_max_iter=1).fit(spread)
        for seed in range(4):
            seconds, model = timed(partial(KMeans(8, random_state=seed).fit, spread))
            yield (
                *ours(spread, 8, seed),
                seconds,
                cdist(X[:PEER_ROWS], model.cluster_centers_, "sqeuclidean").min(axis=1).sum(),
            )

    print("\n| Rows | K | One worker, s | Two, s | Ratio |\n|--:|--:|--:|--:|--:|")
    for rows in (X[: len(X) // 4], X):
        one, two = (on_workers(rows, count, lambda spread: [ours(spread, k)[0] for k in (8, 64)]) for count in (1, 2))
        for k, alone, seconds in zip((8, 64), one, two, strict=True):
            print(f"| {len(rows):,} | {k} | {alone:.1f} | {seconds:.1f} | {alone / seconds:.2f}× |", flush=True)
    cost = on_workers(X, 2, lambda spread: iteration_cost(spread, 64))
    print(
        "\nK=64, two workers: {:.2f} s for two iterations; then {:.3f} s and {:,.0f} bytes each.".format(*cost),
        flush=True,
    )
    found = np.array(on_workers(X[:PEER_ROWS], 2, lambda spread: list(theirs(spread))))
    (seconds, inertia, other, its), shares = found.mean(axis=0), (found[:, 1] / found[:, 3]).round(4)
    print(
        f"{PEER_ROWS:,} rows, K=8: {seconds:.2f} s; dask-ml {other:.1f} s; {inertia / its:.4f} of its inertia {shares}."
    )


def under_a_cap(X):
    """In a process that may allocate a quarter of the file's size."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(path := Path(folder, "rows.npy"), X)
        code = (
            f"import resource; resource.setrlimit(resource.RLIMIT_DATA, ({X.nbytes // 4},) * 2)\n"
            f"import numpy, xpcluster; xpcluster.KMeans(random_state=0).fit(numpy.load({str(path)!r}, mmap_mode='r'))"
        )
        seconds, _ = timed(lambda: subprocess.run([sys.executable, "-c", code], check=True))
    print(
        f"\n{X.nbytes / 1e6:,.0f} MB under a cap of a quarter of that: {seconds:.1f} s for the whole process.",
        flush=True,
    )


def mini_batches(folder):
    from sklearn.cluster import MiniBatchKMeans

    print("\n| Mini-batches | ms | scikit-learn, ms | Ratio | Inertia, of its | Worst |\n|---|--:|--:|--:|--:|--:|")
    for kind, n, d, k in (
        ("HAR", 7352, 561, 6),
        ("HAR-shaped", 20_000, 10, 8),
        ("HAR-shaped", 200_000, 561, 6),
        ("HAR-shaped", 200_000, 561, 64),
        ("HAR-shaped", 300_000, 128, 256),
        ("HAR-shaped", 1_000_000, 8, 16),
        ("noise", 100_000, 100, 50),
    ):
        X, found = make_rows(kind, n, d, "float32", np, folder), []
        for make in (xc.MiniBatchKMeans, MiniBatchKMeans):
            make(k, max_iter=1).fit(X[:40_000])
            time.sleep(0.2)
            fits = [timed(lambda: make(k, random_state=seed).fit(X)) for seed in range(5)]  # noqa: B023
            found.append(np.array([(seconds, model.inertia_) for seconds, model in fits]))
        (seconds, inertia), (other, its) = (fits.mean(axis=0) for fits in found)
        ratios = f"{other / seconds:.1f}× | {inertia / its:.4f} | {found[0][:, 1].max() / its:.4f}"
        print(f"| {kind} {n:,} × {d}, K={k} | {seconds * 1e3:,.0f} | {other * 1e3:,.0f} | {ratios} |", flush=True)


def main() -> None:
    parser = add_data_option(argparse.ArgumentParser(description=__doc__), required=True)
    parser.add_argument("--only", choices=["streams", "cap", "dask", "mini-batches"])
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name, run, n in (
        ("streams", streams, N_ROWS),
        ("cap", under_a_cap, 2 * N_ROWS),
        ("dask", dask_jobs, DASK_ROWS),
    ):
        if options.only in (None, name):
            run(make_rows("HAR-shaped", n, N_COLUMNS, "float32", np, options.data))
    if options.only in (None, "mini-batches"):
        mini_batches(options.data)


if __name__ == "__main__":
    main()
