"""The line that tells someone who is watching that a first call is compiling."""

import gc
import subprocess
import sys

import numpy as np
import pytest

from xpcluster.runtime.loops import numba_function

_SCRIPT = """
import sys
from xpcluster.runtime.loops import compiled_loop
from xpcluster.runtime.progress import Progress

def compile_and_count(is_terminal, outer, inner, value):
    sys.stderr.isatty = lambda: is_terminal
    with Progress(outer), Progress(inner):
        double(value)
    print("|", end="", file=sys.stderr)

@compiled_loop
def double(value):
    return 2 * value

compile_and_count(False, True, True, 1)  # In a pipe.
compile_and_count(True, False, "auto", 1.0)  # With progress switched off.
compile_and_count(True, "auto", False, 1j)
compile_and_count(True, "auto", False, True)
"""


def test_notice_comes_once_and_only_to_someone_who_watches_a_cold_call(tmp_path):
    (tmp_path / "script.py").write_text(_SCRIPT)

    def notices():
        result = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, check=True)
        return [part.count("is compiling") for part in result.stderr.split("|")[:-1]]

    assert notices() == [0, 0, 1, 0]
    assert notices() == [0, 0, 0, 0]  # Now the cache is warm.


@pytest.mark.parametrize("is_collecting", [True, False])
def test_compiling_leaves_the_garbage_collector_as_it_was_even_if_it_fails(is_collecting):
    def cannot_compile(values):
        return values.no_such_attribute

    (gc.enable if is_collecting else gc.disable)()
    try:
        with pytest.raises(Exception, match="no_such_attribute"):
            numba_function(cannot_compile)(np.zeros(1))
        assert gc.isenabled() == is_collecting
    finally:
        gc.enable()
