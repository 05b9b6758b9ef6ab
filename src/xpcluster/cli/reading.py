"""Reading the command's table. The imports take as long as a large file does, so they run at the same time."""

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
EPISODES = "episodes.csv"  # Only rows that have an order give it.


def table_to_fit(options: Namespace) -> Table:
    """Options are checked first, so that a bad one is reported without waiting for the file."""
    require_distinct([options.out / name for name in (*RESULTS, EPISODES)], input_files(options))
    distances.get(options.distance or "euclidean")
    if (backend := Backend.parse(options.backend)).library == "cupy":
        backend.gpu()
    text_columns = [
        *(options.ignore or ()),
        *filter(None, (options.within, options.known, options.time, options.recording)),
    ]
    with ThreadPoolExecutor(1) as background:
        background.submit(import_jobs)
        return table_of(options, Reading(missing=options.missing or (), as_text=text_columns, long=options.long))


def import_jobs() -> None:
    """Load the slow imports that a job needs, such as scikit-learn and Matplotlib."""
    for name in ("cli.jobs", "report.figures"):
        import_module(f"xpcluster.{name}")


def input_files(options: Namespace) -> list[Path]:
    return [file for path in options.data for file in files_to_read(path)]


def table_of(options: Namespace, reading: Reading) -> Table:
    """`reading` holds the settings that a model may supply, and the options add the others."""
    reading = reading._replace(
        part=options.part,
        header=options.header,
        encoding=options.encoding,
        header_line=options.header_line,
        skip_lines=options.skip_lines,
        decimal=options.decimal,
    )
    with Progress(wanted_progress(options)) as progress:
        return read_table(options.data, reading, progress)


def wanted_progress(options: Namespace) -> bool | str:
    return "auto" if options.progress is None else options.progress
