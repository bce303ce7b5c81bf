"""Two browsers and a streaming trainer work through a restart, and nothing may be lost.

    python -m benchmarks.team_trial [MINUTES]

Ana writes notes and renames a batch. Ben watches Live and downloads reports. Halfway, the app is
killed in the middle of one of Ana's notes, and started again.
"""

import sys
import tempfile
import time
from contextlib import closing
from pathlib import Path
from threading import Event, Thread

import numpy as np
from playwright.sync_api import expect

import batchviz
from batchviz.workspace import Workspace
from benchmarks.visitor import chromium
from tests.browser.screen import SAMPLES, download, settle, turn_to
from tests.server.running import App, eventually

SECONDS_A_BATCH = 2
# A quick typist, with a pause to think after each round.
MS_A_KEY, SECONDS_A_PAUSE = 120, 8
PATIENCE_MS = 120_000


def train(recorder, stopping, sent):
    rng = np.random.default_rng(0)
    while not stopping.wait(SECONDS_A_BATCH):
        batch = {"obs": rng.normal(size=(256, 4)), "rewards": rng.random(256)}
        recorder.record(batch, step=256 * len(sent))
        sent.append(256 * len(sent))


def visit(browser, app, path):
    page = browser.new_page(base_url=app.url)
    page.set_default_timeout(PATIENCE_MS)
    page.goto(app.link)
    page.goto(path)
    settle(page)
    return page


def write_note(ana, text, interruption=lambda: None):
    """Types half of a note, lets `interruption` happen, types the rest and sends it."""
    ana.get_by_label("Note", exact=True).click()
    ana.keyboard.type(text[: len(text) // 2], delay=MS_A_KEY)
    interruption()
    ana.keyboard.type(text[len(text) // 2 :], delay=MS_A_KEY)
    ana.get_by_role("button", name="Add note").click()


def rename(ana, name):
    turn_to(ana, "Workspace")
    ana.get_by_label("Name", exact=True).select_text()
    ana.keyboard.type(f"{name}\n", delay=MS_A_KEY)
    expect(ana.get_by_test_id("stSidebar").get_by_role("combobox")).to_have_value(name)
    turn_to(ana, "Share")


def fetch_report(ben, folder):
    """Goes from Live to the newest batch's Overview, downloads its report, and goes back."""
    ben.get_by_role("button", name="Open its Overview").click()
    path = download(ben.get_by_role("button", name="Download report"), folder)
    assert batchviz.check(path).timesteps == 256, path.name
    turn_to(ben, "Live")
    ben.get_by_role("button", name="Newest").click()


def main(minutes, folder):
    expect.set_options(timeout=PATIENCE_MS)
    notes, sent, downloads, stopping = [], [], 0, Event()
    with App(folder / "workspace") as app, chromium() as browser:
        (entry,) = app.upload(SAMPLES / "healthy_ppo.pkl")
        recorder = batchviz.Recorder(app.link, "ppo")
        trainer = Thread(target=train, args=(recorder, stopping, sent), daemon=True)
        trainer.start()
        ana, ben = visit(browser, app, f"/share?entry={entry}"), visit(browser, app, "/live")
        began, has_restarted = time.monotonic(), False
        while (elapsed := time.monotonic() - began) < 60 * minutes or not has_restarted:
            notes.append(f"Note {len(notes)}: the quick brown fox jumps over the lazy dog")
            if elapsed > 30 * minutes and not has_restarted:
                write_note(ana, notes[-1], app.kill)
                with ana.expect_download() as started:
                    ana.get_by_role("button", name="Download report").first.click()
                    app.start()
                assert batchviz.check(started.value.path()).timesteps == 2048
                downloads, has_restarted = downloads + 1, True
            else:
                write_note(ana, notes[-1])
            expect(ana.locator(".bv-note")).to_have_count(len(notes))
            expect(ben.locator(".bv-colleagues")).to_contain_text("Share")
            fetch_report(ben, folder)
            downloads += 1
            rename(ana, f"round {len(notes)}")
            time.sleep(SECONDS_A_PAUSE)
        stopping.set()
        trainer.join()
        assert recorder.flush(120)
        expect(ben.locator(".bv-title")).to_contain_text(f"{len(sent):,} batches")
        with closing(Workspace(app.workspace)) as workspace:
            eventually(lambda: len(workspace.entries.points("ppo", len(sent))) == len(sent))
            assert [point.step for point in workspace.entries.points("ppo", len(sent) + 1)] == sent
            assert [note.text for note in workspace.notes.on(entry)] == notes
        assert "Traceback" not in app.output, app.output
    print(
        f"{elapsed / 60:.1f} minutes with a restart: {len(sent)} batches in order, {len(notes)} "
        f"notes and renames as typed, {downloads} downloads. Nothing was lost."
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(float(sys.argv[1]) if sys.argv[1:] else 10, Path(scratch))
