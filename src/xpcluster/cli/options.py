"""The command's arguments. Nothing heavy is imported here."""

import argparse
import csv
import math
import re
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from xpcluster import __version__
from xpcluster.cli import commands
from xpcluster.cli.errors import ALARM_STATUS, DRIFT_STATUS

METHODS = (
    "auto",
    "kmeans",
    "mixture",
    "hdbscan",
    "dbscan",
    "spectral",
    "ward",
    "single",
    "complete",
    "average",
    "weighted",
    "centroid",
    "median",
    "bhattacharyya",
    "divisive",
)


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"xpcluster: error: {message} (see `{self.prog} --help`)\n")


def parser() -> argparse.ArgumentParser:
    """The parsed options have the subcommand's function as `run`."""
    program = _Parser(prog="xpcluster", description="Cluster sensor data on the CPU or a GPU.")
    program.add_argument("--version", action="version", version=f"xpcluster {__version__}")
    add = program.add_subparsers(dest="command", required=True).add_parser
    _define_fit(add("fit", help="cluster a table; writes labels.csv, model.npz and report.html"))
    _define_predict(add("predict", help="apply a saved model to another table"))
    _define_rename(add("rename", help="give names to a saved model's clusters"))
    _define_quantize(add("quantize", help="reduce an image to a few colours"))
    _define_demo(add("demo", help="fit generated sensor data"))
    _define_check(add("check", help="test every operation on each device against float64"))
    add("devices", help="say what works here, and what to install").set_defaults(run=commands.list_devices)
    return program


def _define_fit(command: argparse.ArgumentParser) -> None:
    command.set_defaults(run=commands.fit)
    _add_reading(command)
    command.add_argument("--out", metavar="DIR", type=Path, required=True, help="folder for the results")
    _add_fitting(command)
    _add_over_time(command)
    _add_seed(command)
    _add_backend(command)
    add = _add_large_files(command)
    add("--scheduler", metavar="ADDRESS", help="run PCA and the clustering on this Dask cluster")
    add("--prototypes", metavar="N", type=_at_least(1), help="build a linkage's tree over N k-means centres")
    _add_json(command)


def _define_predict(command: argparse.ArgumentParser) -> None:
    command.set_defaults(run=commands.predict)
    command.add_argument("model", metavar="MODEL", type=Path, help="the model.npz that fit wrote")
    _add_reading(command)
    command.add_argument("--out", metavar="FILE", type=Path, required=True, help="CSV file for the labels")
    add = command.add_argument_group("monitoring").add_argument
    add("--report", metavar="FILE", type=Path, help="HTML file for a report on the new data")
    add("--alarms", metavar="FILE", type=Path, help="CSV file for the table of alarms")
    add(
        "--fail-on",
        choices=["alarm", "drift"],
        action="append",
        default=[],
        help=f"exit with status {ALARM_STATUS} on an alarm, or {DRIFT_STATUS} on drift; may be repeated",
    )
    _add_backend(command)
    _add_large_files(command)
    _add_json(command)


def _define_rename(command: argparse.ArgumentParser) -> None:
    command.set_defaults(run=commands.rename)
    command.add_argument("model", metavar="MODEL", type=Path, help="the model.npz to change")
    command.add_argument(
        "names", metavar="CLUSTER=NAME", type=_new_name, nargs="+", help="such as 0=idle; an empty name removes it"
    )


def _define_quantize(command: argparse.ArgumentParser) -> None:
    command.set_defaults(run=commands.quantize)
    command.add_argument("image", metavar="IMAGE", type=Path)
    command.add_argument("--colors", metavar="N", type=_at_least(1), required=True, help="most colours to keep")
    command.add_argument("--out", metavar="FILE", type=Path, required=True, help=".png, .tif, .webp, .gif or .bmp")
    _add_seed(command)
    _add_backend(command)


def _define_demo(command: argparse.ArgumentParser) -> None:
    command.set_defaults(run=commands.demo)
    command.add_argument("--out", metavar="DIR", type=Path, default=Path("xpcluster-demo"), help="default: %(default)s")
    command.add_argument("--over-time", action="store_true", help="find the states in generated raw vibration")
    _add_backend(command)
    _add_json(command)


def _define_check(command: argparse.ArgumentParser) -> None:
    command.set_defaults(run=commands.check)
    command.add_argument("--backend", metavar="B", type=_backend, default="auto", help="one device (default: all)")
    command.add_argument("--json", action="store_true", help="print the results as JSON")


def _add_seed(command: argparse.ArgumentParser) -> None:
    command.add_argument("--seed", metavar="S", type=_at_least(0), default=0, help="seed of all draws (default: 0)")


def _add_backend(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "--backend", metavar="B", type=_backend, default="auto", help="auto (default), numpy, cupy or cupy:N"
    )


def _add_json(command: argparse.ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print the summary as JSON")


def _add_large_files(command: argparse.ArgumentParser) -> Callable[..., Any]:
    """Returns the group's `add_argument`, for more options."""
    add = command.add_argument_group("large files").add_argument
    add("--memory-limit", metavar="SIZE", help="for the data, such as 4GB; the rest goes to temporary files")
    add("--progress", action=argparse.BooleanOptionalAction, help="show a bar (default: on long jobs, in a terminal)")
    return add


def _add_reading(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "data",
        metavar="DATA",
        type=Path,
        nargs="+",
        help="CSV or other text, .xlsx, .parquet, .feather, .npy or .npz; several files, or a folder, are one table",
    )
    group = command.add_argument_group("reading DATA")
    add = group.add_mutually_exclusive_group().add_argument
    add("--header", action=argparse.BooleanOptionalAction, help="whether text starts with names (default: detected)")
    add("--header-line", metavar="N", type=_at_least(1), help="the line that holds the names, counted from 1")
    add = group.add_mutually_exclusive_group().add_argument
    add("--long", metavar="TIME,TAG,VALUE", type=_long_columns, help="pivot by these columns (default: detected)")
    add("--no-long", dest="long", action="store_const", const=None, help="never pivot")
    command.set_defaults(long="auto")
    add = group.add_argument
    add("--skip-lines", metavar="N", type=_at_least(0), default=0, help="the first N lines are not data")
    add("--decimal", choices=["point", "comma"], help="the decimal mark; the other one then marks thousands")
    add("--sheet", "--array", dest="part", metavar="NAME", help="which sheet of a workbook, or array of an .npz file")
    add("--encoding", metavar="NAME", help="of text that is not UTF-8, UTF-16 or Windows-1252")
    add("--missing", metavar="WORD", action="append", help="another word or number for no reading; may be repeated")


def _add_fitting(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("clustering").add_argument
    add(
        "-k",
        metavar="K|LOW-HIGH",
        type=_ks,
        default="auto",
        help="number of clusters, or a range to choose from (default: 1-20)",
    )
    add("--method", metavar="M", choices=METHODS, default="auto", help="%(choices)s (default: auto)")
    add("--criterion", metavar="C", default="auto", help="choose K for k-means by this, such as gap or silhouette")
    add("--distance", metavar="NAME", help="such as manhattan, cosine, huber:0.5 or periodic:360 (default: Euclidean)")
    add("--scale", choices=["standard", "robust", "none"], default="auto", help="default: as suits the distance")
    add(
        "--pca",
        metavar="SHARE|COUNT|none",
        type=_components,
        default="auto",
        help="what to keep (default: as suits the method and the distance)",
    )
    add("--no-fill", dest="fill", action="store_false", help="stop at a missing reading")
    add(
        "--novelty",
        metavar="RATE",
        type=float,
        default=0.01,
        help="share of usual rows to flag as novel (default: 0.01)",
    )
    add("--like", metavar="MODEL", type=Path, help="number the clusters as this earlier model does")
    group = command.add_argument_group("columns")
    add = group.add_argument
    add("--use", metavar="COLUMN", action="append", help="cluster on it, whatever it looks like; may be repeated")
    add("--ignore", metavar="COLUMN", action="append", help="leave it out; may be repeated")
    add("--known", metavar="COLUMN", help="known labels to compare the clusters with")
    add("--within", metavar="COLUMN", help="scale each of its groups (subjects, machines) by itself")
    add("--time", metavar="COLUMN", help="the time (default: the first column that looks like one)")
    add = group.add_mutually_exclusive_group().add_argument
    add(
        "--codes",
        metavar="COLUMN=VALUE[,VALUE...]",
        type=_codes,
        action="append",
        help="the column's codes for no reading, or COLUMN=none; may be repeated (default: detected)",
    )
    add("--no-codes", action="store_true", help="do not treat any value as a code for no reading")


def _add_over_time(command: argparse.ArgumentParser) -> None:
    add = command.add_argument_group("states over time").add_argument
    add("--over-time", action="store_true", help="take the rows in time order, and find states that last")
    add(
        "--window",
        metavar="W",
        type=_window,
        default="auto",
        help="rows, a duration such as 2s, or none if the rows are features already (default: auto)",
    )
    add("--min-duration", metavar="D", type=_rows_or_duration, help="of an episode: rows, or a duration such as 30s")
    add("--recording", metavar="COLUMN", help="each of its values is a recording, as each file is")


def _rows_or_duration(text: str) -> int | str:
    return _at_least(1)(text) if text.isdecimal() else text


def _window(text: str) -> int | str | None:
    return None if text.lower() == "none" else _rows_or_duration(text)


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return whole_number


def _ks(text: str) -> Any:
    if (ends := re.fullmatch(r"(\d+)-(\d+)", text)) and 0 < int(ends[1]) <= int(ends[2]):
        return range(int(ends[1]), int(ends[2]) + 1)
    return text if text == "auto" else _at_least(1)(text)


def _long_columns(text: str) -> list[str] | str:
    if text == "auto":
        return text
    names = [" ".join(name.split()) for name in next(csv.reader([text]), [])]
    if len(names) < 3:
        raise argparse.ArgumentTypeError(f"{text!r} is not a list of columns such as time,tag,value")
    return names


def _codes(text: str) -> tuple[str, list[float]]:
    name, _, values = text.rpartition("=")
    with suppress(ValueError):
        codes = [] if values.strip().lower() == "none" else [float(value) for value in values.split(",")]
        if name and all(map(math.isfinite, codes)):
            return name, codes
    raise argparse.ArgumentTypeError(f"{text!r} is not a column and its codes, such as temp=-200,999 or temp=none")


def _new_name(text: str) -> tuple[int | str, str | None]:
    cluster, has_name, name = text.partition("=")
    if not has_name:
        raise argparse.ArgumentTypeError(f"{text!r} is not a cluster and its name, such as 0=idle")
    return int(cluster) if cluster.strip().isdecimal() else cluster.strip(), name.strip() or None


def _backend(text: str) -> str:
    from xpcluster.backend.choice import Backend

    try:
        Backend.parse(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a backend: use auto, numpy, cupy or cupy:N") from None
    return text


def _components(text: str) -> int | float | str:
    if text.lower() in ("none", "auto"):
        return text.lower()
    if text.isdecimal() and int(text) > 0:
        return int(text)
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a share between 0 and 1, a whole number, or 'none'")
