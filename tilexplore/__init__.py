"""Explore tensor layouts and tiling in Jupyter, with a JAX core."""

from tilexplore import algebra, kernels, mesh, npu
from tilexplore.api.decorator import kernel
from tilexplore.api.tuning import tune
from tilexplore.course.catalogue import exercise
from tilexplore.course.exercises import Exercise
from tilexplore.course.judging import Wrong
from tilexplore.dumps.read import layouts
from tilexplore.errors import Error
from tilexplore.gpu.banks import bank_conflicts
from tilexplore.gpu.bounce import BounceTile
from tilexplore.gpu.fragments import fragment
from tilexplore.gpu.im2col import Im2colMap
from tilexplore.gpu.sectors import coalescing
from tilexplore.gpu.suggest import suggest_layouts
from tilexplore.gpu.tiled import TensorMap
from tilexplore.language.regions import Region
from tilexplore.language.softmax_state import SoftmaxState
from tilexplore.language.tiles import Tile
from tilexplore.language.verbs import apply, dot, parallel, size, when
from tilexplore.machines import Machine, Tier, machine
from tilexplore.maps.base import Map
from tilexplore.maps.function import FunctionMap
from tilexplore.maps.layout import Layout
from tilexplore.maps.linear import LinearLayout
from tilexplore.maps.swizzle import Swizzle, Swizzled
from tilexplore.notation.convert import convert
from tilexplore.notation.mapping import mapping
from tilexplore.notation.read import layout
from tilexplore.notation.verbs import chain, equivalent, explain
from tilexplore.quant.quantized import Quantized, fake_quantize, quantize
from tilexplore.quant.scheme import Scheme
from tilexplore.ui.api import draw, explore
from tilexplore.views.view import View
from tilexplore.weights.load import load_tensor

__all__ = [
    "BounceTile",
    "Error",
    "Exercise",
    "FunctionMap",
    "Im2colMap",
    "Layout",
    "LinearLayout",
    "Machine",
    "Map",
    "Quantized",
    "Region",
    "Scheme",
    "SoftmaxState",
    "Swizzle",
    "Swizzled",
    "TensorMap",
    "Tier",
    "Tile",
    "View",
    "Wrong",
    "algebra",
    "apply",
    "bank_conflicts",
    "chain",
    "coalescing",
    "convert",
    "dot",
    "draw",
    "equivalent",
    "exercise",
    "explain",
    "explore",
    "fake_quantize",
    "fragment",
    "kernel",
    "kernels",
    "layout",
    "layouts",
    "load_tensor",
    "machine",
    "mapping",
    "mesh",
    "npu",
    "parallel",
    "quantize",
    "size",
    "suggest_layouts",
    "tune",
    "when",
]
