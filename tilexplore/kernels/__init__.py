"""The shipped kernels. Each is written in the public language, with no private fast path."""

from tilexplore.kernels.moving import copy, transpose
from tilexplore.kernels.patches import shipped as convolution
from tilexplore.kernels.products import matmul, matmul_split_k, matmul_two_level
from tilexplore.kernels.rows import layer_norm, softmax

__all__ = [
    "convolution",
    "copy",
    "layer_norm",
    "matmul",
    "matmul_split_k",
    "matmul_two_level",
    "softmax",
    "transpose",
]
