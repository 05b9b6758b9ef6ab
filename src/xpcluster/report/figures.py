"""The page's figures, as PNG."""

import io
import threading
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure, SubplotParams
from matplotlib.layout_engine import TightLayoutEngine

from xpcluster import plot
from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.plot.bars import MOST_BANDS
from xpcluster.plot.drift import MOST_BARS
from xpcluster.plot.grids import MOST_PROFILES
from xpcluster.plot.lanes import MOST_LANES, inches_high
from xpcluster.plot.scatter import MOST_DOTS, component_names, draw_points
from xpcluster.report.history import History
from xpcluster.report.subject import Subject
from xpcluster.report.wording import counted, short

_DOTS_PER_INCH = 130
_HALF_INCHES = 5.0
_FULL_INCHES = 10.5
_PHONE_INCHES = 4.4
_LANES_IN_CLOSE_UP = 3
_LEAST_CONTEXT = 50  # The rows on each side of an alarm in its close-up.
_drawing = threading.Lock()  # Overlapping `catch_warnings` blocks would leave all warnings switched off.


class Picture(NamedTuple):
    title: str
    caption: str
    png: bytes
    phone_png: bytes | None  # A figure of full width is drawn again for narrow screens, where its text would be tiny.


class _Plan(NamedTuple):
    section: str
    title: str
    caption: str
    draw: Callable[..., Any]  # It takes the axes as `ax`.
    inches_high: float = 3.4
    is_full_width: bool = False


def pictures(subject: Subject) -> dict[str, list[Picture]]:
    """The pictures of each section of the page."""
    sections: dict[str, list[Picture]] = {name: [] for name in ("time", "alarms", "drift", "clusters", "method")}
    for plan in (*_over_time(subject), *_against_fit(subject), *_of_clusters(subject), *_diagnostics(subject)):
        png = _png(plan, subject.noun, _FULL_INCHES if plan.is_full_width else _HALF_INCHES)
        phone_png = _png(plan, subject.noun, _PHONE_INCHES) if plan.is_full_width else None
        sections[plan.section].append(Picture(plan.title, plan.caption, png, phone_png))
    return sections


def _over_time(subject: Subject) -> Iterator[_Plan]:
    history = subject.history
    readings = subject.view.readings
    if history is None or readings is None or not readings.shape[1]:
        return
    order = history.order
    readings = readings.iloc[:, :MOST_LANES]
    labels = subject.labels
    if not order.is_as_given:
        readings = readings.iloc[order.rows]
        labels = labels[order.rows]
    alarms = None
    if subject.alarms is not None and len(subject.alarms):
        alarms = subject.alarms.assign(first_row=history.positions[subject.alarms["first_row"].to_numpy()])

    caption = f"From the top: {', '.join(map(short, readings.columns))}. The background's colour is the state."
    if alarms is not None:
        caption += " During an alarm every trace is red. The numbers are those in the table of alarms."
    caption += " Where rows share a pixel, the dark line is their mean and the grey band is their whole range."
    draw = partial(
        plot.traces,
        _with_units(subject, readings),
        labels,
        order.times,
        order.lengths,
        alarms=alarms,
        names=subject.figure_names(),
        recordings=order.names,
    )
    yield _Plan("time", "Sensors over time", caption, draw, inches_high(readings.shape[1]), is_full_width=True)
    if alarms is not None:
        yield from _close_up(subject, history, readings, labels, alarms.iloc[0])


def _close_up(
    subject: Subject, history: History, readings: pd.DataFrame, labels: HostArray, alarm: pd.Series
) -> Iterator[_Plan]:
    """The rows around an alarm, if it is too short to be seen well among all rows. The rows are in time order."""
    order = history.order
    first = int(alarm["first_row"])
    n_rows = int(alarm["n_rows"])
    recording = history.recording_at(first)
    context = max(2 * n_rows, _LEAST_CONTEXT)
    start = max(first - context, recording.start)
    stop = min(first + n_rows + context, recording.stop)
    can_be_labelled = history.has_times or (np.diff(order.rows[start:stop]) == 1).all()
    if 4 * (stop - start) > len(labels) or not can_be_labelled:
        return
    by_blame = sorted(readings.columns, key=lambda name: (name != alarm["column"], name not in alarm["cause"]))
    columns = by_blame[:_LANES_IN_CLOSE_UP]
    draw = partial(
        plot.traces,
        _with_units(subject, readings.iloc[start:stop][columns]),
        labels[start:stop],
        None if order.times is None else order.times[start:stop],
        alarms=pd.DataFrame({"first_row": [first - start], "n_rows": [n_rows]}),
        names=subject.figure_names(),
        first_row=int(order.rows[start]),
    )
    caption = f"The readings around {history.place(int(order.rows[first]))}, with the rows of alarm 1 in red."
    yield _Plan("alarms", "Alarm 1, close up", caption, draw, inches_high(len(columns)))


def _with_units(subject: Subject, readings: pd.DataFrame) -> pd.DataFrame:
    return readings.set_axis([subject.column_with_unit(name) for name in readings.columns], axis=1)


def _against_fit(subject: Subject) -> Iterator[_Plan]:
    if not (drift := subject.summary.get("drift")):
        return
    if n_columns := len(drift["columns"]):
        caption = "How far each column that drifted reads above (right) or below (left) its fitted values. "
        caption += f"One standard deviation is its usual spread within a {subject.noun}."
        caption += f" The {MOST_BARS} largest shifts are shown." * (n_columns > MOST_BARS)
        draw = partial(plot.shifts, subject.summary)
        yield _Plan("drift", "Shift of each column", caption, draw, _bars_high(n_columns))
    if len(subject.numbers) > 1:
        caption = f"Each {subject.noun}'s share of the new rows, below its share of the fitted rows in grey. "
        caption += f"Another mix of the same {subject.noun}s is not drift."
        caption += f" The {MOST_BARS} largest are shown." * (len(subject.numbers) > MOST_BARS)
        draw = partial(plot.shares, subject.summary, names=subject.figure_names())
        yield _Plan("drift", f"Share of each {subject.noun}", caption, draw, _bars_high(len(subject.numbers)))


def _bars_high(n_bars: int) -> float:
    return 1.2 + 0.25 * min(n_bars, MOST_BARS)


def _of_clusters(subject: Subject) -> Iterator[_Plan]:
    model = subject.model
    view = subject.view
    noun = subject.noun
    if model.n_clusters_ > 1:
        caption = f"The columns that best tell the {'fitted ' * subject.is_new}{noun}s apart. "
        caption += f"Red means that the {noun} reads higher than the other rows, and blue that it reads lower."
        caption += f" The first {MOST_PROFILES} {noun}s are shown." * (model.n_clusters_ > MOST_PROFILES)
        longest_name = max(map(len, model.names_.values()), default=0)
        height = float(np.clip(1.2 + 0.14 * subject.centers.shape[1], 3.4, 5.2)) + 0.06 * min(longest_name, 24)
        yield _Plan("clusters", "Profiles", caption, partial(plot.profiles, model), height)
    if len(view.points):
        caption = "Each dot is a row. " if len(view.points) <= MOST_DOTS else "Deeper colour means more rows. "
        of_what = "the features of the rows' windows" if subject.has_windows else "the rows"
        caption += f"The axes are the two directions in which {of_what} vary most, called principal components. "
        caption += f"{noun.capitalize()}s that overlap here may be apart in other directions." * (model.n_clusters_ > 1)
        labels = subject.labels[subject.labels >= 0]
        axis_names = component_names(view.projection, [1, 2])
        draw = partial(draw_points, view.points, labels, axis_names, subject.figure_names())
        yield _Plan("clusters", "Map of the rows", caption, draw, 4.4)


def _diagnostics(subject: Subject) -> Iterator[_Plan]:
    if subject.is_new:
        return
    model = subject.model
    view = subject.view
    noun = subject.noun
    if model.selection_ and len(model.selection_.scores):
        caption = f"The score of each number of {noun}s, K, that was tried. "
        caption += f"The dotted line marks the chosen number, {model.selection_.best_k}."
        caption += " The band is one standard error." * (model.selection_.criterion != "score")
        yield _Plan("method", "Choice of K", caption, partial(plot.selection, model.selection_))
    if len(view.sampled):
        labels = subject.labels[view.sampled]
        source = "all rows" if len(labels) == len(view.points) else f"a sample of {counted(len(labels), 'row')}"
        source += ", each from another window" * subject.has_windows
        caption = f"How clearly each row belongs to its {noun}, for {source}. "
        caption += f"Near 1 a row lies deep in its {noun}, and below 0 it is on average nearer to another."
        caption += f" The {MOST_BANDS} largest {noun}s are shown." * (model.n_clusters_ > MOST_BANDS)
        draw = partial(plot.silhouettes, view.silhouettes, labels, names=subject.figure_names())
        yield _Plan("method", "Silhouettes", caption, draw, 3.4 if model.n_clusters_ <= 12 else 5)
    if model.pca_:
        pca = model.summary_["pca"]
        caption = "Each principal component's share of the variance, and the running total. "
        caption += f"The model keeps {counted(pca['components'], 'component')}, with {pca['variance']:.1%} in all."
        yield _Plan("method", "Explained variance", caption, partial(plot.explained_variance, model.pca_))
    if len(tree := getattr(model.model_, "linkage_matrix_", ())):
        caption = "The last merges of the tree, down to at most 30 branches. Higher merges join groups further apart."
        is_in_tree = (subject.labels >= 0) | view.rows["novel"].to_numpy()  # Noise is in the tree too.
        leaves = _leaf_labels(model.model_, subject.labels[is_in_tree])
        yield _Plan("method", "Dendrogram", caption, partial(plot.dendrogram, tree, leaves, names=model.names_))


def _leaf_labels(clusterer: Any, labels: HostArray) -> HostArray:
    """The cluster of each leaf of the tree. Leaves are prototypes, rows, or (in a divisive tree) the clusters.

    `labels` are the rows' clusters as the report numbers them, which may differ from the clusterer's own numbers.
    """
    own_labels = to_host(clusterer.labels_)
    new_numbers = labels[np.unique(own_labels, return_index=True)[1]]
    if (prototype_labels := getattr(clusterer, "prototype_labels_", None)) is not None:
        return new_numbers[to_host(prototype_labels)]
    return labels if len(clusterer.linkage_matrix_) + 1 == len(labels) else new_numbers


def _png(plan: _Plan, noun: str, inches_wide: float) -> bytes:
    # Figures choose their ticks and legends by the width of the axes, so that starts near its final value.
    margins = SubplotParams(left=0.6 / inches_wide, right=0.98)
    layout = TightLayoutEngine(pad=0.5)
    figure = Figure((inches_wide, plan.inches_high), _DOTS_PER_INCH, subplotpars=margins, layout=layout)
    canvas = FigureCanvasAgg(figure)
    file = io.BytesIO()
    ax = figure.subplots()
    ax.spines[["top", "right"]].set_visible(False)
    with _drawing, warnings.catch_warnings(action="ignore"):  # A name may have letters that the font lacks.
        plan.draw(ax=ax)
        for axis in ax.xaxis, ax.yaxis:
            if axis.get_label_text() == "Cluster":
                axis.set_label_text(noun.capitalize())
        # `savefig` would draw the figure twice.
        canvas.print_png(file, metadata={"Software": None}, pil_kwargs={"compress_level": 3})
    return file.getvalue()
