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

    def __str__(self) -> str:
        suffix = ", float64" * (self.dtype == "float64")
        return f"{self.task}, {self.data} {self.n:,} × {self.d}, K={self.k}{suffix}"


JOBS = {
    "cpu": [
        Job("Lloyd", "HAR", 7352, 561, 6, 2),
        Job("Lloyd", "HAR+1000", 7352, 561, 6),
        Job("Lloyd", "HAR-shaped", 100_000, 561, 6, 3),
        Job("Lloyd", "HAR-shaped", 100_000, 561, 64, 3),
        Job("Lloyd", "HAR-shaped", 100_000, 128, 256, 3),
        Job("Lloyd", "HAR-shaped", 1_000_000, 8, 16, 2),
        Job("Lloyd", "HAR-shaped", 60_000, 300, 20, dtype="float64"),
        Job("Lloyd", "noise", 100_000, 100, 50, 1),
        Job("seeding", "HAR-shaped", 100_000, 561, 6, 2),
        Job("seeding", "HAR-shaped", 100_000, 128, 256, 2),
        Job("seeding", "HAR-shaped", 100_000, 128, 64, 2, "float64"),
        Job("default fit", "HAR", 7352, 561, 6),
        Job("default fit", "HAR-shaped", 50_000, 200, 100),
        Job("scaler, PCA", "HAR-shaped", 200_000, 561, 50, 1.5),
        Job("PCA", "spectra", 500, 20_000, 500),
        Job("PCA", "spectra", 10_000, 10_000, 10),
    ],
    "gpu": [
        Job("Lloyd", "HAR-shaped", 2_000_000, 561, 6, 5),
        Job("Lloyd", "HAR-shaped", 2_000_000, 561, 64, 3),
        Job("Lloyd", "HAR-shaped", 1_000_000, 561, 1024, 1.7),
        Job("Lloyd", "HAR-shaped", 4_000_000, 128, 1024, 1.1),
        Job("Lloyd", "HAR", 7352, 561, 6, 2),
        Job("Lloyd", "HAR-shaped+1000", 500_000, 300, 200),
        Job("Lloyd", "noise", 1_000_000, 128, 256, 1),
        Job("Lloyd", "HAR-shaped", 10_000_000, 8, 16),
        Job("seeding", "HAR-shaped", 1_000_000, 561, 1024),
        Job("default fit", "HAR-shaped", 2_000_000, 561, 6),
        Job("scaler, PCA", "HAR-shaped", 2_000_000, 561, 50, 2),
    ],
}
