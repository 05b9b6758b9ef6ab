"""What a page is about, a model and one of its views, and the words that all parts of the page use for it."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.colors import to_hex

from xpcluster.backend.arrays import HostArray
from xpcluster.plot.style import colors_of, shortened
from xpcluster.report.history import History
from xpcluster.report.wording import number_text, short
from xpcluster.workflows.auto.estimator import AutoCluster
from xpcluster.workflows.auto.profiles import Profiles
from xpcluster.workflows.auto.view import View

_LONGEST_UNIT = 20
_MOST_NOTES = 20
_LEAST_CONTRAST = 0.3  # In standard deviations. A smaller difference does not tell clusters apart.
# The features of a window that have the unit of their channel.
_IN_CHANNEL_UNITS = " mean", " standard deviation", " minimum", " maximum"


class Tag(NamedTuple):
    """A cluster's name, with the colour that it has in the figures."""

    text: str
    color: str


class Subject:
    """A cluster is called a state where the rows have an order."""

    def __init__(self, model: AutoCluster, view: View) -> None:
        self.model = model
        self.view = view
        self.summary: dict[str, Any] = view.summary
        self.history = None if view.order is None else History(view.order, view.episodes, view.transitions)
        self.is_new = "method" not in self.summary
        self.noun = "cluster" if view.order is None else "state"
        self.labels: HostArray = view.rows["cluster"].to_numpy()
        self.numbers: list[int] = [int(number) for number in model.cluster_numbers_]
        # A model of an earlier release cannot raise alarms. That is not the same as finding none.
        self.alarms: pd.DataFrame | None = view.alarms if "alarms" in self.summary else None
        self.centers = model.centers_
        self._names = model.names_
        self._units = model.summary_["units"] | self.summary["units"]
        self._input_columns = set(model.columns_)

    @cached_property
    def clusters(self) -> list[dict[str, Any]]:
        """The clusters as a fit's summary describes them, the largest first, each with its `share` of the rows."""
        described = self.summary["clusters"]
        if self.is_new:
            frames = self.centers, self.model.spreads_, self.model.contrasts_
            described = Profiles(*(frame.set_axis(self.numbers) for frame in frames)).describe(self.view.rows)
        with_shares = [cluster | {"share": cluster["size"] / self.summary["rows"]} for cluster in described]
        return sorted(with_shares, key=lambda cluster: -cluster["size"])

    @cached_property
    def fitted_shares(self) -> dict[int, float]:
        fit = self.model.summary_
        return {cluster["cluster"]: cluster["size"] / fit["rows"] for cluster in fit["clusters"]}

    @cached_property
    def notes(self) -> list[str]:
        """The notes that the top of the page shows. Any others are listed with the method."""
        notes = self.summary["notes"] + ([] if self.view.order is None else self.view.order.notes)
        return list(dict.fromkeys(notes))[:_MOST_NOTES]

    @property
    def has_windows(self) -> bool:
        return bool(self.model.summary_.get("over_time", {}).get("window"))

    def name(self, number: int) -> str:
        if number < 0:
            return f"No {self.noun}"
        return short(self._names.get(number, f"{self.noun.capitalize()} {number}"))

    def tag(self, number: int) -> Tag:
        return Tag(self.name(number), self._colors[number])

    def figure_names(self) -> dict[int, str]:
        return {number: self.name(number) for number in [-1, *self.numbers]}

    def unit(self, column: str) -> str:
        if column not in self._input_columns:
            column = next((column.removesuffix(end) for end in _IN_CHANNEL_UNITS if column.endswith(end)), column)
        return shortened(self._units.get(column, ""), _LONGEST_UNIT)

    def column_with_unit(self, column: str) -> str:
        unit = self.unit(column)
        return f"{short(column)} ({unit})" if unit else short(column)

    def amount(self, value: float, column: str, resolution: float = 0.0) -> str:
        """A reading of this column, with its unit."""
        unit = self.unit(column) if np.isfinite(value) else ""
        return number_text(value, resolution) + (f" {unit}" if unit else "")

    def most_novel_rows(self, most: int) -> HostArray:
        """The novel rows with the highest scores, the highest first. A model that is too old gives no scores."""
        rows = self.view.rows
        if not {"novelty", "novel_column"} <= set(rows.columns):
            return np.empty(0, np.intp)
        scores = pd.Series(np.where(rows["novel"], rows["novelty"], np.nan))
        return scores.dropna().nlargest(most).index.to_numpy()

    @cached_property
    def _colors(self) -> dict[int, str]:
        numbers = [-1, *self.numbers]
        return dict(zip(numbers, map(to_hex, colors_of(np.array(numbers))), strict=True))


def telling_traits(cluster: dict[str, Any]) -> list[dict[str, Any]]:
    return [trait for trait in cluster["set_apart_by"] if trait["separation"] >= _LEAST_CONTRAST]
