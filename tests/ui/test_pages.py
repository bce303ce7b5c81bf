"""What the pages say in each state."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest

from batchviz.bundled import APP_ROOT
from batchviz.ui.shell import PAGES

CORPUS = Path(__file__).parents[1] / "data" / "corpus"


def text(app):
    return " ".join(" ".join(html.proto.body for html in app.get("html")).split())


@pytest.fixture
def stored(workspace, tmp_path):
    """Stores a file, or a batch as one, and gives its id once it has been read."""

    def store(source):
        if not isinstance(source, Path):
            (path := tmp_path / "batch.pkl").write_bytes(pickle.dumps(source))
            source = path
        return workspace.wait(workspace.add(source)[0]).id

    return store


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


def test_an_ignored_check_is_visibly_silent(run_app, stored):
    entry = stored({"obs": np.arange(5.0), "rewards": np.array([1, np.nan, 1, 1, 1])})
    shown = text(run_app(entry=entry, settings=json.dumps({"ignore": ["non-finite"]})))
    assert "Ignored: non-finite" in shown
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
