"""A file as people save it gives the clean file's table, or a message that names the cause and the place."""

import os
import threading

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from xpcluster.tables.files import read_table
from xpcluster.tables.frames import as_table
from xpcluster.tables.options import Reading
from xpcluster.tables.roles import guess_roles

CLEAN = [[1.5, -2, 300], [4, 5.25, 6], [7, 8, 0.09]]
BODY = "1.5,-2,300\n4,5.25,6\n7,8,9e-2\n"


def readings(table, missing=()):
    left_out = guess_roles(table, table.names, missing)
    values, places = table.matrix([name for name in table.names if name not in left_out], missing)
    return values[:, places]


def read_matrix(path, array=None, **options):
    return readings(read_table(path, Reading(array, **options)), options.get("missing", ()))


@pytest.fixture
def saved(tmp_path):
    def write(content, name="data.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


@pytest.fixture
def read(saved):
    return lambda content, name="data.csv", **options: read_matrix(saved(content, name), **options)


@pytest.mark.parametrize(
    "content",
    [
        BODY,
        BODY.rstrip(),
        "id,a,b,c\np,1.5,-2,300\nq,4,5.25,6\nr,7,8,.09\nTotal,12.5,11.25,306.09\n,,,\n",
        BODY.encode("utf-16"),
        "a,a,a\n" + BODY,
        '"1,5","-2","300"\n4,"5,25",6\n7,8,"0,09"\n',
        "1,5 -2 300\n4 5,25 6\n7 8 0,09\n",
        "Log\nid,a,b,c\n\n#1,1.5,-2,300\n,,,\n#2,4,5.25,6\n#3,7,8,.09\n",
        "when\ta\tb\tc\n2027-01-02 10:00\t1.5\t-2\t300\n2027-01-02 10:01\t4\t5.25\t6\n2027-01-02 10:02\t7\t8\t.09\n",
        'a,b,c,note\n1.5,-2,300,"on; two\nlines, too"\n4,5.25,6,\n7,8,.09,x|y\n',
        ",a,b,c\n0,1.5,-2,300\n1,4,5.25,6\n5,7,8,.09\n",
        '"a" "b" "c"\n"1" 1.5 -2 300\n"2" 4 5.25 6\n"3" 7 8 .09\n',
        "a,b,c\n" + BODY,
        "\ufeff" + BODY.replace("\n", "\r\n"),
        BODY.replace("\n", "\r"),
        ("°C,µm,c\n" + BODY).encode("cp1252"),
        '"a, left","b","c"\n"1.5","-2","300"\n4,5.25,6\n7,8,.09\n',
        "Pump test 7,,\nExported today\n\na,b,c\nV,V,V\n" + BODY,
        "# a b c\n" + BODY.replace("\n", "\n\n") + ",,\n",
        BODY.replace("\n", ",\n"),
        BODY.replace(",", ", ").replace("-2", "−2"),
        "sep=;\na;b;c\n" + BODY.replace(",", ";").replace(".", ","),
        BODY.replace(",", "\t"),
        BODY.replace(",", "|"),
        '"Temp\n(C)","Flow\n(l)",c\n' + BODY,
        "Rate,100\nChannels,3\na,b,c\n" + BODY,
        ",,,\n,a,b,c\n," + BODY.replace("\n", "\n,"),
        "  a  b  c\n  1.5   -2 300\n 4 5.25\t6 \n 7 8  9.0e-002\r\n",
    ],
)
def test_forms_of_one_table(read, content):
    assert read(content).tolist() == CLEAN


@pytest.mark.parametrize(
    "content",
    [
        "id,°C,flow,flow\nM7,1.5,-2,300\nM8,4,5.25,6\n",
        "id;°C;flow;flow\r\nM7;1,5;-2;300\r\nM8;4;5,25;6\r\n".encode("cp1252"),
        "Pump 7, run 2\n\nid,°C,flow,flow\n,[K],l/s,l/s\nM7,1.5,-2,300\nM8,4,5.25,6\n".encode("utf-8-sig"),
        "Report\t\t\t\nid\t°C\tflow\tflow\nM7\t1.5\t-2\t300\nM8\t4\t5.25\t6\n".encode("utf-16"),
        "# id °C flow flow\nM7 1.5 -2 300\nM8 4 5.25 6\n",
    ],
)
def test_names_and_ids_are_kept(saved, content):
    table = read_table(saved(content))
    assert (table.names, table.column("id").tolist()) == (["id", "°C", "flow", "flow.1"], ["M7", "M8"])
    assert readings(table).tolist() == CLEAN[:2]


def test_one_column_and_one_row(read):
    assert read("level\n1\n2.5\n").tolist() == [[1], [2.5]]
    assert read("1 2.5\n").tolist() == [[1, 2.5]]


@pytest.mark.parametrize(
    "word", ["", "NA", "n/a", "NaN", "null", "None", "#N/A", "?", "-", " ", "#DIV/0!", "nUll", "gone"]
)
def test_spellings_of_missing(read, word):
    values = read(f"a,b\n{word},2\n" + "3,4.5\n" * 5 + f"5,{word}\n", missing=["Gone"])
    np.testing.assert_array_equal(values[[0, 1, -1]], [[np.nan, 2], [3, 4.5], [5, np.nan]])


def test_an_empty_row_is_a_dropout_only_where_rows_have_no_id(read):
    assert np.isnan(read("a,b\n1,2\n,\n\n3,4\n,\n")).all(axis=1).tolist() == [False, True, False]
    assert np.isnan(read("id,a\np,2\n,\nq,\nr,4\ns,5\n")).ravel().tolist() == [False, True, False, False]


def test_a_sensor_that_starts_late(read):
    assert read("a;b\n" + "1,5;\n" * 300 + "2;7,25\n3;1,5\n")[-2:].tolist() == [[2, 7.25], [3, 1.5]]


def test_no_line_is_skipped_silently(saved):
    table = read_table(saved("Pump\na,b,c\nV,V,V\n" + BODY + "\n# end\n1,2\n"))
    assert table.units == dict.fromkeys("abc", "V")
    assert table.skipped == [
        "line 1: it stands above the data",
        "line 7: it is blank",
        "line 8: it is a comment",
        "line 9: it has 2 fields, not 3",
    ]
    assert read_table(saved(BODY * 300_000 + "1,2,3,4\n")).skipped == ["line 900001: it has 4 fields, not 3"]


def test_roles():
    rng, n = np.random.default_rng(0), 60
    left_out = {
        "stamp": (pd.date_range("2027-01-02", periods=n, freq="s"), "a time"),
        "when": ([f"02.01.2027 10:{minute:02}" for minute in range(n)], "a time"),
        "e": (1.8e12 + np.cumsum(rng.random(n) * 1000), "a time"),
        "time (s)": (np.cumsum(rng.random(n)), "a time"),
        "ticks": (np.arange(n) % 32 * 5, "a counter"),
        "odometer": (np.cumsum(rng.integers(1, 9, n)), "a counter"),
        "shuffled": (rng.permutation(n) + 100, "an id or label"),
        "machineId": (rng.integers(5, size=n), "an id or label"),
        "userid": (rng.integers(5, size=n), "an id or label"),
        "code": ([f"{number:04}" for number in rng.integers(500, size=n)], "an id or label"),
        "ok": (rng.random(n) < 0.5, "a flag (0/1 or true/false)"),
        "side": (rng.choice(["north", "south", "7"], n), "text"),
        "dead": (np.full(n, np.nan), "empty"),
    }
    kept = {
        "rise_time": rng.random(n),
        "x": rng.integers(9, size=n),
        "y": rng.integers(9, size=n),
        "sensor 1": rng.integers(4096, size=n),
        "drift": np.sort(rng.random(n)),
        "as text": rng.random(n).astype(str),
        "stuck": np.ones(n),
    }
    table = as_table(pd.DataFrame({name: values for name, (values, _) in left_out.items()} | kept))
    assert guess_roles(table, table.names, ()) == {name: role for name, (_, role) in left_out.items()}


@pytest.mark.parametrize("kind", ["pandas", "polars", "arrow", "parquet", "feather", "xlsx", "csv"])
def test_every_container(kind, tmp_path):
    frame = pd.DataFrame(CLEAN, columns=["a", "b", "c"]).assign(
        when=pd.date_range("2027-01-02", periods=3), tag=["007", "=1", "x"], b=[-2, None, 8]
    )
    path = tmp_path / f"data.{kind}"
    if kind in ("pandas", "polars", "arrow"):
        table = as_table({"pandas": pd.DataFrame, "polars": pl.from_pandas, "arrow": pa.table}[kind](frame))
    else:
        frame.loc[1, "tag"] = "y"
        {
            "parquet": frame.to_parquet,
            "feather": frame.to_feather,
            "xlsx": lambda path: frame.to_excel(path, startrow=2, startcol=1, index=False),
            "csv": lambda path: frame.to_csv(path, index=False),
        }[kind](path)
        table = read_table(path)
    assert (table.names, table.column("tag").tolist()) == (list(frame.columns), frame["tag"].tolist())
    np.testing.assert_array_equal(readings(table), frame[["a", "b", "c"]])


def test_workbooks_and_damage(tmp_path, read):
    with pd.ExcelWriter(tmp_path / "two.xlsx") as book:
        for name, columns in (("Monday", "abc"), ("Tuesday", "def")):
            pd.DataFrame(CLEAN, columns=list(columns)).to_excel(book, sheet_name=name, index=False)
    assert read_matrix(tmp_path / "two.xlsx", "Tuesday").tolist() == CLEAN
    with pytest.raises(ValueError, match=r"'Monday', 'Tuesday' differ .* --sheet"):
        read_matrix(tmp_path / "two.xlsx")
    for name in ("a.xlsx", "a.parquet", "a.feather"):
        with pytest.raises(ValueError, match=f"{name}: it cannot be read as"):
            read(b"PK junk", name)


def test_decimal_commas_with_three_places(read):
    assert read("a;b\n1,013;20,125\n1,020;21,375\n").tolist() == [[1.013, 20.125], [1.02, 21.375]]
    assert read("1,013;2\n" * 300 + "7;2\n0,500;2\n")[-3:, 0].tolist() == [1.013, 7, 0.5]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_a_pipe_loses_no_rows(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[BODY * 1000], daemon=True).start()
    assert read_matrix(tmp_path / "pipe").tolist() == CLEAN * 1000


def test_a_header_of_numbers_takes_an_option(read):
    with pytest.raises(ValueError, match=r"line 1 rises .*--header"):
        read("0,1,2\n" + BODY)
    assert read("0,1,2\n" + BODY, header=True).tolist() == CLEAN
    assert read("0,1,2\n" + BODY, header=False).tolist() == [[0, 1, 2], *CLEAN]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n\n1,2,3\n4,idle,6\n1,2,3\n", r"line 4, column 2 \('b'\): 'idle' is not a number"),
        ("a,b\n" + "1,OFF\n" * 300 + "1,2.5\n2,3\n1,4\n3,7\n", r"line 2, column 2 \('b'\): 'OFF' is not a number"),
        ("1,idle,3\n" + BODY, "line 1, column 2: 'idle' is not a number.*--header"),
        (BODY + "#####,1,2\n", "line 4, column 1: '#####' is not a number"),
        (BODY * 9 + "1,2\n" * 6, "line 28 has 2 fields, not 3. In all, 6 of 33 lines"),
        ("1,234;5\n950;6\n", "lines 1 and 2 leave it ambiguous"),
        ("a,b\n" + "ERR,ERR\n" * 3 + "1,2\n" * 9, "line 2, column 1.*'ERR' is not a number"),
        ('a,b\n1,2\n3,4\n"1,234",7\n', "line 4, column 1.*'1,234' is ambiguous"),
        ("a\n1 234\n2 345\n", "line 2.*a space in it"),
        ("a;b\n1,5;2\n1,5;1.200\n", "line 3, column 2.*'1.200' is ambiguous"),
        ("level\n1,5\n2,25\n", "line 2.*decimal comma"),
        ("id,400,410,420,430,440\np,1,5,2,7,1\nq,2,1,8,3,3\n", "line 1 rises in even steps"),
        ("", "no rows"),
        ("a,b\n", "no rows of numbers"),
        (bytes(range(256)), "not"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_faults_in_text(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_har_as_published(data_file, har):
    np.testing.assert_allclose(read_matrix(data_file("har_X_train_head20.txt")), har[:20], atol=1e-7)


def test_npy_and_npz(tmp_path):
    np.save(tmp_path / "a.npy", np.asfortranarray(CLEAN))
    np.savez(tmp_path / "one.npz", y=[1, 2, 3], X=CLEAN, notes=np.array([None]))
    np.savez_compressed(tmp_path / "two.npz", X=CLEAN, Z=np.eye(2, dtype=int))
    assert read_matrix(tmp_path / "a.npy").tolist() == read_matrix(tmp_path / "one.npz").tolist() == CLEAN
    assert read_matrix(tmp_path / "two.npz", array="Z").tolist() == [[1, 0], [0, 1]]
    with pytest.raises(ValueError, match=r"2 2-D arrays; name one with --array.*X \(3, 3\), Z \(2, 2\)"):
        read_matrix(tmp_path / "two.npz")
    with pytest.raises(ValueError, match="no array 'W'; it holds X, Z"):
        read_matrix(tmp_path / "two.npz", array="W")


@pytest.mark.parametrize(
    ("array", "message"),
    [
        (np.ones(3), r"shape \(3,\)"),
        (np.ones((0, 3)), "no rows"),
        (np.array([["1", "x"]]), "text 'x' at row 0, column 1"),
        (np.array([[None]]), "Python objects"),
    ],
)
def test_arrays_that_are_not_tables(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(ValueError, match=message):
        read_matrix(tmp_path / "a.npy")


@pytest.mark.parametrize("save", [np.save, np.savez, np.savez_compressed])
def test_damaged_arrays_give_only_clear_errors(read, tmp_path, save):
    name, rng = "a.npy" if save is np.save else "a.npz", np.random.default_rng(0)
    save(tmp_path / name, CLEAN)
    whole = (tmp_path / name).read_bytes()
    for length in range(0, len(whole) - 1, 7):
        with pytest.raises(ValueError, match=name):
            read(whole[:length], name)
    messages = []
    for place in range(len(whole)):
        try:
            read(whole[:place] + rng.bytes(1) + whole[place + 1 :], name)
        except ValueError as error:
            messages.append(str(error))
    assert all(name in message for message in messages)


def test_rows_of_totals_and_blank_lines_are_stated(saved):
    table = read_table(saved("id,a\np,1.5\nq,2\nr,7\ns,1\nTotal,11.5\nAverage,3\n\nMax,7\n"))
    assert (readings(table).ravel().tolist(), table.skipped) == (
        [1.5, 2, 7, 1],
        ["lines 6-7, 9: each holds totals or the like", "line 8: it is blank"],
    )
    assert "write NaN for a dropout" in read_table(saved("a\n1.5\n\n\n2\n")).notes[0]
