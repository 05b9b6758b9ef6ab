"""A file that ends in the middle of its last number."""

import numpy as np
import pytest

from xpcluster.tables.files import read_table

VALUES = np.random.default_rng(0).uniform(200, 300, 30)


def read(tmp_path, spelling, last, mark=","):
    lines = [f"{row}{mark}{spelling(value)}" for row, value in enumerate(VALUES)]
    (tmp_path / "log.csv").write_text("\n".join([f"n{mark}level", *lines, f"30{mark}{last}"]))
    return read_table(tmp_path / "log.csv")


@pytest.mark.parametrize(
    ("spelling", "mark"),
    [
        ("{:.2f}".format, ","),
        ("{:.0f}".format, " "),
        ("{:.3e}".format, "\t"),
        (lambda x: f"{x:.2f}".replace(".", ","), ";"),
    ],
    ids=["decimals", "whole", "exponent", "comma"],
)
def test_a_number_of_fixed_format_is_noticed_wherever_it_is_cut(tmp_path, spelling, mark):
    whole = spelling(256.78)
    for length in range(1, len(whole)):
        table = read(tmp_path, spelling, whole[:length], mark)
        assert len(table) == 30
        assert table.skipped[0].startswith("line 32: it ends the file in the middle of a number")
        assert len(read(tmp_path, spelling, f"{whole}\n", mark)) == 31
    assert len(read(tmp_path, spelling, whole, mark)) == 31


@pytest.mark.parametrize(
    ("spelling", "last", "n_rows"),
    [
        (str, "256.7", 30),
        (str, "256.123456789012", 31),
        (lambda x: f"{round(x * 2) / 2:g}", "25", 30),
        (lambda x: f"{round(x * 2) / 2:g}", "256", 31),
        ("{:.0f}".format, "0", 31),
        ("{:.0f}".format, "98", 31),
        ("{:.2f}".format, "25\n", 31),
        ("{:.2f}".format, "NaN", 31),
    ],
)
def test_only_a_number_that_is_unlike_its_column_counts_as_cut(tmp_path, spelling, last, n_rows):
    assert len(read(tmp_path, spelling, last)) == n_rows
