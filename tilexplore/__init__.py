"""Explore tensor layouts and tiling in Jupyter, with a JAX core."""

from tilexplore import algebra
from tilexplore.errors import Error
from tilexplore.maps.base import Map
from tilexplore.maps.function import FunctionMap
from tilexplore.maps.layout import Layout
from tilexplore.maps.swizzle import Swizzle, Swizzled
from tilexplore.notation.read import layout
from tilexplore.notation.verbs import chain, equivalent, explain
from tilexplore.ui.api import draw, explore
from tilexplore.views.view import View

__all__ = [
    "Error",
    "FunctionMap",
    "Layout",
    "Map",
    "Swizzle",
    "Swizzled",
    "View",
    "algebra",
    "chain",
    "draw",
    "equivalent",
    "explain",
    "explore",
    "layout",
]
