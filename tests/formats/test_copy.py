from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from batchviz.formats import read, sources, write_copy
from batchviz.formats.hdf5 import tree_copy
from batchviz.model import Instance, LazyArray, UnreadableError, Withheld, stack
from tests.formats.trees import CORPUS, assert_same, cells

KEYS = st.text("ab/.é\0", max_size=3) | st.integers() | st.tuples(st.booleans(), st.none())
LEAVES = st.one_of(
    KEYS,
    st.floats(),
    st.binary(max_size=4),
    st.complex_numbers(),
    st.integers(-(2**90), 2**90),
    st.floats(width=32).map(np.float32),
    arrays(
        st.sampled_from(["?", "u8", "f2", "c8", "U2", "S2", "M8[s]"]),
        array_shapes(min_dims=0, min_side=0),
    ),
)
TREES = st.recursive(
    LEAVES,
    lambda inner: st.one_of(
        st.lists(inner),
        st.lists(inner).map(tuple),
        st.lists(inner).map(lambda items: cells(*items)),
        st.dictionaries(KEYS, inner),
        st.builds(
            Instance,
            st.just("A"),
            st.just("m"),
            st.dictionaries(KEYS, inner),
            args=st.tuples(inner),
        ),
    ),
    max_leaves=10,
)
EVERY_KIND = {
    "ragged": stack([np.ones(2), None, "text", np.ones(3)]),
    "withheld": Withheld((5, 2), np.dtype("f4")),
    (1, 2): Instance("A", "m", {"a/b": np.array(["x"])}, {"n": 2**70}, (1j, np.int8(1), cells({}))),
}


def copied(tree, folder):
    write_copy(tree, folder / "copy.h5")
    return read(folder / "copy.h5")


@settings(max_examples=80, derandomize=True, deadline=None, database=None)
@given(TREES)
def test_any_tree_comes_back_equal(tmp_path_factory, tree):
    assert_same(copied(tree, tmp_path_factory.mktemp("copy")), tree)


@pytest.mark.parametrize(
    "source", sources(CORPUS), ids=lambda source: source.name.rpartition("/")[2]
)
def test_the_corpus_comes_back_equal(tmp_path, source):
    tree = read(source)
    assert_same(copied(tree, tmp_path), tree)


def test_every_kind_of_node_comes_back_also_from_the_first_version(tmp_path):
    assert_same(copied(EVERY_KIND, tmp_path), EVERY_KIND)
    assert_same(read(Path(__file__).with_name("format_1.h5")), EVERY_KIND)


def test_like_cells_come_back_from_the_second_version():
    steps = [{"obs": np.full(2, step), "reward": step / 2} for step in range(20)]
    assert_same(read(Path(__file__).with_name("format_2.h5")), steps)


def test_large_arrays_are_named_datasets_and_come_back_lazy(tmp_path, no_room):
    values = np.arange(10_000.0)
    back = copied({"next": {"obs": values}}, tmp_path)
    assert isinstance(back["next"]["obs"], LazyArray)
    write_copy(back, tmp_path / "again.h5")
    with h5py.File(tmp_path / "again.h5") as file:
        assert_same(file["arrays/next.obs"][:], values)


def test_a_newer_copy_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(tree_copy, "VERSION", tree_copy.VERSION + 1)
        write_copy({}, tmp_path / "copy.h5")
    with pytest.raises(UnreadableError, match="HDF5 copy is from a newer batchviz"):
        read(tmp_path / "copy.h5")


def test_a_failed_write_leaves_the_old_copy(tmp_path):
    write_copy([1], tmp_path / "copy.h5")
    with pytest.raises(TypeError):
        write_copy([object()], tmp_path / "copy.h5")
    assert read(tmp_path) == [1]
