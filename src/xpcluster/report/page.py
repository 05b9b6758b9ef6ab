"""report.html: one file with no script and nothing to fetch. Its layout is in page.html and page.css."""

import base64
import os
from functools import cache
from pathlib import Path
from typing import Any

import jinja2

from xpcluster.tables.writing import replacing
from xpcluster.workflows.auto.estimator import AutoCluster
from xpcluster.workflows.auto.view import View


def write_report(
    model: AutoCluster, path: str | os.PathLike[str], title: str = "Clusters", *, data: Any = None
) -> None:
    """Write what an `AutoCluster` found, in its fitted rows or in new ones, as one HTML page.

    The page is meant for a reader who knows the plant and not the method. It opens with findings in plain sentences:
    the states, how long each lasts, what tells them apart, and what was unusual and when. Then come the sensors over
    time, the alarms, the episodes and typical rows. The method and its diagnostics come last.

    The file has no script and opens offline. It stays under 5 MB at any size of data, because it lists only the
    largest states and the most severe alarms, and says so.

    Parameters
    ----------
    model : AutoCluster
        A fitted model. One that was loaded from a file does not hold its fitted rows, so it needs `data`.
    path : str or path
        The file to write. An existing file is replaced only once the new one is complete.
    title : str, default="Clusters"
        The page's heading.
    data : table, array or paths, optional
        New rows, as `AutoCluster.assess` takes them. The page then describes these rows, compares them with the
        fitted ones, and says whether they still fit the model.

    See Also
    --------
    xpcluster.plot : The page's figures, as functions.
    AutoCluster.assess : The same results as a table and a dict.

    Examples
    --------
    >>> import xpcluster as xc
    >>> import pathlib, tempfile
    >>> X, states = xc.datasets.make_sensor_data(600, 6, 2, random_state=0)
    >>> model = xc.AutoCluster(2, "kmeans").fit(X[::2])
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     page = pathlib.Path(folder, "week.html")
    ...     xc.write_report(model, page, "This week", data=X[1::2])
    ...     print("<h1>This week</h1>" in page.read_text("utf-8"))
    True
    """
    if not isinstance(model, AutoCluster):
        raise ValueError(f"A report needs a fitted AutoCluster; got {type(model).__name__}.")
    view = model.view() if data is None else model.view(data)
    with replacing(Path(path)) as (partial,):
        partial.write_bytes(render(model, view, title))


def render(model: AutoCluster, view: View, title: str) -> bytes:
    """The page for one of the model's views."""
    # These import Matplotlib, which is slow, and a command that writes no report does not need it.
    from xpcluster.report import figures, findings, tables
    from xpcluster.report.subject import Subject

    subject = Subject(model, view)
    page = _template().render(
        title=title,
        noun=subject.noun,
        scope=findings.scope(subject),
        findings=findings.findings(subject),
        notes=subject.notes,
        pictures=figures.pictures(subject),
        tables=tables.tables(subject),
    )
    return page.encode("utf-8", "replace")


@cache
def _template() -> jinja2.Template:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("xpcluster", "report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
    )
    environment.filters["base64"] = lambda content: base64.b64encode(content).decode()
    return environment.get_template("page.html")
