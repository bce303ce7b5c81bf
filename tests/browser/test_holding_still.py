"""The page stays as the visitor left it: under a stream, on a slow machine, over a slow link."""

import numpy as np
from playwright.sync_api import expect

from batchviz import Recorder, check
from tests.browser.screen import SAMPLES, address, choose, download, settle, turn_to
from tests.server.running import eventually


def stream(recorder, count):
    for _ in range(count):
        recorder.record({"obs": np.random.default_rng().random(8), "rewards": np.ones(8)})
    recorder.flush()


def slow_down(page):
    session = page.context.new_cdp_session(page)
    session.send("Emulation.setCPUThrottlingRate", {"rate": 8})
    link = {"latency": 200, "downloadThroughput": 1e6, "uploadThroughput": 2e5, "offline": False}
    session.send("Network.enable")
    session.send("Network.emulateNetworkConditions", link)


def test_the_workspace_keeps_its_page_rows_and_a_half_typed_name(app, visit, tmp_path):
    recorder = Recorder(app.link, "ppo")
    stream(recorder, 27)
    page = visit(app, "/workspace?search=ppo&list_page=2")
    names = page.locator("tbody td:first-child")
    expect(names).to_have_text(["batch 1", "batch 0"])
    settle(page)
    page.get_by_role("button", name="Manage").first.click()
    page.get_by_label("Name", exact=True).press("End")
    page.keyboard.type(" is ")
    stream(recorder, 3)
    expect(page.get_by_role("button", name="Show 3 newer")).to_be_visible()
    page.keyboard.type("lr 0.001\n")
    expect(names).to_have_text(["batch 1 is lr 0.001", "batch 0"])
    eventually(lambda: address(page).items() >= {"search": "ppo", "list_page": "2"}.items())

    copy = download(page.get_by_role("link", name="as pickle-free HDF5"), tmp_path)
    assert copy.name.endswith("batch 1 is lr 0.001.h5")

    page.get_by_role("button", name="Compare", exact=True).click()
    expect(page.locator(".st-key-panel-changes")).to_contain_text("batch 0 of ppo")
    path = download(page.get_by_role("button", name="Download report"), tmp_path)
    assert path.name == "ppo batch 1 is lr 0.001-report.html"
    assert "<title>batch 1 is lr 0.001" in path.read_text(encoding="utf-8")


def test_the_workspaces_second_page_keeps_its_rows_through_a_restart(start_app, visit):
    app = start_app()
    recorder = Recorder(app.link, "ppo")
    stream(recorder, 27)
    page = visit(app, "/workspace?list_page=2")
    names = page.locator("tbody td:first-child")
    expect(names).to_have_text(["batch 1", "batch 0"])
    settle(page)
    stream(recorder, 2)
    app.kill()
    app.start()
    stream(recorder, 1)
    newer = page.get_by_role("button", name="Show 3 newer")
    expect(newer).to_be_visible()
    expect(names).to_have_text(["batch 1", "batch 0"])
    newer.click()
    expect(names.first).to_have_text("batch 29")


def test_a_restart_keeps_the_batch_that_was_chosen_after_arriving(start_app, visit):
    app = start_app()
    first, second = (
        app.upload(SAMPLES / name)[0] for name in ("healthy_ppo.pkl", "wrong_width.pkl")
    )
    page = visit(app, f"/share?entry={first}")
    settle(page)
    choose(page.get_by_test_id("stSidebar"), "Batch", "wrong_width.pkl")
    eventually(lambda: address(page)["entry"] == second)
    app.kill()
    app.start()
    app.http.post("/api/changes", json={"action": "add", "entry": second, "text": "Back again"})
    expect(page.locator(".bv-note")).to_have_text("Back again")


def test_a_slow_browser_gets_the_second_file_of_a_name_and_leaves_an_old_batch(app, visit):
    (first,) = app.upload(SAMPLES / "healthy_ppo.pkl", name="same.pkl")
    page = visit(app, f"/compare?entry={first}")
    settle(page)
    turn_to(page, "Open or drop files")
    settle(page)
    slow_down(page)
    with page.expect_file_chooser() as chooser:
        page.locator("[data-choose]").first.click()
    data = (SAMPLES / "wrong_width.pkl").read_bytes()
    chooser.value.set_files({"name": "same.pkl", "mimeType": "text/plain", "buffer": data})
    expect(page.locator(".bv-finding.error").first).to_contain_text("shape")
    settle(page)
    choose(page.get_by_test_id("stSidebar"), "Batch", f"same.pkl ({first[:6]})")
    eventually(lambda: address(page)["entry"] == first)
    expect(page.locator(".bv-finding").first).to_contain_text("Healthy")


LAG = """{
    const send = WebSocket.prototype.send;
    WebSocket.prototype.send = function (data) { setTimeout(() => send.call(this, data), 800) };
}"""


def test_a_link_that_leaves_live_stays_left_over_a_slow_link(app, visit):
    stream(Recorder(app.link, "far"), 1)
    page = visit(app, "/live?run=far")
    expect(page.locator(".st-key-panel-batch")).to_be_visible()
    settle(page)
    page.evaluate(LAG)
    page.get_by_role("button", name="Open its Overview").click()
    expect(page.locator("h1")).to_have_text("batch 0 of far")
    page.get_by_role("button", name="Copy link").click(delay=2500)  # The late polls arrive.
    assert "/live" not in page.evaluate("navigator.clipboard.readText()")
    for name, title in (
        ("Live", "far"),
        ("Workspace", "Workspace"),
        ("Overview", "batch 0 of far"),
    ):
        turn_to(page, name)
        expect(page.locator("h1")).to_have_text(title)


def test_following_a_colleague_on_live_outlasts_the_stream(app, visit):
    recorder = Recorder(app.link, "led")
    stream(recorder, 1)
    ana, ben = visit(app, "/live?run=led"), visit(app, "/workspace")
    ana.evaluate("localStorage.setItem('batchviz name', 'Ana')")
    ben.get_by_role("button", name="Follow Ana").click()
    for count in range(2, 6):
        stream(recorder, 1)
        expect(ben.locator(".bv-title")).to_contain_text(f"{count} batches")
    ana.get_by_role("button", name="Pause").click()
    expect(ben.locator(".bv-title")).to_contain_text("paused")


def test_a_pause_is_in_the_address_and_the_demo_ends_it(app, visit):
    stream(Recorder(app.link, "held"), 1)
    page = visit(app, "/live?run=held")
    page.get_by_role("button", name="Pause").click()
    eventually(lambda: address(page).get("paused") == "held")
    page.reload()
    expect(page.locator(".bv-title")).to_contain_text("paused")
    turn_to(page, "Open or drop files")
    page.get_by_role("button", name="A live demo stream").click()
    expect(page.locator("h1")).to_contain_text("demo-")
    expect(page.get_by_role("button", name="Pause")).to_be_visible()


def test_reports_download_while_a_colleague_watches_a_stream(app, visit, tmp_path):
    recorder = Recorder(app.link, "busy")
    (entry,) = app.upload(SAMPLES / "healthy_ppo.pkl")
    ana, ben = visit(app, f"/?entry={entry}"), visit(app, "/live?run=busy")
    settle(ana)
    for number in range(3):
        stream(recorder, 1)
        report = download(ana.get_by_role("button", name="Download report"), tmp_path)
        assert check(report).timesteps == 2048
        expect(ben.locator(".st-key-panel-batch")).to_contain_text(f"batch {number}")
