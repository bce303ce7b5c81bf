"""A report gives the findings that its sender saw."""

import json
import re

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis.extra import numpy as arrays

import batchviz
from batchviz import formats
from batchviz.checks import CHECKS
from batchviz.formats import report
from batchviz.formats.blob import Blob
from batchviz.formats.limits import Budget
from batchviz.model import SettingsError
from batchviz.model.notes import Note, Pin
from batchviz.report import contents, html_report, levels, markdown_summary
from tests import synthetic
from tests.conftest import DATA
from tests.report.reading import (
    EMPTY_MINIBATCH,
    ENDLESS_LOOP,
    Page,
    classic,
    gist,
    timelines,
    written,
)

# These may have to look at rewards or `next_obs` before they can be sure.
MAY_NEED_VALUES = {"episode-boundary", "empty-sequence"}


def as_settings(arguments):
    pairs = zip(arguments[::2], arguments[1::2], strict=True)
    readers = {
        "--rule": str,
        "--bounds": lambda text: [pair.split(":") for pair in text.split(",")],
    }
    return {name[2:]: readers.get(name, json.loads)(text) for name, text in pairs}


def listed(folder):
    entries = json.loads((DATA / folder / "manifest.json").read_text())
    return [(f"{folder}/{e['file']}", as_settings(e.get("args", []))) for e in entries]


FILES = [
    *(case for case in listed("corpus") + listed("faults") if (DATA / case[0]).exists()),
    ("classics/empty_minibatch.pkl", EMPTY_MINIBATCH),
    ("classics/empty_minibatch_before_padding.pkl", EMPTY_MINIBATCH),
    ("classics/endless_loop.pkl", ENDLESS_LOOP),
]


@pytest.mark.parametrize(("name", "chosen"), FILES, ids=[name for name, _ in FILES])
def test_every_sample_gives_the_same_findings(tmp_path, name, chosen):
    original = batchviz.check(DATA / name, **chosen)

    again = batchviz.check(written(tmp_path, original))
    assert gist(again) == gist(original)
    for result in again.results:
        structural = {code for code in result.recorded if not CHECKS[code].reads_values}
        assert structural <= MAY_NEED_VALUES
        assert all(f.recorded for f in result.findings if CHECKS[f.code].reads_values)

    again = batchviz.check(written(tmp_path, original, with_data=True))
    assert again.to_dict()["batches"] == original.to_dict()["batches"]
    assert again.reward_sum == original.reward_sum


def broken_batch(seed):
    """A rollout in some arrangement, with a few of its columns cut, retyped or made ragged."""
    rng = np.random.default_rng(seed)
    batch = synthetic.rollout(seed, envs=int(rng.integers(1, 4)), steps=12)
    lead = batch["t"].shape
    if rng.random() < 0.4:
        batch["loss_mask"] = rng.random(lead) < rng.choice([0, 0.7, 1])
    if is_flat := rng.random() < 0.6:
        batch = synthetic.flat(batch)
    if rng.random() < 0.5:
        count = lead[0] * (2 if is_flat else 1)
        batch["seq_lens"] = rng.integers(-1, 8, count)
        batch["state_in_0"] = np.zeros((count + rng.integers(2), 2))
    changes = [
        lambda column: column[: rng.integers(len(column) + 1)],
        lambda column: np.concatenate([column, column[:1]]),
        lambda column: column.astype(str),
        lambda column: column + 0.5,
        lambda column: column[..., None],
        lambda column: [*column[:-1], None],
        lambda column: [np.ones(7), *column[1:]],
    ]
    for name in rng.choice(list(batch), rng.integers(4), replace=False):
        batch[name] = changes[rng.integers(len(changes))](batch[name])
    return [batch, batch] if rng.random() < 0.2 else batch


@pytest.mark.parametrize("seed", range(40))
def test_a_malformed_batch_gives_the_same_findings(tmp_path, seed):
    rule = ["fixed", "rllib.cyclic", "rllib.loaded_batch", "rllib.timeslices"][seed % 4]
    original = batchviz.check(broken_batch(seed), rule=rule, size=1 + seed % 7)
    for with_data in (False, True):
        again = batchviz.check(written(tmp_path, original, with_data=with_data))
        assert gist(again) == gist(original)


def test_the_reader_can_try_another_size(tmp_path):
    path = written(tmp_path, batchviz.check(DATA / "classics/endless_loop.pkl", **ENDLESS_LOOP))
    assert [f.code for f in batchviz.check(path).findings] == ["endless-slicing"]
    assert len(batchviz.check(path, size=2).worst.plan) == 4
    assert batchviz.check(path, size=2).findings == []


def test_a_recorded_finding_holds_only_under_the_senders_settings(tmp_path):
    original = batchviz.check(DATA / "faults/gae_across_episodes.npz", gamma=0.95, lambda_=1.0)
    path = written(tmp_path, original)
    (finding,) = batchviz.check(path, size=16).findings
    assert (finding.code, finding.to_dict()["recorded"]) == ("advantage-mismatch", True)
    assert "recorded, not recomputed" in Page(path.read_text()).text

    for other in ({"gamma": 0.5}, {"roles": {"reward": ""}}):
        result = batchviz.check(path, **other).worst
        assert not result.findings
        assert "advantage-mismatch" in result.skipped


def test_it_reopens_on_the_senders_roles_view_and_notes(tmp_path):
    batch = {"x": np.ones((9, 2)), "gain": np.ones(9), "rewards": np.ones(9)}
    original = batchviz.check(batch, roles={"reward": "gain", "obs": "x"}, ignore=["non-finite"])
    note = Note(1, "Ada", "BCJNG looks like a packed cell")
    view = {"page": "slices", "rows": "2-7", "entry": "0123abcd"}
    path = written(tmp_path, original, notes=[note], view=view)

    again = batchviz.check(path)
    result = again.worst
    assert {c.path: c.role for c in result.batch.columns.values()} == {
        "x": "observation",
        "gain": "reward",
        "rewards": None,
    }
    assert result.settings == original.worst.settings
    assert again.report.view == {"page": "slices", "rows": "2-7"}
    assert again.report.notes == (note,)
    assert timelines(path.read_text())[0]["levels"][0]["rows"] == [2, 7]
    with pytest.raises(SettingsError, match="keeps the sender's time axis"):
        batchviz.check(path, time_axis=0)


def test_a_report_survives_the_hdf5_copy_and_a_second_report(tmp_path):
    original = batchviz.check(DATA / "faults/reward_nan.npz")
    formats.write_copy(formats.read(written(tmp_path, original)), tmp_path / "copy.h5")
    copied = batchviz.check(tmp_path / "copy.h5")
    assert gist(batchviz.check(written(tmp_path, copied, with_data=True))) == gist(original)


def test_what_a_series_check_found_in_earlier_files_is_recorded(tmp_path):
    trees = [synthetic.flat(synthetic.rollout(seed, width=4 + seed)) for seed in (0, 1)]
    first = batchviz.check(trees[0])
    second = batchviz.diagnosis.diagnose(trees[1], batchviz.Settings(), run=first.run_after())
    findings = batchviz.check(written(tmp_path, second, with_data=True)).findings
    assert [(f.code, f.recorded) for f in findings] == [("shape-drift", True)] * 2


def test_past_the_limit_only_the_faulty_windows_are_embedded(tmp_path, monkeypatch):
    monkeypatch.setattr(levels, "MOST_DATA_BYTES", 2_000_000)
    obs = np.arange(200_000 * 4, dtype=np.float32).reshape(-1, 4)
    rewards = np.where(np.arange(200_000) == 70_000, np.nan, 0.5)
    original = batchviz.check({"obs": obs, "rewards": rewards})
    path = written(tmp_path, original, with_data=True)

    said = "past the limit of 2 MB, so it holds only some windows"
    assert said in " ".join(contents(original, True))
    assert said in Page(path.read_text()).text
    again = batchviz.check(path)
    assert gist(again) == gist(original)
    column = again.worst.batch.columns["obs"]
    assert [row for row in range(69_000, 71_000) if column.cell(row) is not None] == [
        *range(69_992, 70_009)
    ]
    assert column.cell(70_001).tolist() == [280_004, 280_005, 280_006, 280_007]


def test_past_the_limit_the_selected_and_noted_steps_are_embedded(tmp_path, monkeypatch):
    monkeypatch.setattr(levels, "MOST_DATA_BYTES", 20_000)
    original = batchviz.check({"obs": np.arange(20_000.0).reshape(-1, 4), "rewards": np.ones(5000)})
    pin = Pin("steps", start=100, stop=103, given='{"gamma": 0.9, "roles": {"reward": "rewards"}}')
    options = {"with_data": True, "notes": [Note(pin=pin)], "view": {"step": "4000"}}
    again = batchviz.check(written(tmp_path, original, **options))
    column = again.worst.batch.columns["obs"]
    held = [row for row in range(5000) if column.cell(row) is not None]
    assert held == [*range(92, 111), *range(3992, 4009)]
    assert again.report.notes[0].pin.given == '{"gamma":0.9}'


def test_ten_million_steps_take_under_ten_megabytes():
    rng = np.random.default_rng(0)
    lengths = rng.integers(1, 21, 960_000)
    real = np.arange(20) < lengths[:, None]
    episodes = rng.integers(1, 2**31, len(lengths), np.int32)[np.cumsum(lengths < 5)]
    batch = {
        "obs": np.zeros(lengths.sum(), np.uint8),
        "rewards": np.zeros(real.size, np.uint8),
        "eps_id": (episodes[:, None] * real).ravel(),
        "seq_lens": lengths,
        "zero_padded": True,
    }
    diagnosis = batchviz.check(batch, rule="rllib.loaded_batch", size=128)
    html = html_report(diagnosis)

    assert diagnosis.timesteps > 10_000_000
    assert len(html) < 10_000_000
    assert "ids replaced by small numbers" in html
    start, stop = timelines(html)[0]["levels"][0]["rows"]
    assert start < lengths.sum() < stop < start + 5000


def test_a_summary_leaves_out_a_script_too_long_to_paste():
    lengths = np.random.default_rng(0).integers(1, 21, 50_000)
    batch = {"obs": np.zeros(lengths.sum()), "seq_lens": lengths, "state_in_0": lengths * 0.0}
    summary = markdown_summary(batchviz.check(batch, **ENDLESS_LOOP))
    assert len(summary) < 5000
    assert "too long to paste" in summary


def test_ids_that_would_make_it_too_large_are_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(levels, "MOST_STRUCTURE_BYTES", 100)
    original = batchviz.check(DATA / "faults/sequence_two_episodes.npz")
    path = written(tmp_path, original)
    assert "Ids and step numbers would make it too large" in path.read_text()
    again = batchviz.check(path)
    assert not any(c.has_values for c in again.worst.batch.columns_with("episode_id"))
    assert gist(again)[0]["findings"] == gist(original)[0]["findings"] != []


def test_of_hundreds_of_batches_a_few_faulty_ones_are_drawn(tmp_path):
    series = [
        {"type": "SampleBatch", "obs": np.ones((50 - (i % 10 == 7), 2)), "rewards": np.ones(50)}
        | {"actions": np.ones(50)}
        for i in range(300)
    ]
    original = batchviz.check(series)
    path = written(tmp_path, original, view={"batch": "42"})
    html = path.read_text()

    assert len(html) < 2_500_000
    assert len(timelines(html)) == 7
    text = Page(html).text
    assert "faults in 30 of 300 batches" in text
    assert text.index("Batch 42: healthy") < text.index("Batch 7: 1 error")
    assert gist(batchviz.check(path)) == gist(original)


def test_the_page_tells_the_story():
    text = " ".join(Page(html_report(classic(), source_hash="ab" * 32)).text.split())
    for expected in (
        "empty_minibatch.pkl ✖ 1 error",
        "obs, actions and prev_actions are 700 rows short",
        "Minibatches 35–38 are empty",
        "What to do:",
        "5120:5240",
        "from ray.rllib.policy.sample_batch import SampleBatch",
        "rllib_version 1.7.0",
        f"batchviz {batchviz.__version__}",
        "ab" * 32,
        *contents(classic(), False)[:-1],  # The last sentence is advice to the sender.
    ):
        assert expected in text


def test_an_odd_final_observation_stands_beside_the_steps_before_it():
    html = html_report(batchviz.check(DATA / "corpus/rllib261_new_FAULT_episode_obs_198.pkl"))
    assert 'step 95</th><th class="selected">step 96 (final)' in html
    assert re.search(r'blamed error"><span class="bad">\(198,\) float32', html)
    assert "(177,) float32" in Page(html).text


@settings(derandomize=True, max_examples=60, deadline=None)
@given(
    arrays.arrays(
        arrays.integer_dtypes(endianness="=")
        | arrays.unsigned_integer_dtypes(endianness="=")
        | arrays.boolean_dtypes(),
        arrays.array_shapes(min_dims=2, max_dims=2, min_side=15, max_side=20),
    )
)
def test_whole_numbers_come_back_exactly(array):
    page = report.element([array, array.T]).encode()
    for again, sent in zip(report.decode(Blob.of(page), Budget()), [array, array.T], strict=True):
        np.testing.assert_array_equal(again, sent, strict=True)
