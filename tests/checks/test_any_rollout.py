"""However a rollout is cut, retyped or spoilt, no check breaks or warns through NumPy."""

import warnings
from functools import cache

import numpy as np
import pytest

import batchviz
from tests.checks import planting


@cache
def tables():
    return [*planting.look_alikes(0).values(), *(bug[0] for bug in planting.bugs(0).values())]


def spoilt(column, rng):
    kind = rng.integers(9)
    if kind == 0:
        return np.zeros_like(column)
    if kind == 1:
        return np.ones_like(column)
    if kind == 2:
        return np.where(rng.random(column.shape) < 0.02, rng.choice([np.nan, np.inf]), column)
    if kind == 3:
        return column.astype(rng.choice(["int8", "uint8", "float16", "bool", "str"]))
    if kind == 4:
        return column * 1e30
    if kind == 5:
        return [None if rng.random() < rng.choice([0.01, 0.9]) else row for row in column]
    if kind == 6:
        return column[..., None].repeat(rng.integers(4), axis=-1)
    return column[:-1] if kind == 7 else {"a": column, "b": column[::-1]}


def drawn(seed):
    rng = np.random.default_rng(seed)
    table, rows = tables()[rng.integers(len(tables()))], rng.choice([1, 2, 5, 9, 17, 40, 999, 999])
    kept = {k: v[:rows] for k, v in table.items() if np.ndim(v) and rng.random() < 0.85}
    with np.errstate(all="ignore"):
        return {k: spoilt(v, rng) if rng.random() < 0.15 else v for k, v in kept.items()}


def failures(seed):
    source = drawn(seed)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            results = batchviz.check(source).results
        except batchviz.UnreadableError:
            return []
    return [failure for result in results for failure in result.failures.items()]


@pytest.mark.parametrize("first", range(0, 400, 100))
def test_no_check_breaks(first):
    assert {seed: found for seed in range(first, first + 100) if (found := failures(seed))} == {}
