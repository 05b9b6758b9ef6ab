"""What a class declares is what a model file holds, and a file makes nothing else."""

import json
import subprocess
import sys
from pathlib import Path

import damage
import numpy as np
import pytest
from sklearn import cluster
from sklearn.pipeline import make_pipeline

import xpcluster as xc
from xpcluster.estimator import FLOATS, Clusterer, Fields, saveable


@saveable
class MeanOnly(Clusterer):
    """A new estimator, of which `persistence` knows nothing."""

    __module__ = "xpcluster.tests"
    saved_fields = Fields(mean="_mean")

    def __init__(self, backend="auto"):
        self.backend = backend

    def fit(self, X, y=None):
        self._mean = self._learn_columns(X).mean(axis=0)
        self._cache = print
        self.device_, self.engine_ = "cpu", "portable"
        return self

    def validate_state(self, check):
        super().validate_state(check)
        check.array("_mean", FLOATS, self.n_features_in_)


def opened(model, path):
    xc.save(model, path)
    with np.load(path) as file:
        arrays = dict(file)
    return json.loads(arrays.pop("xpcluster").tobytes())["model"], arrays


def load(content, arrays, path, version=3):
    path.write_bytes(damage.sealed(content, arrays, version))
    return xc.load(path)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.npz"


def test_a_new_estimator_is_saved_by_its_declaration(path):
    content, arrays = opened(MeanOnly().fit(damage.X), path)
    assert content["state"].keys() == {"backend", "n_features_in_", "device_", "engine_", "column_names", "mean"}
    np.testing.assert_array_equal(xc.load(path)._mean, damage.X.mean(axis=0))
    with pytest.raises(ValueError, match=r"MeanOnly\._mean does not fit"):
        load(content, {"a0": arrays["a0"][:2]}, path)
    del content["state"]["mean"]
    with pytest.raises(ValueError, match="lacks its field 'mean'"):
        load(content, arrays, path)


@pytest.mark.parametrize("name", ["Clusterer", "Distance", "select_k", "this", "this.d", "xpcluster.KMeans"])
def test_a_file_makes_only_declared_classes(name, path):
    with pytest.raises(ValueError, match=f"no class '{name}'"):
        load({"class": name, "state": {}}, {}, path)
    assert "this" not in sys.modules


def test_other_classes_are_refused_by_name(path):
    class KMeans(xc.KMeans):
        pass

    with pytest.raises(ValueError, match=r"model is a .*<locals>\.KMeans"):
        xc.save(KMeans(2).fit(damage.X), path)
    with pytest.raises(ValueError, match=r"model\.steps is a sklearn\..*Birch"):
        xc.save(make_pipeline(xc.PCA(), cluster.Birch(n_clusters=2)).fit(damage.X), path)
    with pytest.raises(TypeError, match="Only xpcluster's own"):
        saveable(KMeans)
    assert not path.exists()


def test_a_new_process_finds_the_classes_of_a_model_and_its_parts():
    model = Path(__file__).parents[1] / "models" / "format1_auto.npz"
    code = "import sys, xpcluster; print(type(xpcluster.load(sys.argv[1]).selection_).__name__)"
    assert subprocess.check_output([sys.executable, "-c", code, model], text=True).strip() == "Selection"


def test_a_migrated_selection_has_its_level():
    selection = xc.load(Path(__file__).parents[1] / "models" / "format1_auto.npz").selection_
    assert selection.levels == [selection.best_k]


def test_pca_is_saved_between_batches(path):
    pca = xc.PCA(2).partial_fit(damage.X[:12])
    content, arrays = opened(pca, path)
    expected = xc.PCA(2).fit(damage.X).components_
    np.testing.assert_allclose(xc.load(path).partial_fit(damage.X[12:]).components_, expected, atol=1e-9)
    for field, old in {"scatter": "_scatter", "pending_axes": "_unsolved", "column_names": "_column_names"}.items():
        content["state"][old] = content["state"].pop(field)
    np.testing.assert_allclose(load(content, arrays, path, version=2).components_, pca.components_)


def test_an_attribute_that_a_user_added_does_not_keep_an_old_file_from_opening(path):
    content, arrays = damage.opened_model("huber")
    content["state"]["site"] = "north"
    with pytest.warns(UserWarning, match=r"GradientKMeans\.site"):
        assert load(content, arrays, path, version=1).n_clusters == 3
    with pytest.raises(ValueError, match="has no field 'site'"):
        load(opened(xc.KMeans(2).fit(damage.X), path)[0] | {"state": {"site": 1}}, {}, path)
