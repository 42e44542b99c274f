"""What a model's config says of its quantization: which format a layer has, and its sizes."""

import json
import re
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from tilexplore.errors import Error, brief, integer, integers

# Files that hold nothing else, and the method that each implies.
_OWN_FILES = {
    "quantize_config.json": "gptq",
    "quant_config.json": "awq",
    "hf_quant_config.json": "modelopt",
}
_COMPRESSED = (
    "pack-quantized",
    "nvfp4-pack-quantized",
    "float-quantized",
    "naive-quantized",
    "int-quantized",
)
Config = Mapping[str, Any]
# A format's name, and the fields of a Layer.
Choice = tuple[str, dict[str, Any]]


def as_object(given: Any, what: str) -> dict[str, Any]:
    if not isinstance(given, dict):
        raise Error(f"{what} should be a JSON object, but is {brief(given)}. Download it again.")
    return given


def parsed(data: bytes, what: str) -> dict[str, Any]:
    try:
        return as_object(json.loads(data), what)
    except (ValueError, RecursionError) as error:
        raise Error(f"{what} cannot be read as JSON: {error}") from None


def read_json(file: Path) -> dict[str, Any]:
    try:
        return parsed(file.read_bytes(), file.name)
    except OSError as error:
        raise Error(f"Cannot read {file}: {error.strerror}.") from None


def of_folder(folder: Path) -> Config:
    """Empty if the model is not quantized, or does not say."""
    whole = read_json(folder / "config.json") if (folder / "config.json").exists() else {}
    beside: dict[str, Any] = {}
    if name := next((each for each in _OWN_FILES if (folder / each).exists()), None):
        own = read_json(folder / name)
        beside = {"quant_method": _OWN_FILES[name]} | as_object(own.get("quantization", own), name)
    for holder in (whole, as_object(whole.get("text_config") or {}, "text_config")):
        for key in ("quantization_config", "compression_config"):
            if holder.get(key):
                own = as_object(holder[key], key)
                own = own | as_object(own.get("quantization") or {}, "quantization")
                # The library's own file may say more, such as which zero points GPTQ has.
                return (
                    beside | own if beside.get("quant_method") == own.get("quant_method") else own
                )
    return beside


def _first(config: Config, *keys: str) -> Any:
    return next((config[key] for key in keys if config.get(key) is not None), None)


def _one_of(config: Config, keys: tuple[str, ...], known: Collection[str]) -> str:
    """The first of those `known`, if the config does not say."""
    said = str(_first(config, *keys) or next(iter(known))).lower()
    if said not in known:
        raise Error(
            f"The config's {keys[0]} is {brief(_first(config, *keys))}, and only these are read: "
            f"{', '.join(known)}. For a tensor as it is stored, give its own file and full name."
        )
    return said


def _sizes(config: Config) -> dict[str, Any]:
    bits, group = (
        _first(config, "bits", "w_bit", "num_bits"),
        _first(config, "group_size", "q_group_size"),
    )
    found: dict[str, Any] = {} if bits is None else {"bits": integer(bits, "The config's bits")}
    if group is not None:
        found["group"] = integer(group, "The config's group_size", least=-1) or -1
    if block := _first(config, "weight_block_size", "block_structure"):
        found["block"] = integers(block, "The config's block size", least=1)
        if len(found["block"]) != 2:
            raise Error(f"The config's block size has rows and columns, and not {brief(block)}.")
    return found


def _matches(pattern: object, layer: str) -> bool:
    try:
        return bool(re.match(str(pattern), layer))
    except re.error:
        raise Error(f"The config has {brief(pattern)}, which is no regular expression.") from None


def _require(part: str, tensors: Collection[str], layer: str, because: str) -> None:
    if part not in tensors:
        raise Error(
            f"The config says that {brief(layer)} {because}, but it has no {part}. Check that "
            "all of the model's files are there."
        )


def _gptq(config: Config, layer: str, tensors: Collection[str]) -> Choice:
    kind = _one_of(config, ("checkpoint_format", "format"), ("gptq", "gptq_v2"))
    rules = as_object(config.get("dynamic") or {}, "dynamic").items()
    own: Any = next(
        (r for key, r in rules if key[:2] != "-:" and _matches(key.removeprefix("+:"), layer)), {}
    )
    said = {**config, **as_object(own, "A rule of dynamic")}
    if said.get("desc_act") and said.get("group_size") != -1:
        _require("g_idx", tensors, layer, "has its inputs reordered")
    return kind.replace("_", "-"), _sizes(said)


def _awq(config: Config, layer: str, tensors: Collection[str]) -> Choice:
    _one_of(config, ("version", "format"), ("gemm",))
    return "awq", _sizes(config)


def _group_for(config: Config, layer: str) -> Config:
    """A target is a layer's name, a pattern, or a class, which files do not record."""
    groups = [
        as_object(e, "A config group")
        for e in as_object(config.get("config_groups"), "config_groups").values()
    ]

    def rank(group: Config) -> int:
        targets = list(map(str, group.get("targets") or ["Linear"]))
        if any(_matches(t[3:], layer) if t.startswith("re:") else t == layer for t in targets):
            return 2
        return any(each.isidentifier() for each in targets)

    if not (chosen := max(groups, key=rank, default=None)) or not rank(chosen):
        raise Error(f"None of the config's config_groups has {brief(layer)} among its targets.")
    return chosen


def _compressed(config: Config, layer: str, tensors: Collection[str]) -> Choice:
    group = _group_for(config, layer)
    kind = _one_of(group if group.get("format") else config, ("format",), _COMPRESSED)
    weights = as_object(group.get("weights"), "A config group's weights")
    if weights.get("symmetric") is False:
        _require("weight_zero_point", tensors, layer, "is asymmetric")
    if weights.get("actorder") in ("group", "dynamic", True):
        _require("weight_g_idx", tensors, layer, "has its inputs reordered")
    name = {"pack-quantized": "int4", "nvfp4-pack-quantized": "nvfp4"}.get(kind, "fp8")
    return f"compressed-tensors-{name}", _sizes(weights)


def _modelopt(config: Config, layer: str, tensors: Collection[str]) -> Choice:
    if _one_of(config, ("quant_algo",), ("nvfp4", "fp8")) == "fp8":
        return "compressed-tensors-fp8", {}
    return "modelopt-nvfp4", _sizes(config)


def _fp8(config: Config, layer: str, tensors: Collection[str]) -> Choice:
    return "compressed-tensors-fp8" if "weight_scale" in tensors else "deepseek-fp8", _sizes(config)


def _bitsandbytes(config: Config, layer: str, tensors: Collection[str]) -> Choice:
    if "SCB" in tensors:
        raise Error("bitsandbytes is read with 4 bits, and this layer has load_in_8bit.")
    return "bitsandbytes-nf4", {}


_METHODS = {
    "gptq": _gptq,
    "awq": _awq,
    "compressed-tensors": _compressed,
    "modelopt": _modelopt,
    "fp8": _fp8,
    "mxfp4": lambda *_: ("gpt-oss-mxfp4", {}),
    "bitsandbytes": _bitsandbytes,
}


def method_of(config: Config) -> str:
    """Older configs of some libraries do not name theirs."""
    implied = {"load_in_4bit": "bitsandbytes", "quant_algo": "modelopt", "desc_act": "gptq"}
    usual = next((method for key, method in implied.items() if key in config), "not given")
    return _one_of({"quant_method": usual, **config}, ("quant_method",), _METHODS)


def choice_for(config: Config, layer: str, tensors: Collection[str]) -> Choice:
    """The tensors of bitsandbytes and of gpt-oss describe themselves, and need no config."""
    if config:
        return _METHODS[method_of(config)](config, layer, tensors)
    if "quant_state" in tensors or "blocks" in tensors:
        return "bitsandbytes-nf4" if "quant_state" in tensors else "gpt-oss-mxfp4", {}
    raise Error(
        f"{brief(layer)} is quantized, as it has {', '.join(tensors)}, but no config says how. Put "
        "the model's config.json, with its quantization_config, beside the weights."
    )
