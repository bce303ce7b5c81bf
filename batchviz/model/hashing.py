"""Hashes of rows, so that a column on disk is read once however often its rows are compared."""

import math
import zlib
from collections.abc import Iterable
from functools import lru_cache

import numpy as np

_MIXER = np.uint64(0x9E3779B97F4A7C15)


def hash_rows(values: np.ndarray) -> np.ndarray:
    """(rows,) 32 bits for each row. Floats that are equal as float32 hash alike."""
    if values.dtype.kind not in "biuf":
        texts = (ascii(row).encode() for row in values.tolist())
        return np.fromiter(map(zlib.crc32, texts), np.uint32, len(values))
    flat = values.reshape(len(values), math.prod(values.shape[1:]))
    if flat.dtype.itemsize == 1 and flat.shape[1] % 4 == 0:  # Images: four pixels a word.
        words = np.ascontiguousarray(flat).view(np.uint32)
    elif flat.dtype.kind != "f":
        words = np.ascontiguousarray(flat, np.int64).view(np.uint32)
    else:
        with np.errstate(all="ignore"):  # Adding zero makes -0.0 into 0.0.
            words = np.add(flat, 0, dtype=np.float32, order="C").view(np.uint32)
    sums = np.einsum("ij,j->i", words, _weights(words.shape[1]), dtype=np.uint64)
    return (sums >> np.uint64(32)).astype(np.uint32)


def hash_ids(ids: np.ndarray) -> np.ndarray:
    """(rows,) 64 bits for each id: the same for the same id in any batch, exact for integers."""
    if ids.dtype.kind in "biu":
        return ids.astype(np.int64, copy=False).view(np.uint64)
    if ids.dtype.kind == "f":
        return ids.astype(np.float64, copy=False).view(np.uint64)
    cells = ids.tolist()
    texts = map(str, cells) if ids.dtype == object else cells
    return np.fromiter(map(_hash_text, texts), np.uint64, len(cells))


def mix(hashes: Iterable[np.ndarray]) -> np.ndarray:
    """(rows,) one 64-bit hash from several columns of integers, whose order matters."""
    first, *others = hashes
    mixed = first.astype(np.uint64, copy=bool(others))
    for other in others:
        mixed *= _MIXER
        mixed ^= mixed >> np.uint64(29)
        mixed += other.astype(np.uint64, copy=False)
    return mixed


@lru_cache(maxsize=1 << 12)
def _hash_text(text: str | bytes) -> int:
    data = ascii(text).encode()
    return zlib.crc32(data) << 32 | zlib.crc32(data[::-1])


@lru_cache(maxsize=32)
def _weights(count: int) -> np.ndarray:
    """SplitMix64's outputs: fixed, and unrelated from one position to the next."""
    weights = np.arange(1, count + 1, dtype=np.uint64) * _MIXER
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
        weights = (weights ^ weights >> np.uint64(shift)) * np.uint64(factor)
    return weights
