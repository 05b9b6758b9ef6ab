"""The sample logs in the data folder, one of each kind of export, through `xpcluster fit`."""

import json

import numpy as np
import pandas as pd
import pytest
from oracle import same_partition

from xpcluster.cli import main

USUAL = ["temp", "flow", "load"]
COLUMNS = {
    "all_code_column.csv": USUAL,
    "channel_numbers.csv": ["101", "102", "103"],
    "clock_restarts.csv": USUAL,
    "code_99_and_999.csv": USUAL,
    "code_minus200.csv": USUAL,
    "compressed.csv.gz": USUAL,
    "date_parts.txt": ["x6", "x7"],
    "ditto_marks.csv": USUAL,
    "flag_column.csv": USUAL,
    "four_header_lines.dat": USUAL,
    "hash_names_hash_units.txt": USUAL,
    "last_line_cut.csv": USUAL,
    "long_format.csv": USUAL,
    "nul_inside.csv": USUAL,
    "numeric_preamble.lvm": USUAL,
    "numeric_site_line.dat": ["x0", "x1", "x2"],
    "readings_named_like_keys.csv": ["gas", "cycle_time", "Ts"],
    "row_names.csv": USUAL,
    "sep_names_units.csv": ["temp", "flow"],
    "spreadsheet_error_first.csv": USUAL,
    "status_words_first.csv": USUAL,
    "thousands_point.csv": ["temp", "rpm"],
    "two_months.xlsx": USUAL,
    "two_sensors_out.csv": USUAL,
    "unit_and_cycle.txt": ["x2", "x3", "x4"],
    "worded_units.csv": USUAL,
}
REFUSALS = {
    "status_words_first.csv": ("line 2, column 2", ["--missing=Bad Input", "--missing=Comm Fail"]),
    "thousands_point.csv": ("('rpm')", ["--decimal=comma", "-k2"]),
}
SKIPPED = {"last_line_cut.csv": "line 122: it has 2 fields, not 4", "nul_inside.csv": "line 61: it holds NUL bytes"}
WITHOUT_READINGS = {"status_words_first.csv": 1, "two_months.xlsx": 25}
UNITS = {"four_header_lines.dat": "Deg C", "hash_names_hash_units.txt": "degC", "worded_units.csv": "deg C"}


@pytest.mark.parametrize("name", COLUMNS)
def test_sample_log(name, data_file, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("xpcluster.cli.jobs.render", lambda *_: b"")  # it takes thirty times as long as the rest
    arguments = ["fit", str(data_file(f"logs/{name}")), "--json", f"--out={tmp_path}"]
    cause, remedy = REFUSALS.get(name, (None, []))
    if cause:
        assert main(arguments) == 1
        assert cause in capsys.readouterr().err
    assert main([*arguments, *remedy]) == 0
    summary = json.loads(capsys.readouterr().out)
    assert (summary["rows"], summary["columns"], summary["n_clusters"]) == (120, COLUMNS[name], 2)
    assert name not in SKIPPED or summary["skipped"] == [SKIPPED[name]]
    assert name not in UNITS or summary["units"]["temp"] == UNITS[name]
    clusters = pd.read_csv(tmp_path / "labels.csv")["cluster"].to_numpy()
    is_placed = clusters >= 0
    assert (~is_placed).sum() == WITHOUT_READINGS.get(name, 0)
    assert same_partition(clusters[is_placed], (np.arange(120) // 15 % 2)[is_placed])
