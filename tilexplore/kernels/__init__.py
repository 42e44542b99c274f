"""The shipped kernels. Each is written in the public language, with no private fast path."""

from tilexplore.kernels.attention.baselines import attention_keys_outer, attention_naive
from tilexplore.kernels.attention.decoding import attention_paged, attention_split_kv
from tilexplore.kernels.attention.flash import attention
from tilexplore.kernels.attention.warps import attention_warps
from tilexplore.kernels.convolution import shipped as convolution
from tilexplore.kernels.copy import copy
from tilexplore.kernels.layer_norm import layer_norm
from tilexplore.kernels.matmul import matmul, matmul_split_k, matmul_two_level
from tilexplore.kernels.softmax import softmax
from tilexplore.kernels.transpose import transpose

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
