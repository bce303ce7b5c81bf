"""A report, opened from disk in Chromium."""

import numpy as np
import pytest
from playwright.sync_api import expect

import batchviz
from batchviz.model.notes import Note, Pin
from tests.conftest import DATA
from tests.report.reading import ENDLESS_LOOP, classic, written
from tests.report.test_privacy import HOSTILE, hostile_diagnosis

RANGE = "document.querySelector('.timeline').layout.xaxis.range"


@pytest.fixture
def open_report(browser, tmp_path):
    """Opens a diagnosis's report. A request, a dialog or a console error fails the test."""
    pages, complaints = [], []

    def open_page(diagnosis, scheme="light", **options):
        address = written(tmp_path, diagnosis, **options).as_uri()
        page = browser.new_page(color_scheme=scheme, offline=True)
        pages.append(page)
        page.on("request", lambda sent: sent.url != address and complaints.append(sent.url))
        page.on("console", lambda line: line.type == "error" and complaints.append(line.text))
        page.on("pageerror", lambda error: complaints.append(str(error)))
        page.on("dialog", lambda dialog: (complaints.append(dialog.message), dialog.dismiss()))
        page.goto(address)
        expect(page.locator(".timeline[data-drawn]")).to_be_visible()
        return page

    yield open_page
    for page in pages:
        page.close()
    assert complaints == []


@pytest.mark.parametrize(
    ("scheme", "paper", "red"),
    [("light", "255, 255, 255", "198, 40, 40"), ("dark", "17, 21, 28", "242, 107, 107")],
)
def test_the_empty_minibatch_is_seen_at_once(open_report, scheme, paper, red):
    page = open_report(classic(), scheme)
    expect(page.locator("body")).to_have_css("background-color", f"rgb({paper})")
    timeline = page.locator(".timeline")
    expect(timeline.get_by_text("35 · empty")).to_be_in_viewport()
    expect(timeline.get_by_text("700 rows missing")).to_have_css("fill", f"rgb({red})")
    expect(page.locator("tr.selected")).to_contain_text("5120:5240")


def test_the_other_classics(open_report):
    page = open_report(batchviz.check(DATA / "classics/endless_loop.pkl", **ENDLESS_LOOP))
    expect(page.locator(".timeline")).to_contain_text("never ends")
    page = open_report(batchviz.check(DATA / "corpus/FAULT_ragged_obs.npz"))
    expect(page.locator("td.blamed").first).to_contain_text("(198,)")


def test_a_fault_in_a_large_batch_has_detail_at_every_zoom(open_report):
    rewards = np.where(np.arange(1_000_000) == 654_321, np.nan, 0)
    page = open_report(batchviz.check({"rewards": rewards}, rule="fixed", size=100))
    holder = page.locator(".timeline .bartext", has_text="6543")
    expect(holder).to_be_visible()

    page.locator(".timeline").get_by_label("Zoom out").click()
    expect(page.locator(".timeline .bars .point").nth(29)).to_be_attached()
    page.locator(".timeline").get_by_label("Show all rows").click()
    page.wait_for_function(f"() => `${{{RANGE}}}` === '0,1000000'")
    expect(holder).to_have_count(0)
    page.get_by_role("button", name="Show: ").first.click()
    expect(holder).to_be_visible()

    page.locator(".timeline .nsewdrag").first.hover()
    page.mouse.wheel(0, -300)
    page.wait_for_function(f"() => {RANGE}[1] - {RANGE}[0] < 1000")
    expect(holder).to_be_visible()


def test_hostile_text_stays_text_and_a_second_batch_draws_when_opened(open_report):
    text = HOSTILE[1] + HOSTILE[2]
    notes = [Note(1, text, text + HOSTILE[0], pin=Pin("steps", start=2))]
    page = open_report(hostile_diagnosis(text), notes=notes)
    expect(page.locator(".bv-note")).to_have_text(text + HOSTILE[0])
    page.locator("details.batch > summary").nth(1).click()
    expect(page.locator(".timeline[data-drawn]")).to_have_count(2)
    assert page.locator("a, img").count() == 0
