"""Reading the command's table while the rest of the program loads. That takes as long as a large file does."""

from argparse import Namespace
from concurrent.futures import ThreadPoolExecutor
from importlib import import_module
from pathlib import Path

from xpcluster import distances
from xpcluster.backend.choice import Backend
from xpcluster.runtime.progress import Progress
from xpcluster.tables.files import files_to_read, read_table
from xpcluster.tables.options import Reading
from xpcluster.tables.table import Table
from xpcluster.tables.writing import require_distinct

RESULTS = "labels.csv", "model.npz", "report.html"
_READING_OPTIONS = "part", "header", "encoding", "header_line", "skip_lines", "decimal"


def table_to_fit(options: Namespace) -> Table:
    """Bad options do not wait for the file."""
    require_distinct([options.out / name for name in RESULTS], input_files(options))
    distances.get(options.distance or "euclidean")
    if (backend := Backend.parse(options.backend)).library == "cupy":
        backend.gpu()
    keys = [*(options.ignore or ()), *filter(None, (options.within, options.known, options.time))]
    with ThreadPoolExecutor(1) as aside:
        aside.submit(load_the_rest)
        return table_of(options, Reading(missing=options.missing or (), as_text=keys, long=options.long))


def load_the_rest() -> None:
    for name in ("cli.jobs", "report.figures"):
        import_module(f"xpcluster.{name}")


def input_files(options: Namespace) -> list[Path]:
    return [file for path in options.data for file in files_to_read(path)]


def table_of(options: Namespace, reading: Reading) -> Table:
    """`reading` has what a model may know already, and the options add the rest."""
    given = {name: getattr(options, name) for name in _READING_OPTIONS}
    with Progress(wanted_progress(options)) as progress:
        return read_table(options.data, reading._replace(**given), progress)


def wanted_progress(options: Namespace) -> bool | str:
    return "auto" if options.progress is None else options.progress
