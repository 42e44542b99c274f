"""`tx.load_tensor`: one weight, from a model's folder or from a file."""

import os
from typing import Any

from tilexplore import files as names
from tilexplore.errors import Error, brief
from tilexplore.weights import files
from tilexplore.weights.model import Model
from tilexplore.weights.paths import is_model


def model_at(given: object) -> Model:
    path = names.path_of(given).absolute()
    if not is_model(given):
        raise Error(f"{brief(given, 200)} is no folder, and no {', '.join(files.HEADERS)} file.")
    if not os.path.exists(path):  # noqa: PTH110  (False for a name that is too long)
        raise Error(f"There is no file {brief(str(path), 200)}.")
    return Model(path)


def load_tensor(path: str | os.PathLike[str], name: str | None = None) -> Any:
    """One weight of a model's folder or of a file, as a NumPy array or a `tx.Quantized`.

    A quantized layer is gathered from its parts, as [outputs, inputs]. No other bytes are read.
    """
    model = model_at(path)
    suffix = "" if model.path.is_dir() else model.path.suffix.lower()
    if suffix == ".npy" and name is not None:
        raise Error(f"{model.path.name} holds one array, with no name. Leave {brief(name)} out.")
    if suffix in files.HEADERS:  # a file gives a tensor that is named in full just as it is stored
        own = next(iter(model.homes)) if name is None and len(model.homes) == 1 else name
        if isinstance(own, str) and own in model.homes:
            return files.read(model.entry(own))
    return model.load(model.chosen(name))
