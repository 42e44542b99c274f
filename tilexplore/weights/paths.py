"""Which paths are those of models."""

import contextlib
import os

from tilexplore import files
from tilexplore.errors import Error

_ENDINGS = (".safetensors", ".gguf", ".npy", ".npz", ".safetensors.index.json")


def is_model(obj: object) -> bool:
    """Whether this names a folder, or a file of weights."""
    if isinstance(obj, os.PathLike) or (
        isinstance(obj, str) and 0 < len(obj) < 4096 and "\n" not in obj
    ):
        with contextlib.suppress(Error):
            path = files.path_of(obj)
            return path.name.lower().endswith(_ENDINGS) or os.path.isdir(path)  # noqa: PTH112
    return False
