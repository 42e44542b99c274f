"""The shipped kernels. Each is written in the public language, with no private fast path."""

from tilexplore.kernels import backward  # noqa: F401, which gives two kernels their gradients
from tilexplore.kernels.attention.baselines import attention_keys_outer, attention_naive
from tilexplore.kernels.attention.decoding import attention_paged, attention_split_kv
from tilexplore.kernels.attention.flash import attention
from tilexplore.kernels.attention.linear import attention_linear
from tilexplore.kernels.attention.simple import attention_simple
from tilexplore.kernels.attention.sparse import attention_block_sparse
from tilexplore.kernels.attention.warps import attention_warps
from tilexplore.kernels.convolution import shipped as convolution
from tilexplore.kernels.copy import copy
from tilexplore.kernels.cross_entropy import cross_entropy
from tilexplore.kernels.dropout import dropout
from tilexplore.kernels.embedding import embedding_gradient
from tilexplore.kernels.grouped_matmul import grouped_matmul
from tilexplore.kernels.kv_cache import kv_cache_append
from tilexplore.kernels.layer_norm import layer_norm
from tilexplore.kernels.matmul import matmul, matmul_split_k, matmul_two_level
from tilexplore.kernels.softmax import softmax
from tilexplore.kernels.transpose import transpose

__all__ = [
    "attention",
    "attention_block_sparse",
    "attention_keys_outer",
    "attention_linear",
    "attention_naive",
    "attention_paged",
    "attention_simple",
    "attention_split_kv",
    "attention_warps",
    "convolution",
    "copy",
    "cross_entropy",
    "dropout",
    "embedding_gradient",
    "grouped_matmul",
    "kv_cache_append",
    "layer_norm",
    "matmul",
    "matmul_split_k",
    "matmul_two_level",
    "softmax",
    "transpose",
]
