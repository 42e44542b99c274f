"""JAX and ml_dtypes, imported at their first use.

Layouts need neither. They take most of a second to import, and a web page has neither at all.
"""

import functools
import importlib
import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import TYPE_CHECKING, Any, TypeVar

from tilexplore.errors import Error

__all__ = ["DTypeLike", "jax", "jnp", "ml_dtypes"]
_Class = TypeVar("_Class", bound=type)


class Missing(Error):
    """This needs a library that is not here."""

    __module__ = "tilexplore"


def imported(name: str) -> Any:
    """A module, or with `module:name`, something in one."""
    module, _, member = name.partition(":")
    try:
        found = importlib.import_module(module)
    except ModuleNotFoundError as error:
        if error.name not in ("jax", "ml_dtypes"):
            raise
        raise Missing(
            "This needs JAX, which does not run in a web page. Do it in Jupyter."
        ) from None
    return getattr(found, member) if member else found


class _OnUse:
    """A stand-in for a module, which imports it for the first attribute that is asked for."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        if attribute.startswith("__"):  # as doctest and inspect ask of all that they meet
            raise AttributeError(attribute)
        vars(self)[attribute] = value = getattr(imported(self._name), attribute)
        return value


if TYPE_CHECKING:
    import jax
    import jax.numpy as jnp
    import ml_dtypes
    from jax.typing import DTypeLike
else:
    jax, jnp, ml_dtypes = map(_OnUse, ("jax", "jax.numpy", "ml_dtypes"))
    DTypeLike = Any


def is_instance(value: object, name: str) -> bool:
    """Of a class named as `module:Class`. Nothing is, until its module has been imported."""
    module, _, member = name.partition(":")
    return isinstance(value, getattr(sys.modules.get(module), member, ()))


@functools.cache
def has_jax() -> bool:
    return importlib.util.find_spec("jax") is not None


def jit(**options: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """As `jax.jit`, from the first call on."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        compiled = functools.cache(lambda: jax.jit(function, **options))
        return functools.wraps(function)(lambda *arguments: compiled()(*arguments))

    return decorate


class _Registrar:
    """Holds classes until JAX is imported, by whoever that is, and then makes pytrees of them."""

    def __init__(self) -> None:
        self.waiting: list[type] = []

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        others = (each.find_spec(name, path, target) for each in sys.meta_path if each is not self)
        spec = next(filter(None, others), None) if name == "jax" else None
        if spec and (loader := spec.loader):
            execute = loader.exec_module

            def execute_and_register(module: ModuleType) -> None:
                execute(module)
                self.register()

            vars(loader).update(exec_module=execute_and_register)
        return spec

    def register(self) -> None:
        while self.waiting:
            jax.tree_util.register_pytree_node_class(self.waiting.pop())


_REGISTRAR = _Registrar()


def pytree(cls: _Class) -> _Class:
    """Registers a class that has `tree_flatten` and `tree_unflatten`."""
    _REGISTRAR.waiting.append(cls)
    if sys.modules.get("jax"):
        _REGISTRAR.register()
    elif _REGISTRAR not in sys.meta_path:
        sys.meta_path.insert(0, _REGISTRAR)
    return cls
