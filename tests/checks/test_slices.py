"""The slicing checks: what they say, and what they leave unsaid."""

import json
import random
from pathlib import Path

import numpy as np
import pytest

import batchviz
from batchviz.checks import slices
from batchviz.slicing import RULES, audit
from tests.slicing.geometries import odd, parameters

DATA = Path(__file__).parents[1] / "data"
CODES = {check.code for check in slices.CHECKS}
MANIFEST = json.loads((DATA / "faults" / "manifest.json").read_text())
CASES = [case for case in MANIFEST if {"--rule", "--bounds"} & set(case.get("args") or ())]


def findings(source, **settings):
    return batchviz.check(DATA / source if isinstance(source, str) else source, **settings).findings


def told(source, **settings):
    return [(f.code, str(f.severity), f.message, f.hint) for f in findings(source, **settings)]


def flat(steps):
    return {"obs": np.arange(steps * 2.0).reshape(-1, 2), "rewards": np.ones(steps)}


def test_the_empty_minibatch_is_one_story():
    cause, empty, misaligned = findings(
        "classics/empty_minibatch.pkl", rule="rllib.loaded_batch", size=128
    )
    assert cause.code == "column-length"
    assert empty.cause is cause
    assert misaligned.cause is cause
    assert empty.where.tolist() == [35, 36, 37, 38]
    assert empty.message == (
        "Minibatches 35–38 are empty: they have no observations. Minibatch 35 asks for rows "
        "5,120:5,240, past the end of `obs`, `actions` and `prev_actions` (5,000 rows). "
        "Its `len()` still says 120."
    )
    assert misaligned.title == "Minibatches 0–34 pair observations with other steps' rewards"
    assert "minibatch 34 starts at step 4,960 in `obs`" in misaligned.detail
    assert empty.hint == misaligned.hint == "No `minibatch_size` fixes this."


def test_the_empty_minibatch_is_foreseen_before_padding_but_only_on_old_ray():
    source, settings = "classics/empty_minibatch_before_padding.pkl", {"size": 128}
    empty, misaligned = findings(source, rllib_version="1.8.0", **settings)
    assert (empty.where.tolist(), misaligned.count) == ([35, 36, 37, 38], 35)
    assert misaligned.cause is empty
    assert "pad to 5,700 rows but skip nested columns" in empty.detail
    assert empty.hint.startswith("Upgrade to Ray 1.9 or later")
    assert [f.severity for f in findings(source, rllib_version="1.9.0", **settings)] == ["note"]


def test_the_endless_loop():
    source, rule = "classics/endless_loop.pkl", "rllib.legacy_timeslices"
    assert told(source, rule=rule, size=1) == [
        (
            "endless-slicing",
            "error",
            "Slicing never ends. Sequence 0 has 2 steps and cannot fit a slice of 1, "
            "so RLlib loops forever and keeps allocating memory.",
            "Size 2 works.",
        )
    ]
    assert told(source, rule=rule, size=2) == []
    assert [message for _, _, message, _ in told(source, rule=rule, size=3)] == [
        "1 of 8 steps (12%) is never trained on. No slice holds row 7.",
        "2 steps are in more than one slice. Slice 1 takes rows 2:5, overlapping another.",
    ]


def test_later_shards_of_a_learner_batch_are_empty():
    empty, misaligned = findings("corpus/rllib261_new_lstm_learner_batch.pkl", num_shards=3)
    assert empty.title == "Shards 1 and 2 are empty"
    assert empty.detail.endswith("the columns have 15 rows, each a whole sequence.")
    assert misaligned.cause is empty


MESSAGES = {
    "slice_single_row.npz": (
        "Minibatch 4 has only one row. One advantage has no standard deviation, so normalising "
        "it gives NaN.",
        "`minibatch_size` 31 or 33 works.",
    ),
    "slice_never_ends.npz": (
        "Slicing never ends. Slices of 32 do not end exactly on the last of the 129 steps, so "
        "RLlib loops forever and keeps allocating memory.",
        "Size 3 or 43 works.",
    ),
    "slice_beyond_batch.npz": (
        "Slice 1 is empty. It asks for rows 149:169, past the end of every column (129 rows).",
        "Keep the bounds within 129 rows.",
    ),
    "slice_inside_sequence.npz": (
        "9 minibatches (first minibatch 0) are empty. Minibatch 0 starts and stops inside "
        "sequence 0, which has 8 steps, and RLlib moves both ends back to that sequence's start.",
        "`minibatch_size` 8 works.",
    ),
    "slice_tail_unused.npz": (
        "32 of 72 steps (44%) are never trained on. No minibatch holds rows 40:72.",
        "`minibatch_size` 36 or 72 works.",
    ),
    "slice_raises.npz": (
        "RLlib raises `AssertionError`. Sequence 0 has 8 steps, and every sequence must be "
        "shorter than the minibatch of 8.",
        "`minibatch_size` 24 works.",
    ),
}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["file"])
def test_known_faults_and_look_alikes(case):
    args = dict(zip(case["args"][::2], case["args"][1::2], strict=True))
    if "--bounds" in args:
        settings = {"bounds": [pair.split(":") for pair in args["--bounds"].split(",")]}
    else:
        settings = {"rule": args["--rule"], "size": int(args["--size"])}
    found = findings(f"faults/{case['file']}", **settings)
    if not (expected := case["expect"]):
        assert found == []
        return
    (finding,) = found
    assert (finding.code, finding.column) == (expected["code"], expected["column"])
    assert expected["where"] is None or finding.where[0] == expected["where"]
    assert (finding.message, finding.hint) == MESSAGES[case["file"]]


@pytest.mark.parametrize(
    ("steps", "settings", "expected"),
    [
        (100, {"rule": "rllib.loaded_batch", "size": 30}, [("dropped-rows", "note")]),
        (100, {"rule": "rllib.loaded_batch", "size": 89}, [("dropped-rows", "warning")]),
        (100, {"rule": "rllib.cyclic", "size": 30}, [("repeated-rows", "note")]),
        (100, {"rule": "rllib.cyclic", "size": 25, "params": {"num_epochs": 3}}, []),
        (100, {"bounds": [(0, 60), (50, 100)]}, [("repeated-rows", "warning")]),
        (100, {"bounds": [(0, 60), (60, 128)]}, []),
        (100, {"bounds": [(0, 100), (7, 7)]}, [("empty-slice", "error")]),
        (100, {"rule": "fixed", "size": 1}, []),
        (100, {"rule": "fixed", "size": 49}, []),
    ],
)
def test_severities(steps, settings, expected):
    assert [found[:2] for found in told(flat(steps), **settings)] == expected


def test_a_short_column_misaligns_the_last_minibatch():
    _, misaligned = findings("faults/column_short.npz", rule="fixed", size=32)
    assert misaligned.cause.code == "column-length"
    assert misaligned.message.startswith(
        "Minibatch 3 has columns of different lengths. It has 22 rows of `actions`, but 29 of `obs`"
    )


def test_rows_missed_by_a_misreading_rule_are_no_second_alarm():
    misaligned, dropped, *_ = findings("faults/ok_slices_fit.npz", rule="rllib.cyclic", size=24)
    assert misaligned.detail.startswith(
        "Minibatch 0 takes rows 0:3, but its `seq_lens` are those of rows 0:24."
    )
    assert (dropped.code, dropped.severity, dropped.cause) == ("dropped-rows", "note", misaligned)


def test_without_a_rule_the_checks_say_what_they_lack():
    assert batchviz.check(flat(4)).worst.skipped.keys() >= CODES


def as_batch(geometry):
    tail = (geometry.longest, 1) if geometry.layout == "BT" else ()
    batch = {name: np.ones((rows, *tail)) for name, rows in geometry.rows.items()}
    batch |= {name: (batch[name], batch[name]) for name in geometry.nested}
    if geometry.state_rows is not None:
        batch["state_in_0"] = np.ones((geometry.state_rows, 2))
    if geometry.sequences:
        batch["seq_lens"] = geometry.seq_lens
    return batch | {"zero_padded": geometry.zero_padded}


@pytest.mark.parametrize("rule", RULES)
def test_the_outcome_is_clean_exactly_when_no_check_raises_an_alarm(rule):
    for seed in range(12):
        rng = random.Random(f"{rule} {seed}")
        geometry = odd(rng)
        if rule == "rllib.burn_in":
            geometry = geometry.replace(nested=[])
        params = parameters(rng, rule, geometry)
        result = batchviz.check(as_batch(geometry), rule=rule, params=params).worst
        alarms = [f for f in result.findings if f.code in CODES and f.severity != "note"]
        assert not result.skipped.keys() & CODES, (seed, result.skipped)
        assert (audit(result.plan).outcome == "clean") == (not alarms), seed
        assert all(finding.hint for finding in alarms)
