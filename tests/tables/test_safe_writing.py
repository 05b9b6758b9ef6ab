"""A write that is cut off leaves nothing behind, and never shows more than its target does."""

import os
import signal
import subprocess
import sys

import pytest

from xpcluster.tables.writing import replacing

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and permissions")

KILLED = """
import os, pathlib, sys
from xpcluster.tables.writing import replacing
with replacing(pathlib.Path("labels.csv")) as (outer,), replacing(outer) as (inner,):
    inner.write_text("new")
    os.kill(os.getpid(), int(sys.argv[1]))
"""


@pytest.mark.parametrize("name", ["SIGTERM", "SIGHUP"])
def test_killed_while_writing(tmp_path, name):
    (tmp_path / "labels.csv").write_text("old")
    number = int(getattr(signal, name))
    code = f"import signal; signal.signal({number}, signal.SIG_DFL)" + KILLED  # nohup ignores SIGHUP
    assert subprocess.run([sys.executable, "-c", code, str(number)], cwd=tmp_path).returncode == -number
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"labels.csv": "old"}


@pytest.mark.parametrize("mode", [0o600, 0o640, None])
def test_a_partial_file_is_never_more_readable_than_its_target(tmp_path, mode):
    target, handler = tmp_path / "labels.csv", signal.getsignal(signal.SIGTERM)
    target.touch(mode or 0o666)
    expected = target.stat().st_mode
    if mode is None:
        target.unlink()
    with replacing(target) as (partial,):
        partial.write_text("new")
        assert not partial.stat().st_mode & ~expected
    assert (target.stat().st_mode, signal.getsignal(signal.SIGTERM)) == (expected, handler)
