"""A model's files as a list of weights, each gathered from whichever shards hold its parts."""

import dataclasses
import difflib
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tilexplore.errors import Error, brief, integers
from tilexplore.quant import from_checkpoints
from tilexplore.quant.checkpoints import CHECKPOINTS
from tilexplore.quant.fitting import Layer
from tilexplore.quant.formula import Format, Part
from tilexplore.quant.quantized import as_quantized
from tilexplore.weights import config, files
from tilexplore.weights.files import Entry

# A tensor's name, as its layer's and that of its part.
_PART = re.compile(
    r"(.+?)(?:\.weight\.(absmax|quant_map|nested_absmax|nested_quant_map|quant_state|blocks|scales)(?:\.bitsandbytes__\w+)?"
    r"|\.(weight|weight_(?:packed|scale|scale_2|scale_inv|shape|zero_point|global_scale|g_idx)"
    r"|qweight|qzeros|scales|blocks|g_idx|SCB)|_(blocks|scales))"
)
_PICKLED = (".bin", ".pt", ".pth", ".ckpt", ".pkl")


class Summary(NamedTuple):
    """What the headers say of a weight."""

    format: str
    shape: tuple[int, ...]
    nbytes: int
    is_quantized: bool

    @property
    def bits(self) -> float:
        return 8 * self.nbytes / max(math.prod(self.shape), 1)


def _listed(index: Path) -> dict[str, Path]:
    shards = config.as_object(
        config.read_json(index).get("weight_map"), f"The weight_map of {index.name}"
    )
    for name in set(map(str, shards.values())):
        if (
            Path(name).is_absolute()
            or ".." in Path(name).parts
            or not name.endswith(".safetensors")
        ):
            raise Error(
                f"{index.name} names {brief(name)}, which is no .safetensors file in its folder."
            )
    return {tensor: index.parent / name for tensor, name in shards.items()}


def _files_in(folder: Path) -> list[Path]:
    """Those of the first kind that it has. macOS leaves a hidden twin beside each."""
    found = sorted(each for each in folder.iterdir() if not each.name.startswith("."))
    for ending in (
        "model.safetensors.index.json",
        ".safetensors.index.json",
        "model.safetensors",
        *files.HEADERS,
    ):
        if own := [each for each in found if each.name.lower().endswith(ending)]:
            return [each for each in own if each.name == ending] or own
    why = " Its pickled files are not read, as they can run code." * any(
        e.suffix in _PICKLED for e in found
    )
    raise Error(
        f"The folder {brief(str(folder), 200)} has no {', '.join(files.HEADERS)} file.{why}"
    )


@dataclass(frozen=True, eq=False)
class Model:
    """A folder of weights, or one file of them."""

    path: Path

    @cached_property
    def homes(self) -> dict[str, Path]:
        """The file of each tensor. With an index, no shard is opened for that."""
        found: dict[str, Path] = {}
        with files.reading(self.path):
            sources = _files_in(self.path) if self.path.is_dir() else [self.path]
        for file in sources:
            own = (
                _listed(file)
                if file.suffix == ".json"
                else dict.fromkeys(files.entries(file), file)
            )
            if twice := next((name for name in own if name in found), None):
                raise Error(
                    f"Both {found[twice].name} and {own[twice].name} have {brief(twice)}. Give the "
                    "path of the file that you mean."
                )
            found |= own
        return found

    @cached_property
    def config(self) -> config.Config:
        is_own = any(each.suffix.lower() == ".safetensors" for each in self.homes.values())
        return (
            config.of_folder(self.path if self.path.is_dir() else self.path.parent)
            if is_own
            else {}
        )

    @cached_property
    def layers(self) -> dict[str, dict[str, str]]:
        """For each quantized layer, the names of its tensors, by their parts."""
        found: dict[str, dict[str, str]] = {}
        for name, file in self.homes.items():
            if file.suffix.lower() == ".safetensors" and (named := _PART.fullmatch(name)):
                found.setdefault(named[1], {})[named[named.lastindex or 0]] = name
        usual = ({"weight"}, {"scales"}, {"blocks"})
        return {layer: parts for layer, parts in found.items() if set(parts) not in usual}

    @cached_property
    def names(self) -> list[str]:
        """Of its quantized layers and of all other tensors, with numbers in their order."""
        inside = {name for parts in self.layers.values() for name in parts.values()}
        listed = [*self.layers, *(name for name in self.homes if name not in inside)]
        return sorted(listed, key=lambda name: re.sub(r"\d+", lambda n: n[0].zfill(12), name))

    def entry(self, name: str) -> Entry:
        if not (file := self.homes[name]).exists():
            raise Error(f"{brief(name)} is in {file.name}, which is missing. Download that shard.")
        if name not in (own := files.entries(file)):
            raise Error(f"The index puts {brief(name)} in {file.name}, which does not have it.")
        return own[name]

    def chosen(self, name: object) -> str:
        """A layer goes by its name, with or without `.weight`. A part goes by its own."""
        if name is None and len(self.names) == 1:
            return self.names[0]
        if isinstance(name, str):
            bare = name.strip().removesuffix(".weight")
            if bare in self.layers:
                return bare
            if known := [each for each in (name, f"{bare}.weight", bare) if each in self.homes]:
                return known[0]
        raise _not_among(name, self.names, self.path)

    def _fitted(self, layer: str) -> tuple[Format, dict[str, Any]]:
        """Its format, and for each part, its entry or its few numbers."""
        tensors: dict[str, Any] = {
            part: self.entry(name) for part, name in self.layers[layer].items()
        }
        name, said = config.choice_for(self.config, layer, tensors)
        given = {part: Part(part, each.kind, each.shape) for part, each in tensors.items()}
        if "weight_shape" in tensors:
            said["shape"] = integers(files.read(tensors["weight_shape"]), "weight_shape", least=1)
        if "quant_state" in tensors:
            state = config.parsed(files.read(tensors["quant_state"]).tobytes(), "quant_state")
            said |= {
                "state": state,
                "shape": integers(state.get("shape"), "quant_state's shape", least=1),
            }
            if isinstance(offset := state.get("nested_offset"), int | float):
                given["nested_offset"] = Part("nested_offset", "f32", ())
                tensors["nested_offset"] = np.array(offset, np.float32)
        try:
            own = CHECKPOINTS[name].fitted(Layer(name, given, **said))
        except Error as error:
            raise Error(f"In {brief(layer)}: {error}") from None
        entries = (tensors[part.name] for part in own.parts)
        sources = (e if isinstance(e, Entry) else tensors["quant_state"] for e in entries)
        return dataclasses.replace(
            own, name=_title(own, said), sources=tuple((e.name, e.file.name) for e in sources)
        ), tensors

    def summary(self, name: str) -> Summary:
        if name not in self.layers:
            entry = self.entry(name)
            return Summary(
                entry.kind.partition(",")[0][:24], entry.shape, entry.nbytes, entry.in_blocks
            )
        own, tensors = self._fitted(name)
        return Summary(
            str(own.name), own.shape, sum(tensors[part.name].nbytes for part in own.parts), True
        )

    def load(self, name: str) -> Any:
        if name not in self.layers:
            if self.config:  # a method that is not known may have changed any tensor
                config.method_of(self.config)
                is_coded = name.endswith(".weight") and self.entry(name).kind.startswith("f8")
                if is_coded and self.path.is_dir():
                    raise Error(
                        f"{brief(name)} holds FP8 codes, but has no weight_scale or "
                        "weight_scale_inv. Check that all of the model's files are there. For the "
                        "codes alone, give the path of their file."
                    )
            return files.read(self.entry(name))
        own, tensors = self._fitted(name)
        needed = {part.name: tensors[part.name] for part in own.parts}
        held = {
            n: files.read(each) if isinstance(each, Entry) else each for n, each in needed.items()
        }
        return as_quantized(from_checkpoints.stored(own, held))


def _title(own: Format, said: Mapping[str, Any]) -> str:
    """A format's name has the usual type of its values, which a config may change."""
    value = own.scheme.value
    kind = said.get("state", {}).get("quant_type") == "fp4" and "fp4"
    kind = kind or (
        "fp8" if value.startswith("f8") else f"int{value[1:]}" if own.scheme.is_integer else ""
    )
    return re.sub("(int4|fp8|nf4)$", kind or r"\1", str(own.name))


def _not_among(name: object, names: Collection[str], path: Path) -> Error:
    text = "" if name is None else str(name)[:200]
    near = [each for each in names if text in each][:5] or difflib.get_close_matches(
        text, list(names)[:5000], 5, 0.3
    )
    listed = ", ".join(brief(each) for each in near or list(names)[:5]) or "none"
    problem = "Name one" if name is None else f"None is called {brief(name)}"
    return Error(f"{path.name} has {len(names):,} tensors. {problem}; try {listed}.")
