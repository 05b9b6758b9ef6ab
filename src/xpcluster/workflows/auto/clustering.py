"""The cluster step: a fitted model, and the numbers that the user sees for its clusters."""

from dataclasses import dataclass

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, as_float64, block_rows, namespace, spans, to_host
from xpcluster.engine.protocols.cleaning import take_rows
from xpcluster.estimator import Saveable, StateCheck, saveable, set_existing_params
from xpcluster.numbering import falling_weight_numbers
from xpcluster.workflows.auto.gaps import Gaps
from xpcluster.workflows.auto.method import Fitted, Method
from xpcluster.workflows.auto.model import Measures, Model
from xpcluster.workflows.auto.numbering import EarlierClusters, inherited_numbers
from xpcluster.workflows.auto.projection import Projected
from xpcluster.workflows.auto.scaling import Scaled
from xpcluster.workflows.selection.verdict import Selection


@saveable
@dataclass
class Clustering(Saveable):
    model: Model
    numbers: HostArray  # The number that the user sees for each of the model's labels.
    selection: Selection | None

    @staticmethod
    def fit(
        method: Method, fitted: Fitted, rows: Projected, earlier: EarlierClusters | None = None, backend: str = "auto"
    ) -> tuple["Clustering", HostArray, Measures]:
        """The step for a clusterer that `method` has fitted, with the labels and measures of its rows.

        Clusters are numbered by falling size, or take their numbers from an `earlier` model.
        """
        model, labels, measures = method.model(fitted, rows, backend)
        if earlier is None:
            numbers = falling_weight_numbers(labels[labels >= 0], model.n_clusters, None)
        else:
            numbers = inherited_numbers(labels, model.n_clusters, earlier.clusters[rows.gaps.rows], earlier.numbers)
        return Clustering(model, numbers, fitted.selection), labels, measures

    def predict(self, rows: Projected, backend: str = "auto") -> HostArray:
        return self.model.predict(rows, backend) if rows.matrix.shape[0] else np.empty(0, np.int32)

    def measure(self, rows: Projected, labels: HostArray, backend: str = "auto") -> Measures:
        if not len(labels):
            return self.model.no_measures()
        return self.model.measure(rows, labels, backend)

    def numbered(self, labels: HostArray) -> HostArray:
        """The clusters that the user sees. Noise stays −1."""
        return np.append(self.numbers, -1).astype(np.int32)[labels]

    def distances_with_outliers(
        self, scaled: Scaled, rows: Projected, labels: HostArray, distances: HostArray, backend: str
    ) -> HostArray:
        """The distances, with those of rows that hold an outlier measured from the readings as they came.

        Leaving an outlier out keeps it from choosing the cluster, but could make a bad fault look like a small one.
        """
        result = distances.copy()
        affected = np.flatnonzero(scaled.repairs.outliers_by_row[rows.gaps.rows])
        for span in spans(len(affected), block_rows(rows.matrix, rows.matrix.shape[1])):
            positions = affected[span]
            gaps = scaled.gaps.subset(rows.gaps.rows[positions])
            raw = _with_outliers(scaled, gaps, take_rows(rows.matrix, positions), backend)
            block = Projected(raw, rows.projection.apply(raw), gaps, rows.projection)
            if (is_undefined := self.model.distance.undefined_in(block.scores)) is not None:
                defined = np.flatnonzero(~to_host(is_undefined).reshape(len(positions), -1).any(axis=1))
                positions, block = positions[defined], block.subset(defined)
            result[positions] = self.measure(block, labels[positions], backend).columns["distance"]
        return result

    def use_backend(self, backend: str) -> None:
        set_existing_params(self.model.estimator, backend=backend)

    def validate_state(self, check: StateCheck) -> None:
        check.labels("numbers", check.of_type("model", Model).n_clusters, 1 << 30)
        check.of_type("selection", Selection, type(None))


def _with_outliers(scaled: Scaled, gaps: Gaps, completed: Array, backend: str) -> Array:
    """The rows of `gaps`. Their missing readings keep the values that the model gave them in `completed`."""
    raw = scaled.with_outliers(gaps.rows, backend)
    return namespace(raw).where(gaps.mask(np.arange(len(gaps.rows))), as_float64(completed), raw)
