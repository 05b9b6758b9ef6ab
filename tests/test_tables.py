"""A file as people save it gives the clean file's numbers, or a message that names the cause and the place."""

import os
import threading

import numpy as np
import pytest

from xpcluster.tables import read_matrix

CLEAN = [[1.5, -2, 300], [4, 5.25, 6], [7, 8, 0.09]]
BODY = "1.5,-2,300\n4,5.25,6\n7,8,9e-2\n"


@pytest.fixture
def read(tmp_path):
    def write_and_read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_matrix(tmp_path / name, **options)

    return write_and_read


@pytest.mark.filterwarnings("ignore:lines 1 to")
@pytest.mark.parametrize(
    "content",
    [
        BODY,
        BODY.rstrip(),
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


def test_one_column_and_one_row(read):
    assert read("level\n1\n2.5\n").tolist() == [[1], [2.5]]
    assert read("1 2.5\n").tolist() == [[1, 2.5]]


@pytest.mark.parametrize("content", [",a\n0,1.5\n1,3\n5,4\n", '"a"\n"1" 1.5\n"2" 3\n"3" 4\n'])
def test_row_numbers_without_a_name_are_left_out(read, content):
    with pytest.warns(UserWarning, match="row numbers"):
        assert read(content).tolist() == [[1.5], [3], [4]]


@pytest.mark.parametrize(
    ("content", "note"),
    [("a,b\n1,2\n,\n3,4\n,\n", "1 rows have no values, the first on line 3"), ("a,b\nV,V\n1,2\n3,4\n", "lines 1 to 2")],
)
def test_no_line_that_might_be_a_reading_is_skipped_silently(read, content, note):
    with pytest.warns(UserWarning, match=note):
        assert read(content).tolist() == [[1, 2], [3, 4]]


def test_decimal_commas_with_three_places(read):
    assert read("a;b\n1,013;20,125\n1,020;21,375\n").tolist() == [[1.013, 20.125], [1.02, 21.375]]
    assert read("1,013;2\n" * 300 + "7;2\n0,500;2\n")[-3:, 0].tolist() == [1.013, 7, 0.5]


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="this system has no named pipes")
def test_a_pipe_loses_no_rows(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=[BODY * 1000], daemon=True).start()
    assert read_matrix(tmp_path / "pipe").tolist() == CLEAN * 1000


def test_a_header_of_numbers_takes_an_option(read):
    with pytest.raises(ValueError, match=r"line 1 reads 0, 1, .*--header"):
        read("0,1,2\n" + BODY)
    assert read("0,1,2\n" + BODY, header=True).tolist() == CLEAN
    assert read("0,1,2\n" + BODY, header=False).tolist() == [[0, 1, 2], *CLEAN]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,b,c\n\n1,2,3\n4,idle,6\n", r"line 4, column 2 \('b'\): 'idle' is not a number"),
        ("1,idle,3\n" + BODY, "line 1, column 2: 'idle' is not a number.*--header"),
        ("NA,NA,NA\n" + BODY, "line 1, column 1: 'NA' is missing"),
        (",,3\n" + BODY, "line 1, column 1: the cell is empty"),
        (BODY + "#N/A,1,2\n", "line 4, column 1: '#N/A' is missing"),
        (BODY + "#####,1,2\n", "line 4, column 1: '#####' is not a number"),
        (BODY + "1,,2\n", "line 4, column 2: the cell is empty"),
        ("1\t2\t3\n\t5\t6\n7\t8\t9\n", "line 2, column 1: the cell is empty"),
        (BODY * 100 + "1,nan,2\n", "line 301, column 2: 'nan' is missing"),
        (BODY + "1,2\n", "line 4 has 2 values, but line 1 has 3"),
        ("time,a\n2027-01-02 10:00,1\n", r"line 2, column 1 \('time'\): '2027-01-02 10:00' is not a number"),
        ("1,234;5\n950;6\n", "lines 1 and 2 leave it ambiguous"),
        ("a,b\n" + "ERR,ERR\n" * 3 + "1,2\n" * 9, "line 3, column 1.*'ERR' is not a number"),
        ('a,b\n"1,5","2,5"\n1,2\n3,4\n', "line 2, column 1.*'1,5' is ambiguous"),
        ("a\n1 234\n2 345\n", "line 2.*a space in it"),
        (BODY * 300_000 + "1,2,3,4\n", "line 900001 has 4 values"),
        ("a,b\n1,True\n2,False\n", "line 2, column 2.*'True' is not a number"),
        ("a;b\n1,5;1.200\n", "line 2, column 2.*'1.200' is ambiguous"),
        ("level\n1,5\n2,25\n", "line 2.*decimal comma"),
        ("", "no rows"),
        ("a,b\n", "no rows of numbers"),
        (BODY.encode("utf-16"), "UTF-16"),
    ],
    ids=lambda value: value[:20] if isinstance(value, str) else "bytes",
)
def test_faults_in_text(read, content, message):
    with pytest.raises(ValueError, match=f"data.csv: .*{message}"):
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
