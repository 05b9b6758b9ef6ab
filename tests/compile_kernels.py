"""Compile pickled kernel variants for a GPU that is not there. Run by test_gpu_engine.py."""

import importlib
import pickle
import sys
from pathlib import Path

from triton.backends.compiler import GPUTarget

for module, name, variant in pickle.loads(Path(sys.argv[1]).read_bytes()):
    kernel = getattr(importlib.import_module(module), name)
    compiled = variant.compile(kernel, GPUTarget("cuda", int(sys.argv[2]), 32))
    print(name, len(compiled.asm["cubin"]), flush=True)
