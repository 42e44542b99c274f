"""Element types, by short names that count bits. NumPy's "i4" counts bytes, so it is not asked."""

import difflib
import re
from typing import Any

import numpy as np

from tilexplore.errors import Error, brief
from tilexplore.lazy import ml_dtypes

_LONG_NAMES = {
    "bool": "bool",
    **{f"i{bits}": f"int{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"u{bits}": f"uint{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **{f"f{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"c{bits}": f"complex{bits}" for bits in (64, 128)},
    "bf16": "bfloat16",
    "f4e2m1": "float4_e2m1fn",
    "f6e2m3": "float6_e2m3fn",
    "f6e3m2": "float6_e3m2fn",
    "f8e3m4": "float8_e3m4",
    "f8e4m3": "float8_e4m3fn",
    "f8e4m3fnuz": "float8_e4m3fnuz",
    "f8e4m3b11fnuz": "float8_e4m3b11fnuz",
    "f8e5m2": "float8_e5m2",
    "f8e5m2fnuz": "float8_e5m2fnuz",
    "f8e8m0": "float8_e8m0fnu",
}
_NAMES = {
    **{short: short for short in [*_LONG_NAMES, "tf32"]},
    **{long: short for short, long in _LONG_NAMES.items()},
    # XLA and MLIR spell float8_e4m3fn as f8e4m3fn, and XLA spells int8 as s8.
    **{re.sub(r"^float(\d)_", r"f\1", long): short for short, long in _LONG_NAMES.items()},
    **{f"s{bits}": f"i{bits}" for bits in (2, 4, 8, 16, 32, 64)},
    **dict.fromkeys(["pred", "bool_", "i1"], "bool"),
    "half": "f16",
    "fp16": "f16",
    "fp32": "f32",
    "fp64": "f64",
    "double": "f64",
}
_MODULE = re.compile(r"^(torch|np|numpy|jnp|jax\.numpy|ml_dtypes)\.")


def name_of(dtype: Any) -> str:
    """The short name of a dtype. `b16` is 16 bits of no stated type.

    >>> name_of(np.float16), name_of("torch.bfloat16"), name_of("i4")
    ('f16', 'bf16', 'i4')
    """
    if type(dtype).__module__ == "torch":
        dtype = str(dtype)
    if isinstance(dtype, str):
        text = _MODULE.sub("", dtype.strip().lower())
        if text in _NAMES:
            return _NAMES[text]
        if re.fullmatch(r"b[1-9][0-9]{0,5}", text):
            return text
        # With a byte-order mark it is NumPy's own spelling, as in "<f4".
        if not re.fullmatch(r"[<>|=][biufc](1|2|4|8|16)", text):
            near = difflib.get_close_matches(text[:40], list(_NAMES), n=3) or ["f32", "bf16", "i8"]
            raise Error(
                f"{brief(dtype)} is not a known dtype. Short names count bits: "
                f"try {', '.join(near)}, or b16 for any 16-bit type."
            )
    try:
        known = np.dtype(dtype)
    except (TypeError, ValueError):
        known = None
    if dtype is None or known is None or not known.itemsize:
        raise Error(f"{brief(dtype)} is not a dtype. Give a NumPy or JAX dtype, or 'f16', 'i4'...")
    return _NAMES.get(known.name, f"b{8 * known.itemsize}")


def optional_name(dtype: Any) -> str | None:
    return None if dtype is None else name_of(dtype)


def bits_of(dtype: Any) -> int:
    """How many bits one element takes when packed.

    >>> [bits_of(name) for name in ("f16", "i4", "f8e4m3", "bool")]
    [16, 4, 8, 8]
    """
    digits = re.search(r"\d+", name_of(dtype))
    return int(digits[0]) if digits else 8


def mlir_name(dtype: str | None) -> str:
    """MLIR has no unsigned or untyped elements, and a type must name one: f32 if it is unknown."""
    name = dtype or "f32"
    if name.startswith(("f4", "f6", "f8")):
        return "f" + _LONG_NAMES[name].removeprefix("float").replace("_", "").upper()
    return {"bool": "i1", "tf32": "f32"}.get(name, re.sub(r"^[ub](?=\d)", "i", name))


def numpy_dtype(dtype: Any) -> np.dtype[Any]:
    """The NumPy type that holds one such element."""
    name = name_of(dtype)
    long = "float32" if name == "tf32" else _LONG_NAMES.get(name)
    if long is None:
        raise Error(f"{name} gives a width but no type of value. Name one, such as f16 or u8.")
    found: np.dtype[Any] = np.dtype(getattr(np if hasattr(np, long) else ml_dtypes, long))
    return found
