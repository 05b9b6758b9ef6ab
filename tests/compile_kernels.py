"""Compile pickled kernel variants for a GPU that is not there, and print the CUDA release that assembled each.

Run by test_gpu_engine.py, with the file of variants, the compute capability and the driver's version.
"""

import importlib
import pickle
import re
import sys
from pathlib import Path

from xpcluster.engine.gpu.compiler import compile_for

for module, name, variant in pickle.loads(Path(sys.argv[1]).read_bytes()):
    compiled = compile_for(getattr(importlib.import_module(module), name), variant, *map(int, sys.argv[2:]))
    print(name, re.search(rb"release (\d+\.\d+)", compiled.asm["cubin"])[1].decode(), flush=True)
