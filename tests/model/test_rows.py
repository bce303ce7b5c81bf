import numpy as np
import pytest

from batchviz.model import Ragged, RowMap, arrays, stack
from batchviz.model.ragged import concatenate
from batchviz.model.words import code, located


def test_a_ring_of_two_envs():
    # Three times by two envs, stored time first; the oldest time is 2.
    ring = RowMap.of_runs([4, 0, 5, 1], [1, 2, 1, 2], stride=2)
    assert ring.rows(np.arange(7)).tolist() == [4, 0, 2, 5, 1, 3, -1]
    assert ring.steps(np.arange(7)).tolist() == [1, 4, 2, 5, 0, 3, -1]


@pytest.mark.parametrize("seed", range(10))
def test_a_mask_maps_both_ways(seed):
    mask = np.random.default_rng(seed).random((5, 7)) < 0.6
    rows, on = RowMap.of_mask(mask), np.flatnonzero(mask)
    assert rows.rows(np.arange(len(on))).tolist() == on.tolist()
    assert (
        rows.steps(np.arange(35)).tolist() == np.where(mask.ravel(), mask.cumsum() - 1, -1).tolist()
    )
    assert rows.gather(np.arange(35), len(on)).tolist() == on.tolist()


def test_a_short_column_gives_zeros():
    assert RowMap.identity(4).gather(np.array([7, 8]), 4).tolist() == [7, 8, 0, 0]


@pytest.mark.parametrize("row_axes", [1, 2])
def test_joined_arrays_read_like_one(monkeypatch, row_axes):
    monkeypatch.setattr(arrays, "BLOCK_BYTES", 40)
    whole = np.arange(9 * 4 * 2).reshape(9, 4, 2)
    joined = arrays.Joined([whole[:2], whole[2:2], whole[2:]], whole.dtype)
    flat = whole.reshape(-1, *whole.shape[row_axes:])
    rows = np.array([8, 0, 3, 3])

    assert np.array_equal(np.concatenate([v for _, v in arrays.blocks(joined, row_axes)]), flat)
    assert np.array_equal(arrays.read_rows(joined, 1, 11, row_axes), flat[1:11])
    assert np.array_equal(arrays.take_rows(joined, rows, row_axes), flat[rows])


def test_ragged_cells_keep_their_values_and_order():
    parts = [stack([np.ones(2), None]), Ragged.from_offsets(np.arange(5.0), np.array([0, 3, 5]))]
    column = concatenate(parts)
    cells = [column.cell(row) for row in range(4)]
    assert [None if c is None else c.tolist() for c in cells] == [[1, 1], None, [0, 1, 2], [3, 4]]
    assert column.cell_types[column.commonest].shape == (2,)


def test_words():
    assert code("a`\x1b[2J\n") == "`a'\\x1b[2J\\n`"
    assert located("step", np.array([4, 5, 6])) == "steps 4–6"
    assert located("minibatch", np.array([1, 5, 6, 9])) == "4 minibatches (first minibatch 1)"


def test_a_time_major_grid_is_gathered_env_by_env():
    grid = RowMap.of_runs(row=[0, 1, 2], length=[2, 2, 2], stride=3)
    assert grid.gather(np.arange(9), 6).tolist() == [0, 3, 1, 4, 2, 5]
    assert grid.gather(np.arange(1, 6), 6).tolist() == [1, 4, 2, 5, 3, 0]  # One row short.
    assert grid.gather(np.arange(12).reshape(6, 2), 6)[1].tolist() == [6, 7]
