"""No note, and no text on its way to being one, is lost."""

import pickle

import numpy as np
import pytest
from playwright.sync_api import expect

import batchviz
from batchviz.model.notes import Note, Pin
from batchviz.workspace.index.database import Database
from batchviz.workspace.index.notes import Notes
from tests.browser.screen import (
    SAMPLES,
    TIMELINE,
    address,
    download,
    enter,
    settle,
    turn_to,
    write_note,
)
from tests.report.reading import classic, written
from tests.server.running import eventually


@pytest.fixture
def entry(app, tmp_path):
    """A batch that no other test has written on."""
    obs = np.random.default_rng().random(50)
    np.savez(tmp_path / "batch.npz", obs=obs, actions=np.ones(50), rewards=np.ones(50))
    return app.upload(tmp_path / "batch.npz")[0]


@pytest.fixture
def notes(app):
    """The app's notes, as a colleague's process writes them."""
    return Notes(Database(app.workspace))


def test_resolve_sends_a_typed_reply(app, visit, entry, notes):
    notes.add(entry, "Ana", "Why?")
    page = visit(app, f"/share?entry={entry}")
    page.get_by_placeholder("Reply").fill("Because of the padding")
    page.get_by_role("button", name="Resolve").click()
    expect(page.locator(".bv-resolved .bv-note")).to_have_text(["Why?", "Because of the padding"])
    expect(page.get_by_placeholder("Reply")).to_have_value("")
    page.get_by_role("button", name="Reopen").click()
    expect(page.locator(".bv-resolved")).to_have_count(0)
    expect(page.locator(".bv-note")).to_have_count(2)


@pytest.mark.parametrize(
    ("placeholder", "button"), [("Reply", "Reply"), ("What did you see?", "Add note")]
)
def test_colleagues_do_not_take_the_focus(app, visit, entry, notes, placeholder, button):
    first = notes.add(entry, "Ana", "First")
    page = visit(app, f"/share?entry={entry}")
    page.get_by_placeholder(placeholder).click()
    page.keyboard.type("one ")
    notes.add(entry, "Ben", "Second")
    expect(page.locator(".bv-note")).to_have_count(2)
    page.keyboard.type("two ")
    notes.add(entry, "Ben", "Third")
    notes.reply(first, "Ben", "Done")
    notes.resolve(first)
    expect(page.locator(".bv-resolved .bv-note")).to_have_count(2)
    settle(page)
    page.keyboard.type("three")
    expect(page.locator(":focus")).to_have_value("one two three")
    page.get_by_role("button", name=button).last.click()
    expect(page.locator(".bv-note", has_text="one two three")).to_be_visible()


def test_a_refused_note_keeps_its_text(app, visit, entry):
    page = visit(app, f"/share?entry={entry}")
    write_note(page, "Ana", "   ")
    expect(page.get_by_role("alert")).to_contain_text("needs some text")
    expect(page.get_by_label("Note", exact=True)).to_have_value("   ")


def test_a_note_is_edited_and_deleted(app, visit, entry, notes):
    notes.reply(notes.add(entry, "Ana", "Frist"), "Ben", "Wrong thread")
    page = visit(app, f"/share?entry={entry}")
    page.on("dialog", lambda dialog: dialog.accept())
    note, reply = (page.locator(".bv-said").nth(index) for index in range(2))
    note.get_by_text("Edit", exact=True).click()
    note.get_by_label("Edited text").fill("First")
    note.get_by_role("button", name="Save").click()
    expect(note).to_contain_text("edited")
    reply.get_by_text("Edit", exact=True).click()
    reply.get_by_role("button", name="Delete").click()
    expect(page.locator(".bv-note")).to_have_text(["First"])


def test_a_colleagues_edit_or_delete_costs_no_text(app, visit, entry, notes):
    note = notes.add(entry, "Ana", "First")
    page = visit(app, f"/share?entry={entry}")
    page.get_by_text("Edit", exact=True).click()
    page.get_by_label("Edited text").fill("Mine")
    notes.edit(note, "Theirs")
    expect(page.locator(".bv-note")).to_have_text("Theirs")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_role("alert")).to_contain_text("has just changed")
    notes.delete(note)
    expect(page.get_by_label("Note", exact=True)).to_have_value("Mine")

    page.get_by_label("Pin it to").select_option(index=1)
    pin = page.get_by_label("Pin it to").input_value()
    page.reload()
    expect(page.get_by_label("Pin it to")).to_have_value(pin)


def test_a_note_leads_a_colleague_to_its_settings_and_rows(app, visit):
    (entry,) = app.upload(SAMPLES / "healthy_ppo.pkl")
    settings = '{"rule":"fixed","size":23}'
    ana = visit(app, f"/share?entry={entry}&settings={settings}&rows=100-900&slice=35")
    write_note(ana, "Ana", "This one")
    ben = visit(app, f"/share?entry={entry}")
    expect(ben.locator(".bv-thread")).to_contain_text("slice 35, with rule fixed and size 23")
    ben.get_by_role("button", name="slice 35").click()
    eventually(lambda: address(ben) == address(ana) | {"batch": "0"})


def test_a_note_on_a_finding_leads_a_colleague_to_its_policy_and_settings(app, visit, tmp_path):
    def table(steps):
        obs, rewards = np.random.default_rng(steps).random((2, steps))
        return {"obs": obs, "actions": np.ones(steps), "rewards": rewards}

    batch = {"type": "MultiAgentBatch", "policy_batches": {"a": table(80), "b": table(40)}}
    (path := tmp_path / "two.pkl").write_bytes(pickle.dumps(batch))
    (entry,) = app.upload(path)
    settings = '{"rule":"bounds","bounds":[[0,40],[40,80]]}'
    ana = visit(app, f"/share?entry={entry}&settings={settings}&batch=1")
    ana.get_by_label("Pin it to").select_option(label="empty-slice of batch 0, policy b")
    write_note(ana, "Ana", "This one")
    expect(ana.locator(".bv-note")).to_have_text("This one")
    ben = visit(app, f"/share?entry={entry}")
    ben.locator(".bv-thread").get_by_role("button", name="empty-slice").click()
    eventually(lambda: address(ben).get("batch") == "1")
    turn_to(ben, "Overview")
    expect(ben.locator(".bv-finding.error").first).to_contain_text("empty-slice")


def test_typing_goes_on_through_another_page_and_a_restart(start_app, visit):
    app = start_app()
    (entry,) = app.upload(SAMPLES / "healthy_ppo.pkl")
    page = visit(app, f"/share?entry={entry}")
    page.get_by_label("Note", exact=True).fill("one ")
    turn_to(page, "Workspace")
    enter(page, "Name", "lr 0.001")
    expect(page.locator("tr.selected")).to_contain_text("lr 0.001")
    turn_to(page, "Share")
    page.get_by_label("Note", exact=True).press("End")
    settle(page)
    app.kill()
    page.keyboard.type("two three", delay=700)
    page.get_by_role("button", name="Add note").click()
    expect(page.get_by_role("status")).to_contain_text("will be saved when it is back")
    with page.expect_download(timeout=90_000) as started:
        page.get_by_role("button", name="Markdown summary").click()
        app.start()
    assert started.value.suggested_filename == "lr 0.001.md"
    expect(page.locator(".bv-note")).to_have_text(["one two three"])


def test_a_received_reports_notes_are_answered_and_passed_on(app, visit, tmp_path):
    pin = Pin("steps", start=3, stop=5)
    sent = [
        Note(1, "Ana", "Open", 1e9, pin, replies=(Note(text="Reply"),)),
        Note(2, "Ana", "Done", 2e9, resolved=True),
    ]
    (entry,) = app.upload(written(tmp_path, classic(), notes=sent, source_hash="ab" * 32))
    page = visit(app, f"/share?entry={entry}")
    expect(page.locator(TIMELINE)).to_contain_text("notes")
    page.get_by_placeholder("Reply").first.fill("One more")
    page.keyboard.press("Enter")
    expect(page.locator(".bv-note")).to_have_text(["Open", "Reply", "One more", "Done"])
    path = download(page.get_by_role("button", name="Download report").first, tmp_path)

    report = batchviz.check(path).report
    assert path.name == "empty_minibatch-report.html"
    assert (report.origin.name, report.origin.source_hash) == ("empty_minibatch.pkl", "ab" * 32)
    assert [(note.time, note.pin, note.resolved, len(note.replies)) for note in report.notes] == [
        (1e9, pin, False, 2),
        (2e9, Pin(), True, 0),
    ]
