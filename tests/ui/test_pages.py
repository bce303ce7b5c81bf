"""What the pages say in each state."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from batchviz.app_files import APP_ROOT
from batchviz.ui.navigation import PAGES
from tests.ui.reading import text

CORPUS = Path(__file__).parents[1] / "data" / "corpus"


@pytest.mark.parametrize("page", PAGES)
def test_every_page_has_something_to_say_with_nothing_open(run_app, page):
    assert "<h1" in text(run_app(page))


def test_a_link_to_an_unknown_batch_shows_no_other(run_app, stored):
    stored(APP_ROOT / "sample_data" / "healthy_ppo.pkl")
    shown = text(run_app(entry="0123456789abcdef"))
    assert "no such batch" in shown
    assert "healthy_ppo" not in shown


def test_slicing_is_assumed_only_on_the_slices_page(run_app, stored):
    entry = stored(CORPUS / "rllib261_old_lstm_padded.pkl")
    assert "slicing not checked" in text(run_app(entry=entry))
    slices = run_app("slices", entry=entry)
    assert "assumed: the usual rule" in text(slices)
    assert slices.main.selectbox[0].value == "rllib.loaded_batch"


def test_a_final_observation_is_shown_after_its_episode(run_app, stored):
    shown = text(run_app("timesteps", entry=stored(APP_ROOT / "sample_data" / "wrong_width.pkl")))
    assert "(198,) at step 96 (final)" in shown


def test_a_step_past_the_end_is_the_last_and_one_with_no_numbers_says_so(run_app, stored):
    obs = [None if step == 40 else np.full(30, float(step)) for step in range(50)]
    entry = stored({"obs": obs, "rewards": np.ones(50)})
    assert run_app("timesteps", entry=entry, step="50").number_input[0].value == 49
    shown = text(run_app("timesteps", entry=entry, step="40"))
    assert "no numbers at step 40 · (30,) at step 39" in shown


def test_an_ignored_check_is_visibly_silent(run_app, stored):
    entry = stored({"obs": np.arange(5.0), "rewards": np.array([1, np.nan, 1, 1, 1])})
    shown = text(run_app(entry=entry, settings=json.dumps({"ignore": ["non-finite"]})))
    assert "NaN and slicing not checked" in shown
    assert "<code>non-finite</code>, which is ignored" in shown
    assert "is NaN" not in shown


def test_a_capture_shows_its_traceback(run_app, stored):
    context = {"traceback": "File train.py, line 3, in <module>", "error": "ValueError: shapes"}
    batch = {"obs": np.arange(5.0), "rewards": np.ones(5)}
    capture = {"batchviz_capture": 1, "event": "crash", "batch": batch, "context": context}
    shown = text(run_app(entry=stored(capture)))
    assert "ValueError: shapes" in shown
    assert "line 3, in &lt;module&gt;" in shown


@pytest.mark.parametrize("page", ["overview", "slices", "timesteps"])
def test_a_wide_batch_of_images_sends_little(run_app, stored, page):
    rng = np.random.default_rng(0)
    batch = {f"feature_{number}": rng.normal(size=(40, 600)) for number in range(300)}
    batch = {
        name: rng.integers(0, 256, (40, 4, 84, 84), np.uint8) for name in ("obs", "next_obs")
    } | batch
    app = run_app(page, entry=stored(batch), step="7")
    assert sum(element.proto.ByteSize() for element in app.main if element.proto) < 150_000


@pytest.mark.parametrize("page", ["overview", "share"])
def test_a_capture_may_say_anything_of_itself(run_app, stored, page):
    context = {"traceback": "caf\udce9.py", "notes": "lr sweep", "view": 3, "lr": np.ones(3)}
    batch = {"obs": np.arange(5.0), "rewards": np.ones(5)}
    capture = {"batchviz_capture": 1, "event": "crash", "batch": batch, "context": context}
    assert "came with the report" not in text(run_app(page, entry=stored(capture)))


def test_a_nan_in_a_picture_is_pointed_at(run_app, stored):
    obs = np.random.default_rng(0).random((9, 8, 8))
    obs[4, 2, 3] = np.nan
    shown = text(run_app("timesteps", entry=stored({"obs": obs, "rewards": np.ones(9)})))
    assert "(8, 8) at step 4" in shown


def test_long_bounds_cannot_be_cut_short_by_an_edit(run_app, stored):
    settings = json.dumps({"bounds": [(row, row + 2) for row in range(0, 1000, 2)]})
    app = run_app(entry=stored({"obs": np.arange(1000.0)}), settings=settings)
    (field,) = app.main.text_input
    assert (field.value, field.disabled) == ("500 pairs", True)


class TestCompare:
    def test_both_sides_are_cut_alike(self, run_app, stored):
        short = {"obs": np.arange(8.0), "actions": np.arange(12), "rewards": np.arange(12.0)}
        entry, other = stored(short), stored(dict(reversed(short.items())))
        settings = json.dumps({"rule": "fixed", "size": 4})
        assert "No change" in text(run_app("compare", entry=entry, other=other, settings=settings))

    def test_a_policy_is_compared_with_itself(self, run_app, stored):
        def both(first):
            table = {"obs": np.arange(first, first + 4.0), "rewards": np.ones(4)}
            return {"type": "MultiAgentBatch", "policy_batches": {"a": table, "b": table}}

        shown = text(run_app("compare", entry=stored([both(0), both(40)]), batch="3"))
        assert "Before: batch.pkl, batch 0, policy b" in shown


class TestLive:
    @pytest.fixture
    def send(self, workspace, tmp_path):
        def send_to(run):
            (path := tmp_path / "b.pkl").write_bytes(pickle.dumps({"obs": np.random.rand(4)}))
            workspace.wait(workspace.add(path, run=run)[0])

        return send_to

    def test_an_unknown_run_shows_no_other(self, run_app, send):
        send("known")
        assert "The run <b>unknown</b> has none" in text(run_app("live", run="unknown"))

    def test_it_moves_to_a_new_run_but_not_to_and_fro(self, run_app, send):
        send("first")
        app = run_app("live")
        for sender in ("second", "first", "second"):
            send(sender)
            app.session_state.next_page = "live"
            assert "<h1>second</h1>" in text(app.run())


def test_a_field_falls_back_on_the_value_that_it_shows(run_app):
    # A browser that misses one run's message reports the default as the visitor's choice.
    app = run_app("slices", seq_lens="20, 20, 7", settings='{"size": 20}')
    assert app.number_input[0].proto.default == app.number_input[0].value == 20
    assert app.text_input[0].proto.default == "20, 20, 7"


def test_a_choice_counts_even_if_its_callback_was_cut_short(run_app):
    app = run_app("slices", seq_lens="20, 20, 7", settings='{"size": 20}')
    app.session_state[app.number_input[0].key] = 40  # Which calls no callback.
    assert json.loads(app.run().session_state.view.settings)["size"] == 40


@pytest.mark.parametrize("settings", [{"gamma": 1, "lambda": 0}, {"size": 10**17}])
def test_a_field_takes_any_number_that_a_link_gives(run_app, stored, settings):
    entry = stored({f"x{n}": np.random.default_rng(n).random(9) for n in range(3)})
    for page in ("overview", "slices"):
        assert "batch.pkl" in text(run_app(page, entry=entry, settings=json.dumps(settings)))
