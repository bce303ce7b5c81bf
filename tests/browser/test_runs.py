"""A run has one identity and one order, and a search finds its batches by what they show."""

import signal

import numpy as np
from playwright.sync_api import expect

from batchviz import Recorder
from tests.browser.screen import address, choose, download, enter, settle, turn_to
from tests.browser.test_holding_still import stream
from tests.server.running import eventually


def save(path, width=4, has_nan=False):
    rng = np.random.default_rng(list(path.as_posix()[-24:].encode()))
    rewards = np.where(has_nan & (np.arange(40) == 3), np.nan, rng.random(40))
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, obs=rng.normal(size=(40, width)), rewards=rewards)


def test_two_folders_of_one_name_stay_apart_and_in_their_own_order(start_app, visit, tmp_path):
    first, second = (tmp_path / name / "batches" for name in ("expA", "expB"))
    for number in (10, 4, 38, 9):
        save(first / f"batch_{number}.npz", has_nan=number in (9, 38))
        save(second / f"batch_{number}.npz", width=5)
    (first / "params.json").write_text('{"lr": 0.001}')
    (first / "events.out.tfevents.1.host").write_bytes(bytes(range(99)))
    (first / "progress.csv").write_text("step,loss,reward\n1,,10\n2,0.4,\n3,0.3,12\n")
    app = start_app(first)
    page = visit(app)
    title, chips = page.locator(".bv-title"), page.locator(".bv-chips > *")
    expect(chips).to_have_text(["4", "✖ 9", "10", "✖ 38"])
    expect(title).to_contain_text("4 batches · ✖ 2 faulty · 1 other file")
    page.get_by_role("button", name="First bad batch").click()
    expect(page.locator(".st-key-panel-batch")).to_contain_text("Selected batch · batch_9.npz")
    eventually(lambda: address(page).get("run") == "batches")
    old_link = page.url.removeprefix(app.url)
    page.close()
    app.kill(signal.SIGTERM)

    app = start_app(second)
    page = visit(app)
    expect(page.locator("h1")).to_have_text("expB/batches")
    expect(page.locator(".bv-title")).to_contain_text("4 batches · none faulty")
    page.goto(old_link)
    expect(page.locator("h1")).to_have_text("expA/batches")
    page.get_by_role("button", name="1 other file").click()
    expect(page.locator("tbody td:first-child").last).to_have_text("progress.csv")


def test_a_batch_has_one_name_by_any_way_in_and_after_a_delete(start_app, visit, tmp_path):
    stream(Recorder(tmp_path / "captures", "läuft 1"), 2)
    app = start_app(tmp_path / "captures")
    page = visit(app)
    chips = page.locator(".bv-chips > *")
    expect(chips).to_have_text(["0", "1"])
    turn_to(page, "Workspace")
    expect(page.get_by_label("Name", exact=True)).to_have_value("batch 1")
    settle(page)
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Delete for everyone").click()
    expect(page.locator("tbody td:first-child")).to_have_text(["batch 0"])
    stream(Recorder(app.link, "läuft 1"), 1)
    turn_to(page, "Live")
    expect(chips).to_have_text(["0", "2"])
    expect(page.locator("h1")).to_have_text("läuft 1")
    expect(page.locator(".st-key-panel-batch")).to_contain_text("Newest batch · batch 2")
    page.get_by_role("button", name="Open its Overview").click()
    expect(page.locator("h1")).to_have_text("batch 2 of läuft 1")
    report = download(page.get_by_role("button", name="Download report"), tmp_path)
    assert "<title>batch 2" in report.read_text(encoding="utf-8")


def test_the_folder_of_a_recorder_with_no_run_opens_on_its_batches(start_app, visit, tmp_path):
    stream(Recorder(tmp_path / "captures"), 2)
    expect(visit(start_app(tmp_path / "captures")).locator(".bv-chips > *")).to_have_text(
        ["0", "1"]
    )


def test_a_search_finds_what_the_rows_show_and_is_in_the_address(app, visit):
    recorder = Recorder(app.link, "Übung")
    stream(recorder, 12)
    recorder.record({"obs": np.arange(8.0), "rewards": np.full(8, np.nan)})
    stream(Recorder(app.link, "other"), 1)
    recorder.flush()
    page = visit(app, "/workspace")
    names = page.locator("tbody td:first-child")
    expect(page.locator("tbody .good, tbody .bad")).to_have_count(14)
    for words, numbers in [
        ("batch 1", [1]),
        ("error", [12]),
        ("übung healthy", range(11, -1, -1)),
        ("non-finite", [12]),
        ("2", [2]),
    ]:
        enter(page, "Search", words)
        expect(names).to_have_text([f"batch {number}" for number in numbers])
        settle(page)
    eventually(lambda: address(page)["search"] == "2")
    page.reload()
    expect(names).to_have_text(["batch 2"])
    choose(page, "Run", "Run other")
    expect(page.get_by_text("Nothing matches those words.")).to_be_visible()
