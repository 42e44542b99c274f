"""Tensors placed in an NPU's memories, and the moves between them. Every rule here is a model."""

from tilexplore.notation.mapping import index
from tilexplore.npu.allocator import Allocator
from tilexplore.npu.dma import check_dma
from tilexplore.npu.sequencer import sequence
from tilexplore.npu.tensor import Tensor

__all__ = ["Allocator", "Tensor", "check_dma", "index", "sequence"]
