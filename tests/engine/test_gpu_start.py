"""Starting the tuned GPU engine on different installs, and naming the cause where it cannot start."""

import subprocess
import sys
from pathlib import Path

import fake_gpu
import pytest

import xpcluster as xc
from xpcluster.engine import gpu_start


def run_beside_the_imitation(code):
    start = "import sys, fake_gpu, xpcluster as xc; fake_gpu.install(); gpus = fake_gpu.plugged_in()\n"
    command = [sys.executable, "-c", start + code]
    return subprocess.run(command, cwd=Path(__file__).parents[1], capture_output=True, text=True, check=True)


def test_without_triton_the_portable_engine_runs_with_one_warning(imitation):
    result = run_beside_the_imitation(
        "fake_gpu.HAS_TRITON, sys.modules['triton'] = False, None\n"
        "import warnings; warnings.simplefilter('always')\n"
        "with gpus: print(*(xc.KMeans(2, backend='cupy').fit([[0], [1], [9]]).engine_ for _ in range(2)))"
    )
    assert result.stdout.split() == ["portable", "portable"]
    assert result.stderr.count("Triton is not installed") == 1


def test_triton_gets_its_driver_without_pytorch_and_keeps_no_trace_of_it(imitation, triton):
    result = run_beside_the_imitation(
        "with gpus: print(xc.StandardScaler(backend='cupy').fit([[0], [1]]).engine_)\n"
        "import triton; print('torch' in sys.modules, triton.runtime.driver._active, triton.runtime.driver._default)"
    )
    assert result.stdout.split() == ["gpu", "False", "None", "None"]


def test_an_old_gpu_is_named_as_the_cause(imitation):
    with fake_gpu.plugged_in(compute_capability="75"), pytest.warns(RuntimeWarning, match="this GPU has 7.5"):
        assert xc.StandardScaler(backend="cupy:1").fit([[0], [1]]).engine_ == "portable"


@pytest.mark.parametrize(
    ("error", "version", "compiler", "expected"),
    [
        (RuntimeError("Failed to find C compiler."), "3.9.0", "no-such-cc", "needs a C compiler"),
        (FileNotFoundError(2, "No such file", "no-such-cc"), "3.9.0", "no-such-cc", "finds no no-such-cc"),
        (subprocess.CalledProcessError(1, [sys.executable]), "3.9.0", sys.executable, "Python's C headers"),
        (AssertionError("libcuda.so cannot found!"), "3.9.0", "no-such-cc", "TRITON_LIBCUDA_PATH"),
        (ModuleNotFoundError(name="torch"), "3.6.0", "no-such-cc", "3.6.0 needs PyTorch"),
        (TypeError("takes 9 arguments"), "4.0.0", "no-such-cc", "4.0.0 is untested, and fails (TypeError: takes 9"),
        (RuntimeError("invalid image"), "3.9.0", "no-such-cc", "Triton fails (RuntimeError: invalid image)."),
    ],
)
def test_the_cause_that_was_found_is_named(
    imitation, triton, monkeypatch, tmp_path, error, version, compiler, expected
):
    def fail(place):
        raise error

    monkeypatch.setattr("xpcluster.engine.gpu.GpuEngine.try_out", fail)
    monkeypatch.setattr("triton.__version__", version)
    monkeypatch.setattr("sysconfig.get_paths", lambda: {"include": tmp_path})
    monkeypatch.setenv("CC", compiler)
    assert expected in gpu_start.obstacle(0)


def test_a_passing_lack_of_memory_does_not_lose_the_engine(imitation, triton):
    with fake_gpu.plugged_in(total_bytes=0):
        with pytest.raises(MemoryError):
            gpu_start.obstacle(0)
        imitation.total_bytes = 1 << 30
        assert gpu_start.obstacle(0) == ""
