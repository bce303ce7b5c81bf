"""Rules, parameters, versions and limits."""

import json

import numpy as np
import pytest

from batchviz.slicing import RULES, Geometry, SlicingError, plan

FLAT = Geometry(rows={"obs": 10})
RECURRENT = Geometry.of_lengths([2, 2, 2, 2])
NESTED = Geometry([4, 1, 3], {"obs/0": 8, "obs/1": 8, "rewards": 8}, ["obs/0", "obs/1"], 3)


def ranges(made):
    return list(zip(made.pieces.start.tolist(), made.pieces.stop.tolist(), strict=True))


def test_fixed_keeps_a_short_last_minibatch():
    assert ranges(plan(FLAT, "fixed", size=4)) == [(0, 4), (4, 8), (8, 10)]


def test_bounds_are_kept_as_asked_for_even_past_the_end():
    made = plan(FLAT, "bounds", bounds=[(0, 4), (8, 12), (20, 24)])
    assert ranges(made) == [(0, 4), (8, 12), (20, 24)]
    assert made.rows("obs").tolist() == [4, 2, 0]
    assert made.size is None
    assert json.dumps(made.params) == '{"bounds": [[0, 4], [8, 12], [20, 24]]}'


def test_getitem_takes_a_size_for_back_to_back_windows():
    assert ranges(plan(RECURRENT, "rllib.getitem", size=3)) == [(0, 2), (2, 6), (6, 8)]


def test_a_wrapping_minibatch_has_two_pieces():
    made = plan(FLAT, "rllib.cyclic", size=4)
    assert made.pieces.slice.tolist() == [0, 1, 2, 2]
    assert made.describe(-1)["rows"] == {"obs": [[8, 10], [0, 2]]}


def test_a_learner_cuts_a_batch_with_seq_lens_by_sequence():
    geometry = Geometry([8] * 4, {"obs": 4}, (), 4, "BT", zero_padded=True)
    assert ranges(plan(geometry, "rllib.cyclic", size=16)) == [(0, 2), (2, 4)]


def test_burn_in_assumes_one_episode():
    made = plan(RECURRENT, "rllib.burn_in", overlap=1)
    assert [made.describe(i)["rows"]["obs"] for i in (0, 1)] == [[[None, 1], [0, 2]], [[1, 4]]]


@pytest.mark.parametrize(
    ("rule", "status", "error"),
    [("rllib.legacy_timeslices", "hang", None), ("whole_sequences", "error", "ValueError")],
)
def test_a_sequence_that_cannot_fit_is_named(rule, status, error):
    made = plan(Geometry.of_lengths([1, 2, 2]), rule, size=1)
    assert (made.status, made.error, made.culprit, len(made)) == (status, error, 1, 0)
    assert made.reason == "sequence 1 has 2 steps and cannot fit a slice of 1"


@pytest.mark.parametrize(
    ("version", "used", "obs_rows", "note"),
    [
        (None, "2.61.0", 12, None),
        ("1.7", "1.7.0", 8, None),
        ("1.8.0", "1.7.0", 8, "Ray 1.8.0 cuts as 1.7.0 does, on which this was recorded."),
        ("1.10", "2.61.0", 12, "Ray 1.10 cuts as 2.61.0 does, on which this was recorded."),
        ("1.13.0", "2.61.0", 12, "Ray 1.13.0 cuts as 2.61.0 does, on which this was recorded."),
        ("1.2.0", "1.7.0", 8, "How Ray 1.2.0 cuts is not known; this is what 1.7.0 does."),
        ("3.0.dev0", "2.61.0", 12, "How Ray 3.0.dev0 cuts is not known; this is what 2.61.0 does."),
    ],
)
def test_versions(version, used, obs_rows, note):
    made = plan(NESTED, "rllib.loaded_batch", version=version, size=8)
    assert (made.version, made.version_note) == (used, note)
    assert (made.rows("obs/0").tolist(), made.rows("rewards").tolist()) == ([obs_rows], [12])


@pytest.mark.parametrize(
    ("rule", "params", "message"),
    [
        ("cyclic", {"size": 2}, "There is no slicing rule 'cyclic'; choose from shuffled, fixed, "),
        ("fixed", {}, "`fixed` needs `size`."),
        ("fixed", {"size": 0}, "The size must be at least 1."),
        ("fixed", {"size": -1}, "`size` must be a whole number from 0 to"),
        ("fixed", {"size": "4"}, "`size` must be a whole number"),
        ("fixed", {"size": 2.5}, "`size` must be a whole number"),
        ("fixed", {"size": 10**30}, "`size` must be a whole number"),
        (
            "fixed",
            {"size": 2, "epochs": 2},
            "`fixed` has no parameter 'epochs'; it takes `size`, `single_row_ok`.",
        ),
        ("bounds", {}, "needs ranges of rows"),
        ("bounds", {"bounds": [(-1, 4)]}, "needs ranges of rows from 0 up"),
        ("bounds", {"bounds": [1, 2, 3]}, "must be pairs of whole numbers"),
        ("rllib.getitem", {}, "needs `size` or `windows`"),
        ("rllib.timeslices", {}, "needs `size` or `num_slices`"),
        ("rllib.cyclic", {"size": 2, "by_sequence": "no"}, "must be true or false"),
        ("rllib.cyclic", {"size": 2, "version": "new"}, "'new' is not a Ray version"),
        ("rllib.cyclic", {"size": 2, "num_epochs": 10**9}, "the limit is 10,000"),
        ("rllib.shard", {"num_shards": 10**9}, "the limit is 100,000"),
        ("rllib.timeslices", {"num_slices": 10**9}, "the limit is 20,000,000"),
    ],
)
def test_wrong_calls(rule, params, message):
    with pytest.raises(SlicingError) as raised:
        plan(FLAT, rule, **params)
    assert message in str(raised.value)


@pytest.mark.parametrize(
    "inputs", [{}, {"rows": {}, "layout": "TB"}, {"rows": {}, "seq_lens": "x"}]
)
def test_wrong_geometries(inputs):
    with pytest.raises(SlicingError):
        Geometry(**inputs)


def test_a_geometry_survives_json():
    geometry = Geometry(np.array([2.0, 1.0]), {"obs": np.int32(4)}, {"obs"}, np.int64(2))
    geometry = geometry.replace(zero_padded=np.True_, max_seq_len=np.int32(2))
    assert Geometry(**json.loads(json.dumps(geometry.to_dict()))).to_dict() == geometry.to_dict()


def test_equally_long_columns_share_their_rows():
    made = plan(Geometry(rows={f"c{i}": 10 for i in range(300)}), "fixed", size=3)
    assert made.rows("c0") is made.rows("c299")


def test_rules_are_registered_under_their_names():
    assert all(rule.name == name for name, rule in RULES.items())
    assert RULES["rllib.loaded_batch"].versions == ("1.7.0", "1.9.2", "2.61.0")


def test_ray_1_8_cuts_by_the_max_seq_len_from_before_it_padded():
    geometry = Geometry([1, 7, 7, 1], {"obs": 16}, state_rows=4, max_seq_len=6)
    made = plan(geometry, "rllib.loaded_batch", version="1.8", size=2)
    assert made.describe(0)["rows"] == {"obs": [[0, 1], [None, 5]]}  # As Ray 1.8.0 gave it.
