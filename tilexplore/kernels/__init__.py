"""The shipped kernels. Each is written in the public language, with no private fast path."""

from tilexplore.kernels.decoding import attention_paged, attention_split_kv
from tilexplore.kernels.flash import attention
from tilexplore.kernels.moving import copy, transpose
from tilexplore.kernels.patches import shipped as convolution
from tilexplore.kernels.products import matmul, matmul_split_k, matmul_two_level
from tilexplore.kernels.rows import layer_norm, softmax
from tilexplore.kernels.schedules import attention_keys_outer, attention_naive
from tilexplore.kernels.warps import attention_warps

__all__ = [
    "attention",
    "attention_keys_outer",
    "attention_naive",
    "attention_paged",
    "attention_split_kv",
    "attention_warps",
    "convolution",
    "copy",
    "layer_norm",
    "matmul",
    "matmul_split_k",
    "matmul_two_level",
    "softmax",
    "transpose",
]
