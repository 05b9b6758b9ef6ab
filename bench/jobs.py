"""What is timed, and the ratio to the fastest peer that it must reach."""

from typing import NamedTuple


class Job(NamedTuple):
    task: str
    data: str
    n: int
    d: int
    k: int
    target: float | None = None
    dtype: str = "float32"
    iterations: int = 50  # Of Lloyd's loop, at most.

    def __str__(self) -> str:
        suffix = ", float64" * (self.dtype == "float64")
        return f"{self.task}, {self.data} {self.n:,} × {self.d}" + f", K={self.k}" * bool(self.k) + suffix


LINKAGES = "single", "complete", "average", "weighted", "centroid", "median", "ward"
JOBS = {
    "cpu": [
        Job("Lloyd", "HAR", 7352, 561, 6, 2),
        Job("Lloyd", "HAR+1000", 7352, 561, 6),
        Job("Lloyd", "HAR-shaped", 100_000, 561, 6, 3),
        Job("Lloyd", "HAR-shaped", 100_000, 561, 64, 3),
        Job("Lloyd", "HAR-shaped", 100_000, 128, 256, 3),
        Job("Lloyd", "HAR-shaped", 100_000, 561, 1024, 2, iterations=10),
        Job("Lloyd", "HAR-shaped", 1_000_000, 8, 16, 2),
        Job("Lloyd", "HAR-shaped", 60_000, 300, 20, dtype="float64"),
        Job("Lloyd", "noise", 100_000, 100, 50, 1),
        Job("portable Lloyd", "HAR-shaped", 40_000, 561, 8, 0.5),
        Job("portable Lloyd", "HAR-shaped", 40_000, 128, 128, 0.4),
        Job("portable Lloyd", "HAR-shaped", 300_000, 8, 16, 0.15),
        Job("portable Lloyd", "noise", 40_000, 100, 50),
        Job("seeding", "HAR-shaped", 100_000, 561, 6, 2),
        Job("seeding", "HAR-shaped", 100_000, 128, 256, 2),
        Job("seeding", "HAR-shaped", 100_000, 128, 64, 2, "float64"),
        Job("default fit", "HAR", 7352, 561, 6),
        Job("default fit", "HAR-shaped", 50_000, 200, 100),
        Job("scaler, PCA", "HAR-shaped", 200_000, 561, 50, 1.5),
        Job("PCA", "spectra", 500, 20_000, 500),
        Job("PCA", "spectra", 10_000, 10_000, 10),
        *(Job(f"{method} linkage", "HAR", 7352, 561, 0, 8) for method in LINKAGES),
        *(
            Job(f"{method} linkage", "HAR-shaped", 20_000, 10, 0, 2, "float64")
            for method in ("single", "centroid", "median", "ward")
        ),
        Job("ward linkage", "noise", 20_000, 10, 0, 2, "float64"),
        Job("ward linkage", "noise", 3000, 200, 0, 1),
        Job("ward linkage", "HAR-shaped", 100_000, 32, 0),
        *(Job("ward linkage", "chain", n, 1, 0, 1, "float64") for n in (2000, 20_000)),
        Job("neighbours", "HAR", 7352, 561, 15, 1),
        Job("neighbours", "HAR-shaped PCA", 30_000, 32, 15, 2),
        Job("neighbours", "HAR-shaped PCA", 100_000, 8, 15, 4),
        Job("bhattacharyya linkage", "HAR", 2000, 561, 0),
        *(Job("silhouette", "HAR", 7352, 561, 6, 2, dtype) for dtype in ("float32", "float64")),
        Job("divisive", "HAR-shaped", 200_000, 561, 32, 2),
        Job("HDBSCAN", "HAR", 7352, 561, 0, 3),
        Job("HDBSCAN on PCA 32", "HAR-shaped", 30_000, 561, 0, 1.3),
        Job("HDBSCAN on PCA 8", "HAR-shaped", 100_000, 561, 0, 2.5),
        Job("DBSCAN", "HAR", 7352, 561, 0, 2),
        Job("DBSCAN on PCA 32", "HAR-shaped", 30_000, 561, 0, 2),
        Job("DBSCAN on PCA 8", "HAR-shaped", 100_000, 561, 0, 2),
        Job("spectral on PCA 102", "HAR", 7352, 561, 6, 2),
        Job("gradient sqeuclidean", "HAR-shaped", 100_000, 561, 6, 0.33),
        Job("gradient sqeuclidean", "HAR-shaped", 50_000, 64, 50, 0.33),
        Job("gradient manhattan", "HAR-shaped", 20_000, 100, 32, 2),
        Job("gradient cosine", "HAR-shaped", 20_000, 561, 6, 2),
        Job("gradient cosine", "HAR-shaped", 20_000, 100, 32, 2),
        Job("full mixture", "HAR-shaped PCA", 100_000, 50, 12, 5),
        Job("tied mixture", "HAR-shaped PCA", 100_000, 50, 12, 12),
        Job("diag mixture", "HAR-shaped PCA", 100_000, 50, 12, 2.5),
        Job("full mixture", "noise", 100_000, 50, 12),
        Job("diag hidden Markov", "HAR-shaped PCA", 100_000, 20, 8, 4),
        Job("full hidden Markov", "HAR-shaped PCA", 100_000, 20, 8, 8),
        Job("diag hidden Markov", "noise", 100_000, 20, 8),
    ],
    "gpu": [
        Job("Lloyd", "HAR-shaped", 2_000_000, 561, 6, 5),
        Job("Lloyd", "HAR-shaped", 2_000_000, 561, 64, 3),
        Job("Lloyd", "HAR-shaped", 1_000_000, 561, 1024, 2.5),
        Job("Lloyd", "HAR-shaped", 4_000_000, 128, 1024, 1.7),
        Job("Lloyd", "HAR", 7352, 561, 6, 2),
        Job("Lloyd", "HAR-shaped+1000", 500_000, 300, 200),
        Job("Lloyd", "noise", 1_000_000, 128, 256, 1),
        Job("Lloyd", "HAR-shaped", 10_000_000, 8, 16),
        Job("seeding", "HAR-shaped", 1_000_000, 561, 1024),
        Job("default fit", "HAR-shaped", 2_000_000, 561, 6),
        Job("scaler, PCA", "HAR-shaped", 2_000_000, 561, 50, 2),
        *(
            Job(f"{method} linkage", "HAR-shaped", n, d, 0, target)
            for n, d, target in ((7352, 561, 1), (30_000, 561, 2), (100_000, 561, 4), (200_000, 32, 2))
            for method in ("ward", "single", "average")[: 3 if n < 100_000 else 2]
        ),
        Job("ward linkage", "HAR-shaped", 1_000_000, 32, 0),
        *(Job("neighbours", "HAR-shaped", 200_000, d, 15) for d in (8, 561)),
        Job("silhouette", "HAR-shaped", 100_000, 561, 6),
        Job("divisive", "HAR-shaped", 2_000_000, 561, 32),
        Job("gradient sqeuclidean", "HAR-shaped", 2_000_000, 561, 6, 0.33),
        Job("gradient manhattan", "HAR-shaped", 500_000, 561, 6),
        *(Job(f"{kind} mixture", "HAR-shaped PCA", 1_000_000, 50, 12) for kind in ("full", "tied", "diag")),
        *(Job(f"{kind} hidden Markov", "HAR-shaped PCA", 1_000_000, 20, 8) for kind in ("diag", "full")),
    ],
}
