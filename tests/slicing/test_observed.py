"""Minibatches that a trainer was seen to cut: from the Recorder to the findings."""

import time

import numpy as np
import pytest

import batchviz
from batchviz.figures.maps.marks import landmarks
from batchviz.model.tracks import tracks_of
from batchviz.present.slice_table import slice_rows
from batchviz.probe import minibatches as noting
from batchviz.probe import training
from batchviz.probe.minibatches import Minibatches
from batchviz.slicing import Gathered, Geometry, Rule, SlicingError, audit

STEPS, ENVS = 6, 2


def rollout(steps=STEPS, envs=ENVS):
    random = np.random.default_rng(0)
    return {
        "obs": random.normal(size=(steps, envs, 3)),
        "actions": random.integers(2, size=(steps, envs)),
        "rewards": random.normal(size=(steps, envs)),
    }


@pytest.fixture
def recorded(tmp_path):
    """Return a function that records one update, and gives the result of its one capture."""

    def record(slices, batch=None, check=None, **settings):
        recorder = batchviz.Recorder(tmp_path, "run", time_axis=0, **settings)
        with recorder.training_on(rollout() if batch is None else batch) as update:
            for rows, details in (
                each if isinstance(each, tuple) else (each, {}) for each in slices
            ):
                update.add(rows, **details)
        return result_in(tmp_path, **check or {})

    return record


def result_in(folder, **settings):
    (path,) = folder.rglob("*.bvz")
    (result,) = batchviz.check(path, **settings).results
    return result


def codes(result):
    return [f.code for f in result.findings if f.unit == "slice" and f.severity.is_fault]


def epochs(count, size, rows=STEPS * ENVS, drop_last=False):
    random = np.random.default_rng(1)
    stop = rows - rows % size if drop_last else rows
    orders = [random.permutation(rows) for _ in range(count)]
    return [order[start : start + size] for order in orders for start in range(0, stop, size)]


def test_an_index_into_the_flattened_columns_becomes_the_row_of_its_step(recorded):
    result = recorded([[0, 1, 2], slice(3, 12)])
    assert result.plan.origin == "observed"
    # Index t * 2 + env is row env * 6 + t.
    assert result.plan.rows_of(0).tolist() == [0, 6, 1]
    assert result.plan.count.tolist() == [3, 9]


@pytest.mark.parametrize(("size", "drop_last"), [(4, False), (5, False), (7, True)])
def test_shuffled_epochs_are_sound_whether_or_not_they_are_numbered(recorded, size, drop_last):
    result = recorded(epochs(10, size, drop_last=drop_last))
    assert (codes(result), result.plan.epochs) == ([], 10)


def test_a_lone_row_gets_sizes_that_work_although_no_rule_was_named(recorded):
    (finding,) = recorded(epochs(2, 11)).findings
    assert (finding.code, finding.where.tolist()) == ("single-row-slice", [1, 3])
    assert finding.hint == "`minibatch_size` 10 or 12 works."


def test_a_column_with_its_own_indices_is_misaligned_from_there_on(recorded):
    slices = [range(6), (range(6, 12), {"columns": {"rewards": [6, 7, 9, 8, 10, 11]}})]
    (finding,) = recorded(slices).findings
    assert (finding.code, finding.column) == ("misaligned-slice", "rewards")
    assert finding.where.tolist() == [1]


def test_the_line_that_gathers_a_misaligned_column_is_named(tmp_path):
    noted = Minibatches()
    noted.add(range(12), columns={"rewards": range(11, -1, -1)})
    noted.sources["rewards"] = "train.py:88"
    batchviz.Recorder(tmp_path).record(rollout(), minibatches=noted)
    assert "gathered at `train.py:88`" in result_in(tmp_path).findings[0].detail


def test_slices_in_another_order_are_as_predicted(recorded):
    assert codes(recorded([[10, 11], range(5), range(5, 10)], rule="fixed", size=5)) == []


def test_rows_that_a_mask_hides_are_rows_of_their_minibatch(recorded):
    batch = {name: column[:, 0] for name, column in rollout(12, 1).items()}
    batch["loss_mask"] = np.arange(12) % 6 < 5
    result = recorded(epochs(1, 4), batch, rule="fixed", size=4)
    assert (codes(result), result.plan.cuts.sizes.tolist()) == ([], [4, 4, 4])


@pytest.mark.parametrize(
    ("indices", "words"),
    [
        (range(6), "t = 3 to 5 of any env"),
        (range(0, 12, 2), "any step of env 1"),
        (range(9), "rows 5:6 and 10:12, counted env by env with 6 rows each"),
    ],
)
def test_steps_that_are_left_out_are_named_by_env_and_time(recorded, indices, words):
    (finding,) = recorded([indices]).findings
    assert finding.detail == f"No minibatch holds {words}."


def test_drawing_with_replacement_is_the_cause_of_the_rows_that_it_misses(recorded):
    result = recorded([[0, 1, 2, 3, 4, 5], [0, 1, 2, 3, 6, 7]])
    assert codes(result) == ["repeated-rows", "dropped-rows"]
    assert (result.audit.repeated, result.audit.dropped) == (4, 4)


def test_other_sizes_than_the_recorded_rule_gives_are_a_finding(recorded):
    assert codes(recorded(epochs(2, 4), rule="shuffled", size=6)) == ["unexpected-slices"]


def test_other_rows_than_a_rule_without_chance_gives_are_a_finding(recorded):
    result = recorded(epochs(1, 6), rule="skrl.minibatches", size=2)
    assert [f.title for f in result.findings] == [
        "Minibatches 0 and 1 have other rows than predicted"
    ]


def test_the_recorded_size_is_observed_and_another_is_predicted(recorded, tmp_path):
    result = recorded(epochs(2, 6), rule="fixed", size=6)
    assert (codes(result), len(result.plan), len(result.plan.predicted)) == ([], 4, 2)
    assert result_in(tmp_path, size=6).plan.origin == "observed"
    other = result_in(tmp_path, size=4)
    assert (other.plan.origin, codes(other)) == ("predicted", [])


def test_an_update_that_raises_is_recorded_as_it_began_and_leaves_no_row_out(tmp_path):
    batch, recorder = rollout(), batchviz.Recorder(tmp_path)
    total = batch["rewards"].sum()
    with pytest.raises(KeyError), recorder.training_on(batch, step=7) as update:
        update.add([0, 1, 2])
        batch["rewards"][:] = 0
        raise KeyError
    result = result_in(tmp_path)
    assert (codes(result), len(result.plan), result.batch.context["step"]) == ([], 1, 7)
    assert result.batch.reward_sum == pytest.approx(total)


def test_an_update_that_hangs_is_written_with_what_there_is(tmp_path, monkeypatch):
    monkeypatch.setattr(training, "LONGEST_HOLD_SECONDS", 0)
    recorder = batchviz.Recorder(tmp_path)
    update = recorder.training_on(rollout())
    while not recorder.delivered:
        time.sleep(0.01)
    update.add([0, 1])
    update.finish()
    assert result_in(tmp_path).plan is None


def test_minibatches_past_the_limit_are_not_noted(recorded, monkeypatch):
    monkeypatch.setattr(noting, "MOST_ROWS", 9)
    result = recorded([range(4), range(4, 8), range(8, 12), [0]])
    assert (codes(result), len(result.plan)) == ([], 2)


@pytest.mark.parametrize("rows", ["text", [0.5], None, [2**40]])
def test_wrong_indices_cost_neither_the_batch_nor_the_training(recorded, capfd, rows):
    result = recorded([range(6), rows, range(6, 12)])
    assert (codes(result), len(result.plan)) == ([], 1)
    assert capfd.readouterr().err.count("cannot be noted") == 1


@pytest.mark.parametrize(
    "table",
    [
        {"rows": [0, 12], "sizes": [2]},
        {"rows": [0, -1], "sizes": [2]},
        {"rows": [0, 1], "sizes": [3]},
        {"rows": [0, 1], "sizes": [2], "rank": [0, 1]},
        {"rows": [0, 1], "sizes": [2], "numbering": "other"},
        {"rows": [0, 1], "sizes": [2], "columns": {"obs": 3}},
        {"rows": "ab"},
    ],
)
def test_a_record_that_does_not_fit_is_a_finding(table):
    capture = {"batchviz_capture": 1, "batch": rollout(), "settings": {"minibatches": table}}
    (result,) = batchviz.check(capture).results
    assert result.plan is None
    assert codes(result) == ["unexpected-slices"]


def test_record_takes_lists_or_masks_and_scalars(tmp_path):
    masks = [np.arange(12) % 2 == half for half in (0, 1)]
    scalars = {"loss": np.float32(0.5)}
    batchviz.Recorder(tmp_path, time_axis=0).record(rollout(), minibatches=masks, scalars=scalars)
    result = result_in(tmp_path)
    assert result.plan.rows_of(1).tolist() == list(range(6, 12))
    assert result.batch.context["scalars"] == {"loss": 0.5}


def test_sequences_are_indexed_whole_in_a_batch_with_a_time_axis():
    batch = {"obs": np.ones((3, 4, 2)), "rewards": np.ones((3, 4)), "seq_lens": np.array([4, 1, 3])}
    noted = Minibatches()
    noted.add([2, 0])
    noted.add([1])
    capture = {"batchviz_capture": 1, "batch": batch, "settings": {"minibatches": noted.table()}}
    made = batchviz.check(capture).worst.plan
    assert made.to_rows()["slices"][0] == {"rows": [2, 0], "seq_lens": [3, 4]}
    assert made.count.tolist() == [7, 1]


def test_a_report_keeps_the_observed_minibatches(recorded, command, tmp_path):
    result = recorded([range(6), (range(6, 12), {"columns": {"rewards": range(11, 5, -1)}})])
    (path,) = tmp_path.rglob("*.bvz")
    command("report", path, "-o", tmp_path / "report.html")
    again = batchviz.check(tmp_path / "report.html").worst
    assert again.plan.to_dict() == result.plan.to_dict()
    assert again.audit.misaligned.tolist() == [False, True]


def test_the_table_gives_each_micro_batch_its_own_number_and_its_place(recorded):
    slices = [(range(start, start + 3), {"minibatch": start // 6}) for start in range(0, 12, 3)]
    (row,) = slice_rows(recorded(slices), [3])
    assert (row["micro-batch"], row["minibatch"], row["turn on its rank"]) == ("3", "1", "1")


def test_the_table_shows_the_slices_of_uneven_ranks(recorded):
    slices = [(range(start, start + 4), {"rank": start // 8}) for start in range(0, 12, 4)]
    assert slice_rows(recorded(slices), [0])[0]["fault"] == "uneven ranks"


def test_a_lone_row_is_marked_on_the_map(recorded):
    result = recorded([range(11), [11]])
    (slots,) = landmarks(result, tracks_of(result.batch)).findings.values()
    assert slots.tolist() == [11]


def planned(slices, **levels):
    rule = Rule("mine", "Mine", lambda g: Gathered.of_sequences(g, slices, **levels), parameters=())
    return rule.apply(Geometry([5, 1, 2, 7], rows={"tokens": 15}), {}, None)


def test_micro_batches_are_numbered_within_their_minibatch_and_rank():
    made = planned([[3], [0], [1], [2]], rank=[0, 1, 0, 1], minibatch=[0, 0, 0, 0])
    assert made.count.tolist() == [7, 5, 1, 2]
    assert made.cuts.place(2) == {"minibatch": 0, "rank": 0, "micro-batch": 1}
    assert not audit(made).uneven_ranks.any()


def test_ranks_with_unequal_numbers_of_micro_batches_never_end():
    made = planned([[0], [1], [2], [3], []], rank=[0, 1, 0, 0, 1], minibatch=[0, 0, 1, 1, 1])
    assert audit(made).uneven_ranks.tolist() == [False, False, True, True, True]
    assert audit(planned([[0], [1], [2, 3]], rank=[0, 0, 1])).outcome == "endless"
    with pytest.raises(SlicingError, match="outside the batch's 4"):
        planned([[4]])
