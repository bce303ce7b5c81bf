"""What holds for every batch, tried on seeded random ones."""

import random
from collections import Counter

import pytest

from batchviz.slicing import RULES, Geometry, SlicingError, audit, nearest_working, plan, survey
from tests.slicing.geometries import healthy, odd, parameters


def seeded(cases):
    return (random.Random(seed) for seed in range(cases))


def rows_of(part):
    return [row for a, b in part["rows"]["obs"] or [] if a is not None for row in range(a, b)]


def test_whole_sequences_covers_each_step_once_and_is_never_empty():
    for rng in seeded(200):
        geometry = healthy(rng)
        size = max(geometry.longest, 1) + rng.randint(0, 90)
        made = plan(geometry, "whole_sequences", size=size)
        slices = made.to_dict()["slices"]
        assert [row for part in slices for row in rows_of(part)] == list(range(geometry.extent))
        assert all(0 < part["count"] <= size and rows_of(part) for part in slices)
        if geometry.sequences:
            assert [n for part in slices for n in part["seq_lens"]] == geometry.seq_lens.tolist()
        faults = audit(made)
        assert (faults.dropped, faults.repeated, faults.misaligned.any()) == (0, 0, False)


def test_whole_sequences_refuses_a_malformed_batch_rather_than_give_an_empty_slice():
    for rng in seeded(300):
        geometry = odd(rng)
        made = plan(geometry, "whole_sequences", size=rng.randint(1, 80))
        assert all(made.rows(column).all() for column in geometry.rows)


@pytest.mark.parametrize("rule", RULES)
def test_dropped_and_repeated_steps_equal_a_count_by_hand(rule):
    for rng in seeded(60):
        geometry = healthy(rng, rng.choice(["plain", "packed"]))
        made = plan(geometry, rule, **parameters(rng, rule, geometry))
        if made.status != "ok" or made.rule.noun == "sample":  # A sample leaves no step out.
            continue
        if made.cuts.geometry.layout == "BT":  # Its rows are sequences: see tests/tokens.
            continue
        uses = Counter(row for part in made.to_dict()["slices"] for row in rows_of(part))
        unused = [row for row in range(geometry.count) if row not in uses]
        faults, epochs = audit(made), made.params.get("num_epochs", 1)
        assert faults.dropped == len(unused)
        assert [row for a, b in faults.dropped_ranges for row in range(a, b)] == unused
        assert faults.repeated == sum(times > epochs for times in uses.values())


@pytest.mark.parametrize("rule", RULES)
def test_malformed_batches_are_planned_and_audited(rule):
    for rng in seeded(80):
        inputs = odd(rng).replace(nested=[]).to_dict()
        if inputs["seq_lens"] and rng.random() < 0.3:
            inputs["seq_lens"][0] = rng.choice([-3, 2.5, float("nan")])
        if rng.random() < 0.1:
            inputs |= rng.choice([{"rows": {}}, {"max_seq_len": 0}, {"seq_lens": [0]}])
        geometry = Geometry(**inputs)
        made = plan(geometry, rule, **parameters(rng, rule, geometry))
        faults = audit(made)
        for flags in (faults.empty, faults.misaligned, faults.single_row, faults.repeating):
            assert flags.shape == (len(made.to_dict()["slices"]),)
        assert 0 <= faults.dropped <= faults.steps
        assert (faults.outcome in ("raising", "endless")) == (made.status != "ok")


@pytest.mark.parametrize(
    "rule", ["fixed", "rllib.loaded_batch", "rllib.timeslices", "rllib.cyclic"]
)
def test_nearest_working_sizes_equal_a_search_of_all_sizes(rule):
    for rng in seeded(6):
        geometry = Geometry.of_lengths([rng.randint(1, 6) for _ in range(rng.randint(2, 12))])
        made = plan(geometry, rule, size=rng.randint(1, geometry.count))
        outcomes = survey(made, range(1, geometry.count + 33))
        clean = [size for size, outcome in outcomes if outcome == "clean"]
        below, above = [n for n in clean if n < made.size], [n for n in clean if n > made.size]
        assert nearest_working(made) == below[-1:] + above[:1]


def test_sizes_past_the_limits_are_left_out_of_a_survey():
    made = plan(Geometry(rows={"obs": 4}), "rllib.cyclic", size=2)
    with pytest.raises(SlicingError):
        made.resized(10**9)
    assert survey(made, [2, 10**9]) == [(2, "clean")]
