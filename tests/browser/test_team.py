"""Several people on one workspace."""

import re
from contextlib import ExitStack
from urllib.parse import urlencode

import numpy as np
import psutil
from playwright.sync_api import expect
from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

import batchviz
from tests.browser.screen import (
    SAMPLES,
    TIMELINE,
    address,
    enter,
    rows_in_view,
    settle,
    turn_to,
    write_note,
)
from tests.server.running import eventually

HOSTILE = "=<img src=//evil.invalid/a onerror=alert(1)>![x](http://evil.invalid/b)%{x}\x1b[31m"


def test_a_link_and_a_note_reach_a_colleague_and_survive_a_kill(start_app, visit):
    app = start_app()
    (entry,) = app.upload(SAMPLES / "empty_minibatch.pkl")
    ana = visit(app, f"/?entry={entry}")
    enter(ana, "size", 256)
    expect(ana.locator(TIMELINE)).to_contain_text("18 · empty")
    ana.get_by_role("button", name="Zoom in").click()
    eventually(lambda: "rows" in address(ana))
    turn_to(ana, "Share")
    eventually(lambda: "/share?" in ana.evaluate("location.href"))
    ana.get_by_role("button", name="Copy link").click()
    link = ana.evaluate("navigator.clipboard.readText()")
    assert app.token not in link

    ben = visit(app, link)
    seen = rows_in_view(ana)
    eventually(lambda: (rows_in_view(ben), address(ben)) == (seen, address(ana)))
    write_note(ana, "Ana", "No obs here")
    expect(ben.locator(".bv-note")).to_have_text("No obs here")
    expect(ben.locator(TIMELINE)).to_contain_text("notes")
    ben.get_by_role("button", name="Show all rows").click()
    eventually(lambda: address(ben)["rows"] == "0-5700")
    ben.get_by_placeholder("Reply").fill("Ray 1.7")
    ben.get_by_role("button", name="Reply").click()
    expect(ana.locator(".bv-note")).to_have_text(["No obs here", "Ray 1.7"])
    assert rows_in_view(ana) == seen

    ana.close()
    app.kill()
    app.start()
    ben.goto(link)
    expect(ben.locator(".bv-note")).to_have_text(["No obs here", "Ray 1.7"])
    assert rows_in_view(ben) == seen
    ben.get_by_role("button", name="Resolve").click()
    expect(ben.locator(TIMELINE)).not_to_contain_text("notes")


def test_a_report_reopens_on_its_view_and_a_deleted_batch_says_so(app, visit, tmp_path):
    (entry,) = app.upload(SAMPLES / "empty_minibatch.pkl")
    page = visit(app, f"/?entry={entry}&rows=100-900&slice=3")
    with page.expect_download() as download:
        page.get_by_role("button", name="Download report").click()
    download.value.save_as(report := tmp_path / "report.html")
    codes = [finding.code for finding in batchviz.check(report).findings]
    assert codes == ["column-length", "empty-slice", "misaligned-slice"]

    turn_to(page, "Workspace")
    enter(page, "Name", "doomed")
    expect(page.locator("tr.selected")).to_contain_text("doomed")
    page.get_by_role("button", name="Delete").click()
    page.get_by_role("button", name="Delete for everyone").click()
    expect(page.locator("tr.selected")).to_have_count(0)
    turn_to(page, "Overview")
    expect(page.locator(".bv-finding")).to_contain_text("This batch was deleted.")

    page.goto(f"/?entry={app.upload(report)[0]}")
    expect(page.locator(".st-key-panel-columns")).to_contain_text("Minibatch 3 ")
    assert rows_in_view(page) == [100, 900]


def test_a_colleague_is_seen_and_followed_until_one_moves(start_app, visit):
    app = start_app()
    (entry,) = app.upload(SAMPLES / "empty_minibatch.pkl")
    ana, ben = visit(app, f"/share?entry={entry}"), visit(app, "/workspace")
    ana.get_by_label("Your name").fill("Ana")
    expect(ben.locator(".bv-colleagues")).to_contain_text("Share · empty_minibatch.pkl")
    ben.get_by_role("button", name="Follow Ana").click()
    expect(ana.locator(".bv-colleagues")).to_contain_text("follows you")
    turn_to(ana, "Slices")
    expect(ben).to_have_url(re.compile("/slices"))
    settle(ana)
    ana.get_by_role("button", name="Zoom in").click()
    eventually(lambda: "rows" in address(ben) and address(ben) == address(ana))

    settle(ben)
    ben.get_by_role("button", name="Show all rows").click()
    expect(ben.get_by_role("button", name="Follow Ana")).to_be_visible()
    turn_to(ana, "Timesteps")
    expect(ben.locator(".bv-colleagues")).to_contain_text("Timesteps")
    assert "/slices" in ben.evaluate("location.href")


def test_a_reloaded_tab_is_not_its_own_colleague(start_app, visit):
    page = visit(start_app(), "/workspace")
    settle(page)
    page.reload()
    settle(page)
    assert page.locator(".bv-colleagues").text_content().strip() == ""


def test_hostile_names_stay_text(app, visit, tmp_path):
    columns = {"obs": np.arange(60.0), "rewards": np.ones(60), HOSTILE: np.full(50, HOSTILE)}
    np.savez(tmp_path / "hostile.npz", **columns)
    (entry,) = app.upload(tmp_path / "hostile.npz", name=HOSTILE, run=HOSTILE)
    page = visit(app, f"/share?entry={entry}")
    page.on("dialog", lambda dialog: page.errors.append(dialog.message))
    write_note(page, HOSTILE[:60], HOSTILE)
    expect(page.locator(".bv-note")).to_contain_text("<img src=")
    page.errors.clear()  # Streamlit probes for its server under a page's own path.
    for name in ("Overview", "Slices", "Timesteps", "Compare", "Live", "Workspace"):
        turn_to(page, name)
        expect(page).to_have_url(re.compile(rf"/{name.lower().replace('overview', '')}\?"))
        settle(page)
        expect(page.get_by_test_id("stMain")).to_contain_text("<img src=")
        expect(page.locator("img:not([src^='data:']), [href*='evil.invalid']")).to_have_count(0)
    assert page.errors == []


def test_twenty_viewers_share_one_copy(app, tmp_path):
    steps = 3_000_000
    np.savez(tmp_path / "big.npz", obs=np.arange(steps * 1.0), rewards=np.ones(steps))
    (entry,) = app.upload(tmp_path / "big.npz")
    socket = f"ws://127.0.0.1:{app.port}/_stcore/stream"
    headers = {"authorization": f"Bearer {app.token}"}

    def arrive(number):
        viewer = stack.enter_context(
            connect(socket, additional_headers=headers, proxy=None, max_size=None)
        )
        request = BackMsg()
        request.rerun_script.query_string = urlencode({"entry": entry, "step": number})
        request.rerun_script.page_name = "timesteps"
        viewer.send(request.SerializeToString())
        return viewer

    def screen(viewer):
        shown = []
        while not (message := ForwardMsg.FromString(viewer.recv(60))).HasField("script_finished"):
            assert not message.delta.new_element.HasField("exception")
            shown.append(message.delta.new_element.html.body)
        return "".join(shown)

    with ExitStack() as stack:
        eventually(lambda: "3,000,000 steps" in screen(arrive(0)))
        alone = psutil.Process(app.process.pid).memory_info().rss
        viewers = {number: arrive(number) for number in range(1000, 21000, 1000)}
        for number, viewer in viewers.items():
            assert f"step {number:,}" in screen(viewer)
        added = psutil.Process(app.process.pid).memory_info().rss - alone
    assert added < (tmp_path / "big.npz").stat().st_size
