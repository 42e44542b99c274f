"""Attention written plainly, in float64 NumPy: the reference of the attention kernels."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Floats = NDArray[np.float64]
# Rows are taken in runs of about this many scores, so that a long sequence needs little memory.
_SCORES = 2**24


def attention(
    query: ArrayLike,
    key: ArrayLike,
    value: ArrayLike,
    *,
    mask: ArrayLike | None = None,
    bias: ArrayLike | None = None,
    query_seq_lengths: ArrayLike | None = None,
    key_value_seq_lengths: ArrayLike | None = None,
    causal: bool | str = False,
    scale: float | None = None,
    local_window_size: int | tuple[int, int] | None = None,
    lse: bool = False,
) -> Floats | tuple[Floats, Floats]:
    q, k, v = (np.asarray(each).astype(np.float64).swapaxes(-2, -3) for each in (query, key, value))
    k, v = (each.repeat(q.shape[-3] // max(each.shape[-3], 1), axis=-3) for each in (k, v))
    rows, columns = q.shape[-2], k.shape[-2]
    queries, keys = (
        np.clip(most if given is None else np.asarray(given).astype(int), 0, most)[
            ..., None, None, None
        ]
        for given, most in ((query_seq_lengths, rows), (key_value_seq_lengths, columns))
    )
    left, right = np.broadcast_to(np.inf if local_window_size is None else local_window_size, 2)
    v, j = np.where(np.arange(columns)[:, None] < keys, v, 0), np.arange(columns)
    outs, sums = [], []
    for i in np.array_split(np.arange(rows), 1 + q[..., :1].size * columns // _SCORES):

        def part(matrix: ArrayLike, i: NDArray[np.int_] = i) -> Floats:
            matrix = np.atleast_2d(np.asarray(matrix))
            return (matrix if matrix.shape[-2] == 1 else matrix[..., i, :]).astype(np.float64)

        ahead = j - i[:, None] - (keys - queries if causal == "bottom_right" else 0)
        visible = (
            (-left <= ahead)
            & (ahead <= (0 if causal else right))
            & (i[:, None] < queries)
            & (j < keys)
        )
        scores = (
            q[..., i, :]
            @ k.swapaxes(-1, -2)
            * (max(q.shape[-1], 1) ** -0.5 if scale is None else float(scale))
        )
        scores = np.where(
            visible & (True if mask is None else part(mask) != 0),
            scores + (0 if bias is None else part(bias)),
            -np.inf,
        )
        top = scores.max(-1, keepdims=True, initial=-np.inf)
        weights = np.exp(scores - np.where(top == -np.inf, 0, top))
        total = np.maximum(weights.sum(-1, keepdims=True), 1)
        outs.append(weights @ v / total)
        sums.append(top + np.log(total))
    out, log_sums = (np.concatenate(each, -2).swapaxes(-2, -3) for each in (outs, sums))
    return (out, log_sums[..., 0]) if lse else out


def paged(
    query: ArrayLike,
    key_pages: np.ndarray,
    value_pages: np.ndarray,
    table: np.ndarray,
    *,
    key_value_seq_lengths: ArrayLike | None = None,
    causal: bool | str = False,
    scale: float | None = None,
) -> Floats | tuple[Floats, Floats]:
    def gathered(pages: np.ndarray) -> np.ndarray:
        found = np.asarray(pages).take(np.asarray(table), axis=0, mode="clip")
        return found.reshape(*table.shape[:-1], table.shape[-1] * pages.shape[1], *pages.shape[2:])

    keys, values = gathered(key_pages), gathered(value_pages)
    return attention(
        query, keys, values, key_value_seq_lengths=key_value_seq_lengths, causal=causal, scale=scale
    )
