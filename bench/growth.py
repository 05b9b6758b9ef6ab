"""What ten times the rows cost each public call, in time and in memory."""

import tracemalloc
import warnings

import numpy as np
from calls import CALLS
from sweep import make_case, seconds_of

N_COLUMNS, N_CLUSTERS, MOST_ROWS = 16, 8, 500_000


def costs(call, n):
    ours, *_ = call.prepare(
        make_case(np.random.default_rng(0), call, n, N_COLUMNS, N_CLUSTERS, "float32", False, True), "auto"
    )
    seconds = seconds_of(ours, False)
    tracemalloc.start()
    ours()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return np.array([seconds, peak])


def main() -> None:
    warnings.simplefilter("ignore")
    print("| Call | To rows | Time | Memory |\n|---|--:|--:|--:|")
    for call in CALLS:
        if call.name.startswith("xpcluster "):  # A command's memory is another process's.
            continue
        n = min(call.most_rows, MOST_ROWS)
        time, memory = costs(call, n) / costs(call, n // 10)
        print(f"| {call.name} | {n:,} | {time:.1f}× | {memory:.1f}× |", flush=True)


if __name__ == "__main__":
    main()
