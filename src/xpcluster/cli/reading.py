"""Reading the command's table while the rest of the program loads. That takes as long as a large file does."""

from argparse import Namespace
from collections.abc import Collection
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

from xpcluster import distances
from xpcluster.backend.choice import Backend
from xpcluster.progress import Progress
from xpcluster.tables.files import Reading, read_table
from xpcluster.tables.table import Table
from xpcluster.tables.writing import require_distinct

RESULTS = "labels.csv", "model.npz", "report.html"


def table_to_fit(options: Namespace) -> Table:
    """Bad options do not wait for the file."""
    require_distinct([options.out / name for name in RESULTS], [options.data])
    distances.get(options.distance or "euclidean")
    if (backend := Backend.parse(options.backend)).library == "cupy":
        backend.gpu()
    keys = [*(options.ignore or ()), *filter(None, (options.within, options.known, options.time))]
    with ThreadPoolExecutor(1) as aside:
        aside.submit(load_the_rest)
        return table_of(options, options.missing or (), keys)


def load_the_rest() -> None:
    for name in ("cli.jobs", "report.figures"):
        import_module(f"xpcluster.{name}")


def table_of(options: Namespace, missing: Collection[str], as_text: Collection[str]) -> Table:
    with Progress(wanted_progress(options)) as progress:
        return read_table(
            options.data, Reading(options.part, options.header, options.encoding, missing, as_text), progress
        )


def wanted_progress(options: Namespace) -> bool | str:
    return "auto" if options.progress is None else options.progress
