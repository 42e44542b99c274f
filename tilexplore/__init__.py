"""Explore tensor layouts and tiling in Jupyter, with a JAX core."""

import importlib.util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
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
# A module is imported when one of its names is first used, so that a layout does not wait for JAX.
_MODULES = {
    "api.decorator": "kernel",
    "api.tuning": "tune",
    "course.catalogue": "exercise",
    "course.exercises": "Exercise",
    "course.judging": "Wrong",
    "dumps.read": "layouts",
    "errors": "Error",
    "gpu.banks": "bank_conflicts",
    "gpu.bounce": "BounceTile",
    "gpu.fragments": "fragment",
    "gpu.im2col": "Im2colMap",
    "gpu.sectors": "coalescing",
    "gpu.suggest": "suggest_layouts",
    "gpu.tiled": "TensorMap",
    "language.regions": "Region",
    "language.softmax_state": "SoftmaxState",
    "language.tiles": "Tile",
    "language.verbs": "apply dot parallel size when",
    "machines": "Machine Tier machine",
    "maps.base": "Map",
    "maps.function": "FunctionMap",
    "maps.layout": "Layout",
    "maps.linear": "LinearLayout",
    "maps.swizzle": "Swizzle Swizzled",
    "notation.convert": "convert",
    "notation.mapping": "mapping",
    "notation.read": "layout",
    "notation.verbs": "chain equivalent explain",
    "quant.quantized": "Quantized fake_quantize quantize",
    "quant.scheme": "Scheme",
    "ui.api": "draw explore",
    "views.view": "View",
    "weights.load": "load_tensor",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        from tilexplore.lazy import imported

        home = next((module for module, own in _MODULES.items() if name in own.split()), None)
        if home:
            globals()[name] = value = imported(f"tilexplore.{home}:{name}")
            return value
        if (
            not name.isidentifier()
            or name[0] == "_"
            or not importlib.util.find_spec(f"tilexplore.{name}")
        ):
            raise AttributeError(f"module 'tilexplore' has no attribute {name!r}")
        return imported(f"tilexplore.{name}")

    def __dir__() -> list[str]:
        return __all__
