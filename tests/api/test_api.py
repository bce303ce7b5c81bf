import copy

import numpy as np
import pytest

import batchviz
from batchviz.diagnosis import Settings, diagnose
from batchviz.diagnosis.alignment import align
from batchviz.diagnosis.compare import compare
from batchviz.diagnosis.from_lengths import typed_batch
from tests import synthetic


@pytest.fixture
def table():
    return synthetic.flat(synthetic.rollout(0))


def test_live_objects_are_left_alone(table):
    table["rewards"][5] = np.nan
    before = copy.deepcopy(table)
    batchviz.check(table, rule="fixed", size=7, gamma=0.9, lambda_=0.9)
    np.testing.assert_equal(table, before)


def test_assert_healthy(table):
    batchviz.assert_healthy(table)
    table["rewards"][5] = np.inf
    with pytest.raises(AssertionError, match="`rewards` is infinite at step 5"):
        batchviz.assert_healthy(table)
    batchviz.assert_healthy(table, ignore=["non-finite"])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sise": 3}, "no setting `sise`"),
        ({"rule": "nope"}, "no rule `nope`"),
        ({"rule": "fixed"}, "needs `size`"),
        ({"size": -1}, "size must be a whole number"),
        ({"gamma": 2}, "from 0 to 1"),
        ({"ignore": "nope"}, "no check `nope`"),
        ({"roles": {"nope": "obs"}}, "not a role"),
    ],
)
def test_wrong_settings(table, settings, message):
    with pytest.raises(batchviz.BatchvizError, match=message):
        batchviz.check(table, **settings)


def test_other_settings_give_what_a_fresh_check_gives(table):
    changed = Settings(rule="fixed", size=7, gamma=0.5, lambda_=0.5)
    reused = batchviz.check(table).with_settings(changed)
    assert reused.to_dict() == batchviz.check(table, **changed.to_dict()).to_dict()
    assert {finding.code for finding in reused.findings} == {
        "advantage-mismatch",
        "single-row-slice",
    }


def test_a_run_is_compared_across_files(table):
    first = diagnose(table, Settings())
    assert [f.code for f in diagnose(table, Settings(), run=first.run_after()).findings] == [
        "repeated-steps"
    ]


def test_compare_puts_the_largest_change_first(table):
    after = {**table, "vf_preds": table["vf_preds"] + 3, "obs": table["obs"].astype(float)}
    after["rewards"] = np.where(np.arange(120) == 3, np.nan, table["rewards"]).astype(np.float32)
    del after["advantages"]
    changes = compare(batchviz.check(table).worst, batchviz.check(after).worst)
    assert [(change.kind, change.subject) for change in changes] == [
        ("finding gained", "non-finite"),
        ("column gone", "advantages"),
        ("dtype", "obs"),
        ("mean or spread", "vf_preds"),
    ]
    assert changes[-1].size == pytest.approx(3 / table["vf_preds"].std(), rel=1e-4)


@pytest.mark.parametrize("start", [0, 17, 40])
def test_align(start):
    rng = np.random.default_rng(start)
    usual = rng.normal(size=40)
    odd = np.insert(usual + rng.normal(0, 0.01, 40), start, rng.normal(size=6))
    found, reverse = align(odd, usual), align(usual, odd)
    assert (found.start, found.length, found.extra, found.confident) == (start, 6, True, True)
    assert (reverse.start, reverse.extra) == (start, False)


@pytest.mark.parametrize(
    "text", ["2,2,5", "[2 2 5]", "2x2, 5", "array([2., 2., 5.], dtype=float32)"]
)
def test_typed_lengths(text):
    assert typed_batch(text)["seq_lens"].tolist() == [2, 2, 5]


def test_a_ragged_or_short_column_is_not_filled_in():
    (batch,) = batchviz.load({"obs": [[1], [2, 3], [4]], "actions": [5], "rewards": [0, 0, 0]})
    assert [cell.tolist() for cell in batch["obs"]] == [[1], [2, 3], [4]]
    assert batch["actions"].tolist() == [5, None, None]


def test_only_captures_are_compared_across_a_folder(table, tmp_path):
    wider, recorder = {"obs": np.zeros((4, 9)), "rewards": np.ones(4)}, batchviz.Recorder(tmp_path)
    for name, columns in (("a", table), ("b", wider)):
        np.savez(tmp_path / name, **columns)
    assert batchviz.check(tmp_path).findings == []
    for columns in (table, wider):
        recorder.record(columns)
    recorder.flush()
    assert [finding.code for finding in batchviz.check(tmp_path).findings] == ["shape-drift"]


def test_recorded_settings(table, tmp_path):
    recorder = batchviz.Recorder(tmp_path, gae_lambda=0.5, gamma=0.6, rule="fixd", size=7)
    recorder.record(table, policies={"default_policy": {"gamma": 0.9}})
    recorder.flush()
    result = batchviz.check(tmp_path).worst
    assert result.settings.to_dict() == {"gamma": 0.6, "lambda_": 0.5}
    assert "rule `fixd` is not loaded" in result.assumptions[0]


def test_a_buffer_with_a_step_method_is_data(table):
    buffer = type("Buffer", (), {"step": lambda self: None})()
    vars(buffer).update(table)
    assert batchviz.check(buffer).timesteps == 120


def test_advantages_are_checked_with_the_discounts_in_the_file_or_said_not_to_be():
    table = {"obs": np.arange(3.0), "rewards": np.ones(3), "values": np.zeros(3)}
    table |= {"dones": np.arange(3) == 2, "advantages": np.array([1.75, 1.5, 1])}
    assert batchviz.check(table).verdict == "healthy; advantages and slicing not checked"
    assert (
        "advantage-mismatch" in batchviz.check(table | {"gamma": 0.5, "gae_lambda": 1}).worst.passed
    )
