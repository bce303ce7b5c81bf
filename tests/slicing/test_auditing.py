"""Faults of plans small enough to work out by hand."""

import pytest

from batchviz.slicing import Cause, Geometry, audit, nearest_working, plan, survey

FLAT = Geometry(rows={"obs": 129, "rewards": 129})
EIGHTS = Geometry.of_lengths([8] * 9)
HALF_PADDED = Geometry([4, 4, 1, 3, 4], {"obs": 16, "rewards": 20}, ["obs"], 5, zero_padded=True)
TIME_AXIS = Geometry([8, 8, 3, 8], {"obs": 4}, (), 4, "BT", zero_padded=True)


@pytest.mark.parametrize(
    ("geometry", "rule", "params", "outcome"),
    [
        (FLAT, "fixed", {"size": 50}, "clean"),
        (FLAT, "fixed", {"size": 1}, "clean"),
        (FLAT, "fixed", {"size": 32}, "lossy"),
        (FLAT, "bounds", {"bounds": [(0, 100), (100, 200)]}, "clean"),
        (FLAT, "bounds", {"bounds": [(0, 100), (90, 129)]}, "lossy"),
        (FLAT, "rllib.cyclic", {"size": 50, "num_epochs": 3}, "clean"),
        (FLAT, "rllib.loaded_batch", {"size": 60}, "clean"),
        (FLAT, "rllib.timeslices", {"size": 32}, "endless"),
        (FLAT.replace(rows={"obs": 129, "rewards": 127}), "fixed", {"size": 50}, "misaligned"),
        (EIGHTS, "rllib.loaded_batch", {"size": 24}, "clean"),
        (EIGHTS, "rllib.loaded_batch", {"size": 40}, "lossy"),
        (EIGHTS, "rllib.loaded_batch", {"size": 4}, "empty"),
        (EIGHTS, "rllib.sgd_minibatches", {"size": 8}, "raising"),
        (EIGHTS, "rllib.sgd_minibatches", {"size": 12}, "lossy"),
        (EIGHTS, "rllib.burn_in", {"overlap": 4, "pad_to": 12}, "clean"),
        (EIGHTS, "rllib.cyclic", {"size": 16}, "misaligned"),
        (TIME_AXIS, "rllib.cyclic", {"size": 16}, "clean"),
        (TIME_AXIS, "rllib.shard", {"num_shards": 2}, "empty"),
        (TIME_AXIS, "fixed", {"size": 3}, "clean"),
    ],
)
def test_outcomes(geometry, rule, params, outcome):
    assert audit(plan(geometry, rule, **params)).outcome == outcome


def test_misalignment_starts_at_the_first_short_sequence():
    faults = audit(plan(HALF_PADDED, "rllib.loaded_batch", size=4))
    assert faults.misaligned.tolist() == [False, False, True, False]
    assert faults.cause.tolist() == [Cause.NONE] * 3 + [Cause.PAST_END]


def test_causes_of_empty_slices():
    bounds = plan(FLAT, "bounds", bounds=[(5, 5), (129, 140), (0, 9)])
    assert audit(bounds).cause.tolist() == [Cause.EQUAL_BOUNDS, Cause.PAST_END, Cause.NONE]
    windows = plan(EIGHTS, "rllib.getitem", windows=[(1, 7), (9, 9)])
    assert audit(windows).cause.tolist() == [Cause.INSIDE_SEQUENCE, Cause.EQUAL_BOUNDS]
    replay = plan(EIGHTS, "rllib.burn_in", zero_init_states=False)
    assert audit(replay).cause[:2].tolist() == [Cause.NO_STATE, Cause.NONE]


def test_padding_is_not_counted_as_dropped():
    padded = Geometry([4, 4, 1], {"obs": 12}, (), 3, zero_padded=True)
    faults = audit(plan(padded, "rllib.loaded_batch", size=4))
    assert (faults.dropped, faults.dropped_ranges.tolist()) == (1, [[8, 12]])


def test_a_cut_sequence_is_repeated_and_the_tail_lost():
    faults = audit(plan(Geometry.of_lengths([2, 2, 2, 2]), "rllib.legacy_timeslices", size=3))
    assert (faults.repeated, faults.repeating.tolist()) == (2, [False, True, True])
    assert faults.dropped_ranges.tolist() == [[7, 8]]


def test_far_away_divisors_are_found():
    geometry = Geometry(rows={"obs": 1009 * 2003})
    assert nearest_working(plan(geometry, "rllib.timeslices", size=1500)) == [1009, 2003]


def test_no_size_helps_a_half_padded_batch():
    assert nearest_working(plan(HALF_PADDED, "rllib.loaded_batch", size=4)) == []


def test_the_survey_holds_the_current_size_and_those_that_work():
    made = plan(FLAT, "rllib.timeslices", size=32)
    strip = dict(survey(made))
    assert 10 <= len(strip) <= 16
    assert (strip[3], strip[32], strip[43]) == ("clean", "endless", "clean")
    assert survey(plan(FLAT, "bounds", bounds=[(0, 1)])) == []


def test_lengths_alone_show_the_empty_slices():
    faults = audit(plan(Geometry([4, 4], rows={}), "rllib.timeslices", size=2))
    assert faults.empty.tolist() == [True, False, True, False]
