"""Annotations for kernel arguments. To Triton all three are tensors; the names are for the reader."""

from typing import TypeAlias

import triton.language as tl

Pointer: TypeAlias = tl.tensor  # to an array in device memory
Int: TypeAlias = tl.tensor  # one number
Block: TypeAlias = tl.tensor  # values held by the program
