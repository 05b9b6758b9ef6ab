"""Compile pickled kernel variants for a GPU that is not there, and print the CUDA release that assembled each.

Run by test_gpu_engine.py, with the file of variants, the compute capability and the driver's version.
"""

import importlib
import pickle
import sys
from pathlib import Path

from xpcluster.engine.gpu.kernels.compiler import compile_for

for module, name, variant in pickle.loads(Path(sys.argv[1]).read_bytes()):
    compiled = compile_for(getattr(importlib.import_module(module), name), variant, *map(int, sys.argv[2:]))
    is_cuda_13 = b"release 13" in compiled.asm["cubin"] or "\n.version 8." not in compiled.asm["ptx"]
    print(name, 13 if is_cuda_13 else 12, flush=True)
