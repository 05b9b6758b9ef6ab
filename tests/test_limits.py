"""Input past a limit of size is refused at once, with its cause, by a process that has little memory to spare."""

import io
import itertools
import multiprocessing
import struct
import warnings
import zipfile
import zlib
from contextlib import redirect_stderr
from pathlib import Path

import damage
import numpy as np
import psutil
import pyarrow as pa
import pytest
from oracle import blobs
from PIL import Image
from pyarrow import parquet

import xpcluster as xc
from xpcluster.cli import main
from xpcluster.tables.files import read_table
from xpcluster.workflows.over_time.estimator import StatesOverTime

pytestmark = pytest.mark.skipif(not psutil.LINUX, reason="only Linux enforces a cap on memory")

X = blobs(3000, 3, 2)
HUGE, ABSURD = 10**12, 10**400


def in_child(job, spare_bytes=None, cpu_seconds=300):
    """What `job` returns or raises in a forked process. The cap on its work only ends one that hangs."""
    receiver, sender = multiprocessing.Pipe(duplex=False)

    def run():
        if psutil.LINUX:
            psutil.Process().rlimit(psutil.RLIMIT_CPU, (cpu_seconds, cpu_seconds))
        if spare_bytes:
            psutil.Process().rlimit(psutil.RLIMIT_AS, (psutil.Process().memory_info().vms + spare_bytes,) * 2)
        try:
            sender.send(job())
        except Exception as error:
            sender.send(error)

    child = multiprocessing.get_context("fork").Process(target=run)
    with warnings.catch_warnings(action="ignore"):
        child.start()
    sender.close()
    try:
        assert receiver.poll(600), "the child is stuck"
        outcome = receiver.recv()
    except EOFError:
        pytest.fail("the child crashed, or never came to an end")
    finally:
        child.kill()
        child.join()
    if isinstance(outcome, Exception):
        raise outcome
    return outcome


def assert_refused(job, message):
    with pytest.raises((ValueError, MemoryError), match=message):
        in_child(job, spare_bytes=1 << 29, cpu_seconds=20)


def assert_command_refuses(command, message):
    def run():
        with redirect_stderr(io.StringIO()) as errors:
            assert main(command.split()) == 1
        (line,) = errors.getvalue().splitlines()
        raise ValueError(line)

    before = set(Path().iterdir())
    assert_refused(run, rf"^xpcluster: error: .*{command.split()[1]}.*{message}")
    assert set(Path().iterdir()) == before


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module", autouse=True)
def _loaded():
    """Before any cap, which is on the job and not on the libraries."""
    pytest.importorskip("xpcluster.cli.jobs")
    pytest.importorskip("xpcluster.report.figures")
    pytest.importorskip("xpcluster.cli.quantize")


@pytest.fixture(scope="module")
def bomb():
    """An .npz of 80 kB that holds 80 MB, which is 640 MB as floats."""
    return damage.zipped({"xpcluster.npy": damage.claiming((10**7, 8), "|u1", bytes(8 * 10**7))}, zipfile.ZIP_DEFLATED)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (damage.claiming((HUGE, 1000)), r"claims float64 values of shape \(1000000000000, 1000\), but has 64 bytes"),
        (damage.claiming((2**62, 2**62)), "claims float64 values"),
        (damage.claiming((10**9, 1000), "<U0"), "claims <U0 values"),
        (damage.claiming((2, 2), "<U500000000"), "claims <U500000000 values"),
        (b"\x93NUMPY\x02\x00\xff\xff\xff\xff" + b" " * 20_000, "array header"),
    ],
    ids=["shape", "overflowing shape", "values of no size", "wide values", "header"],
)
def test_arrays_that_claim_too_much(content, message):
    Path("a.npy").write_bytes(content)
    Path("a.npz").write_bytes(damage.zipped({"xpcluster.npy": content}))
    assert_command_refuses("fit a.npy --out out", message)
    assert_command_refuses("fit a.npz --out out", message)
    assert_refused(lambda: xc.load("a.npz"), r"a\.npz is not an xpcluster model, or is damaged")


def test_zip_bombs(bomb):
    Path("a.npz").write_bytes(bomb)
    assert_command_refuses("fit a.npz --out out", r"\(10000000, 8\), needs 720,000,000 bytes")
    assert_command_refuses("predict a.npz b.csv --out c.csv", "would unpack to 80,000,000, over 100 times")
    Path("a.npz").write_bytes(damage.zipped({"xpcluster.npy": damage.npy(X)}, zipfile.ZIP_BZIP2))
    assert_command_refuses("fit a.npz --out out", "compressed in a way that NumPy does not use")


@pytest.mark.parametrize(
    "value",
    [
        {"range": [HUGE]},
        {"tuple": {"range": [HUGE]}},
        {"objects": [{"range": [HUGE]}]},
        {"dict": [{"range": [HUGE]}]},
        {"frame": [{"array": "large"}, {"range": [HUGE]}, None, []]},
        {"objects": [{"array": "large"}] * 10_000},
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_model_file_that_describes_too_much(value):
    model, arrays = damage.opened_model("auto")
    model["state"]["missing"] = value
    Path("a.npz").write_bytes(damage.sealed(model, {**arrays, "large": np.zeros(100_000)}))
    assert_command_refuses("predict a.npz b.csv --out c.csv", "describes no model")


@pytest.mark.parametrize("cell", [b"XFD1048576", b"XFD1000"])
def test_a_workbook_that_claims_a_huge_range(cell):
    members, sheet = dict(damage.workbook()), "xl/worksheets/sheet1.xml"
    row = b'<row r="%s"><c r="%s"><v>1</v></c></row></sheetData>' % (cell[3:], cell)
    members[sheet] = members[sheet].replace(b"</sheetData>", row)
    Path("a.xlsx").write_bytes(damage.zipped(members))
    with pytest.raises((ValueError, MemoryError), match=r"a\.xlsx.*(Cell limit exceeded|1,000 × 16,384 cells)"):
        in_child(lambda: read_table(Path("a.xlsx")), spare_bytes=1 << 30, cpu_seconds=20)


def test_a_parquet_file_that_unpacks_to_too_much():
    with parquet.ParquetWriter("a.parquet", pa.schema([("a", pa.float64())])) as writer:
        for _ in range(100):
            writer.write_table(pa.table({"a": pa.nulls(10**6, pa.float64())}))
    assert_command_refuses("fit a.parquet --out out", "100,000,000 × 1 cells needs")


@pytest.mark.parametrize(
    ("side", "message"),
    [(2**31 - 1, "the limit is 89,478,485"), (10_000, "the limit is 89,478,485"), (9000, "9,000 × 9,000 pixels needs")],
)
@pytest.mark.parametrize("bits", [8, 16])
def test_an_enormous_image_file(side, bits, message):
    content = damage.written(lambda file: Image.new("RGB", (1, 1)).save(file, "PNG"))
    header = b"IHDR" + struct.pack(">IIB", side, side, bits) + content[25:29]
    Path("a.png").write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    assert_command_refuses("quantize a.png --colors 4 --out b.png", message)


@pytest.mark.parametrize(("suffix", "longest"), [("webp", 16_383), ("gif", 65_535)])
def test_an_image_too_long_for_its_format(suffix, longest, capsys):
    for side, status in ((longest, 0), (longest + 1, 1)):
        Image.new("RGB", (side, 1)).save("a.png")
        assert main(["quantize", "a.png", "--colors", "2", "--out", f"b.{suffix}"]) == status
    assert f"at most {longest:,} pixels a side" in capsys.readouterr().err


COLORFUL = np.random.default_rng(0).integers(256, size=(300, 300, 3), dtype=np.uint8)
LONG, WIDE = np.arange(200_000.0)[:, None], np.arange(160_000.0).reshape(8, -1) ** 2 % 11
CALLS = {
    "K": (lambda: xc.KMeans(HUGE).fit(X), "more than the number of rows"),
    "K beyond floats": (lambda: xc.KMeans(ABSURD).fit(X), "n_clusters"),
    "gradient K": (lambda: xc.GradientKMeans(HUGE).fit(X), "more than the number of rows"),
    "gradient K beyond floats": (lambda: xc.GradientKMeans(ABSURD).fit(X), "n_clusters"),
    "agglomerative K": (lambda: xc.AgglomerativeClustering(ABSURD).fit(X), "n_clusters"),
    "divisive K": (lambda: xc.DivisiveClustering(ABSURD).fit(X), "n_clusters"),
    "cut": (lambda: xc.cut([[0, 1, 1, 2]], ABSURD), "n_clusters"),
    "n_init": (lambda: xc.KMeans(2, n_init=HUGE).fit(X), "n_init.*the limit is 10,000"),
    "gradient n_init": (lambda: xc.GradientKMeans(2, n_init=HUGE).fit(X), "n_init.*the limit is 10,000"),
    "n_components": (lambda: xc.PCA(ABSURD).fit(X), "a count from 1 to 3"),
    "ks": (lambda: xc.select_k(X, range(1, HUGE)), "ks.*the limit is 1,000"),
    "falling ks": (lambda: xc.select_k(X, range(HUGE, 0, -1)), "ks.*the limit is 1,000"),
    "endless ks": (lambda: xc.select_k(X, itertools.count(1)), "ks.*the limit is 1,000"),
    "rows": (lambda: xc.KMeans(2).fit(np.broadcast_to(X[0], (HUGE, 3))), "the limit is 2,130,706,432"),
    "colours": (lambda: xc.quantize(COLORFUL, 70_000), "the limit is 65,536"),
    "pixels": (lambda: xc.quantize(np.broadcast_to(COLORFUL[0, 0], (10**5, 10**5, 3)), 4), "100,000 × 100,000 pixels"),
    "sensor rows": (lambda: xc.datasets.make_sensor_data(HUGE), "1,000,000,000,000 rows.*bytes"),
    "sensor columns": (lambda: xc.datasets.make_sensor_data(10, HUGE), "1,000,000,000,000 columns.*bytes"),
    "sensor states": (lambda: xc.datasets.make_sensor_data(10, 10, HUGE), "1,000,000,000,000 states.*bytes"),
    "sensor rows beyond floats": (lambda: xc.datasets.make_sensor_data(ABSURD), "n_samples"),
    "covariances": (lambda: xc.GaussianMixture(2).fit(WIDE), "20,000 columns needs 76,800,000,000 bytes.*'diag'"),
    "tied covariance": (lambda: xc.GaussianHMM(2).fit(WIDE), "20,000 columns needs 38,400,000,000 bytes.*'diag'"),
    "mixture samples": (lambda: xc.GaussianMixture().fit(X).sample(HUGE), "bytes.*Draw fewer"),
    "states": (lambda: xc.GaussianHMM(HUGE).fit(X), "n_components.*the limit is 1,000"),
    "rows times states": (lambda: xc.GaussianHMM(1000).fit(LONG), "8,000,000,000 bytes.*fewer states"),
    "lengths that wrap": (lambda: xc.episodes([0, 1], lengths=[2**63 - 1, 2**63 - 1, 4]), "lengths add up to 18,"),
    "distinct labels": (lambda: xc.transitions(LONG[:, 0]), "200,000 distinct labels needs"),
    "correlations": (lambda: xc.WindowFeatures(8, features=["correlations"]).fit(WIDE), "199,990,000 features"),
    "duration": (lambda: xc.WindowFeatures("9 days", rate=1e305).fit(X), "shorter than one window"),
    "windows": (lambda: xc.WindowFeatures(8).fit(X).window_starts(HUGE), "windows needs.*longer step"),
    "index": (lambda: xc.NearestNeighbors().fit(np.broadcast_to(X[0], (10**9, 3))), "120,000,000,000 bytes"),
    "dense rows": (lambda: xc.DBSCAN().fit(np.broadcast_to(X[0], (10**9, 3))), "200,000,000,000 bytes.*a sample"),
    "spectral n_init": (lambda: xc.SpectralClustering(n_init=HUGE).fit(X), "n_init.*the limit is 10,000"),
    "eigenvectors": (lambda: xc.SpectralClustering(5000).fit(LONG), "bytes.*Fewer clusters"),
    "default K": (lambda: xc.AutoCluster(2000).fit(X), "the limit is 1,000.*'kmeans'"),
    "default ks": (lambda: xc.AutoCluster(range(1, HUGE)).fit(X), "the limit is 1,000"),
    "ks over time": (lambda: xc.AutoCluster(range(1, HUGE), over_time=True).fit(X), "the limit is 200"),
    "features over time": (lambda: StatesOverTime().fit(WIDE), "20,000 features needs 32,000,000,000 bytes"),
    "frames times states": (lambda: StatesOverTime(200, window=None).fit(LONG), "bytes.*fewer rows or states"),
}


@pytest.mark.parametrize("name", CALLS)
def test_enormous_arguments(name):
    assert_refused(*CALLS[name])
