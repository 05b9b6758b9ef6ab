import shutil
import zipfile

import numpy as np
import pytest

import xpcluster as xc


@pytest.fixture
def folder(tmp_path, data_file):
    root = tmp_path / "download" / "UCI HAR Dataset"
    for part in ("train", "test"):
        (root / part).mkdir(parents=True)
        shutil.copy(data_file("har_X_train_head20.txt"), root / part / f"X_{part}.txt")
        (root / part / f"y_{part}.txt").write_text("5\n" * 20)
        (root / part / f"subject_{part}.txt").write_text("1\r\n" * 20)
    shutil.copy(data_file("har_features.txt"), root / "features.txt")
    (root / "activity_labels.txt").write_text("1 WALKING\n2 LAYING\n")
    return root


def test_folder_zip_and_zip_in_a_zip(folder, tmp_path, har):
    inner = shutil.make_archive(tmp_path / "UCI HAR Dataset", "zip", folder.parent)
    with zipfile.ZipFile(tmp_path / "outer.zip", "w") as outer:
        outer.write(inner, "UCI HAR Dataset.zip")
    for path in (folder, folder.parent, inner, tmp_path / "outer.zip"):
        data = xc.datasets.load_har(path)
        np.testing.assert_allclose([data.X_train, data.X_test], [har[:20]] * 2, atol=1e-7)
        assert (data.y_train.tolist(), data.subject_test.tolist()) == ([5] * 20, [1] * 20)
        assert (data.feature_names[0], data.activity_names[1]) == ("tBodyAcc-mean()-X", "LAYING")


def test_damage_is_named(folder):
    for path, message in ((folder / "train", "holds no features.txt"), (folder / "features.txt", "whole zip")):
        with pytest.raises(ValueError, match=message):
            xc.datasets.load_har(path)
    (folder / "test/y_test.txt").write_text("5\n")
    with pytest.raises(ValueError, match=r"y_test\.txt has 1 rows"):
        xc.datasets.load_har(folder)
    (folder / "train/X_train.txt").unlink()
    with pytest.raises(ValueError, match=r"lacks X_train\.txt"):
        xc.datasets.load_har(folder)
