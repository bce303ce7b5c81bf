"""Batches on the screen as a trainer records them."""

import numpy as np
from playwright.sync_api import expect

from batchviz import Recorder
from tests.browser.screen import TIMELINE, address, choose, enter, settle
from tests.server.running import eventually
from tests.workspace.test_database import damage


def test_a_recorded_batch_appears_and_a_zoom_survives_the_next(app, visit):
    recorder, rng = Recorder(app.link, "ppo"), np.random.default_rng(0)

    def record(width=4):
        recorder.record({"obs": rng.normal(size=(900, width)), "rewards": rng.normal(size=900)})

    page = visit(app, "/live")
    title, batch = page.locator(".bv-title"), page.locator(".st-key-panel-batch")
    expect(title).to_contain_text("None has come yet")
    for number in range(2):
        record()
        expect(batch).to_contain_text(f"Newest batch · batch {number}")

    page.get_by_role("button", name="Zoom in").click()
    eventually(lambda: address(page).get("rows") == "300-600")
    record(width=5)
    expect(title).to_contain_text("1 faulty")
    expect(batch).to_contain_text("Selected batch · batch 1")
    assert batch.locator(TIMELINE).evaluate("chart => chart.layout.xaxis.range") == [300, 600]

    page.get_by_role("button", name="Pause").click()
    expect(title).to_contain_text("paused")
    record()
    recorder.flush()
    page.get_by_role("button", name="First bad batch").click()
    expect(batch).to_contain_text("batch 2")
    expect(title).to_contain_text("3 batches")
    page.get_by_role("button", name="Resume").click()
    expect(title).to_contain_text("4 batches")


def test_a_break_is_marked_and_a_click_compares_its_batch_with_the_one_before(app, visit):
    rng = np.random.default_rng(0)
    for run in ("good", "bad"):
        recorder = Recorder(app.link, run)
        for number in range(12):
            obs, values = rng.normal(size=(200, 4)), rng.normal(5, 1, 200)
            if run == "bad" and number >= 8:
                obs[:, 2], values = 0, 100 * values
            batch = {"obs": obs, "rewards": rng.random(200), "values": values}
            recorder.record(batch, step=200 * (number + 1))
        recorder.flush()
    page = visit(app, "/live?run=bad")
    expect(page.locator(".bv-title")).to_contain_text("12 batches")
    expect(page.locator(".bv-chips > *")).to_have_count(12)
    expect(page.locator(".bv-breakaways")).to_contain_text(
        "Value scale breaks away at batch 8, step 1,800"
    )
    choose(page, "Compare with run", "Against good")
    expect(page.locator(".bv-gaps tbody tr").first).to_contain_text("Value scale")
    eventually(lambda: address(page).get("other_run") == "good")

    settle(page)
    ring = page.locator(".st-key-panel-trends .trace").last.locator(".point").bounding_box()
    page.mouse.click(ring["x"] + ring["width"] / 2, ring["y"] + ring["height"] / 2, delay=100)
    changes = page.locator(".st-key-panel-changes")
    expect(changes).to_contain_text("Before: batch 7 of bad")
    expect(changes).to_contain_text("After: batch 8 of bad")
    expect(changes.locator("tbody tr").first).to_contain_text("obs[2]")
    expect(changes.locator(".bv-trend-values")).to_contain_text("Varying dimensions of obs 4 → 3")
    expect(changes.locator(".bv-chart")).to_contain_text("obs[2]")

    enter(page, "Find a batch to compare with", "good batch 3")
    settle(page)
    choose(page, "Compare with", "batch 3 of good")
    expect(changes).to_contain_text("Before: batch 3 of good")


def test_drops_and_evicted_faults_are_shown_as_what_they_are(start_app, visit, monkeypatch):
    monkeypatch.setenv("BATCHVIZ_WORKSPACE_GB", "0.0005")
    app = start_app()
    page = visit(app, "/live")
    title = page.locator(".bv-title").first
    app.http.post("/api/upload?name=w-2.dropped&run=ppo", json={"writer": "w", "dropped": 2})
    expect(title).to_contain_text("0 batches · 2 dropped")

    recorder, rng = Recorder(app.link, "ppo"), np.random.default_rng(0)
    for count in range(1, 8):
        recorder.record({"obs": rng.normal(size=(2000, 5)), "rewards": np.full(2000, np.nan)})
        expect(title).to_contain_text(f"{count} faulty")
    # 500 kB hold four captures of 96 kB and one cache.
    expect(title).to_contain_text("3 evicted, 3 of them faulty")
    expect(page.locator(".bv-chips .error:disabled")).to_have_count(3)


def test_the_app_opens_on_a_fault_that_was_captured_while_it_was_off(start_app, visit, tmp_path):
    recorder = Recorder(tmp_path / "workspace" / "inbox", "job")
    for number, reward in enumerate((1, np.nan, 1)):
        recorder.record({"obs": np.arange(4.0) + number, "rewards": np.full(4, reward)})
    recorder.flush()
    app = start_app()
    eventually(lambda: not list(tmp_path.glob("workspace/inbox/job/*")))
    expect(visit(app).locator(".bv-finding").first).to_contain_text("rewards is NaN")


def test_an_open_page_says_that_the_index_is_damaged(start_app, visit):
    app = start_app()
    page = visit(app, "/live")
    expect(page.locator(".bv-title")).to_contain_text("None has come yet")
    damage(app.workspace)
    expect(page.get_by_role("alert")).to_contain_text("is damaged: to get the stored files back")
    assert "Traceback" not in app.output
