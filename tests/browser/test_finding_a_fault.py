"""From a file to its cause, as one person does it."""

import json
import re
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
from playwright.sync_api import expect

from tests.browser.screen import (
    SAMPLES,
    TIMELINE,
    address,
    choose,
    enter,
    place,
    rows_in_view,
    settle,
    turn_to,
)
from tests.server.running import eventually
from tests.ui.test_coverage import NO_CUT, WITHOUT_VALUE

DATA = Path(__file__).parents[1] / "data"


def first_card(page):
    return page.locator(".bv-finding").first


def upload(page, path, button="Choose files"):
    turn_to(page, "Open or drop files")
    expect(page).to_have_url(re.compile("/open"))
    settle(page)
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name=button).click()
    chooser.value.set_files(path)


def test_each_classic_opens_diagnosed_in_one_click(page):
    said = {
        "The empty minibatch": [
            "700 rows short",
            "Minibatches 35–38 are empty",
            "other steps' rewards",
        ],
        "The endless loop": [
            "Sequence 0 has 2 steps",
            "Size 2 works",
            "✖ never ends",
            "✖ sequence 0",
        ],
        "The wrong-width": ["step 96 has shape (198,)", "21 more values", "entries 72–92"],
    }
    for title, phrases in said.items():
        page.get_by_role("button", name=title).click()
        for phrase in phrases:
            expect(page.get_by_test_id("stMain")).to_contain_text(phrase)
        turn_to(page, "Open or drop files")
    assert page.errors == []


def test_upload_then_finding_then_size_then_zoom(page):
    upload(page, DATA / "faults" / "reward_nan.npz")
    page.get_by_role("button", name="Show: rewards is NaN").press("Enter")
    expect(page.locator("td.blamed.selected")).to_have_text("nan")
    expect(page).to_have_url(re.compile(r"/timesteps\?.*step=24"))

    upload(page, DATA / "classics" / "empty_minibatch.pkl")
    expect(first_card(page)).to_contain_text("700 rows short")
    choose(page, "Cut by", "rllib.loaded_batch")
    timeline = page.locator(TIMELINE).first
    expect(timeline).to_contain_text("35 · empty")
    enter(page, "size", 256)
    expect(timeline).not_to_contain_text("35 · empty")
    expect(timeline).to_contain_text("18 · empty")

    start, stop = rows_in_view(page)
    page.mouse.move(*place(page, "slices", 5300))
    for _ in range(4):
        page.mouse.wheel(0, -300)
    eventually(lambda: "rows" in address(page))
    eventually(lambda: address(page)["rows"] == "{}-{}".format(*rows_in_view(page)))
    assert start < rows_in_view(page)[0] < 5300 < rows_in_view(page)[1] <= stop
    page.mouse.click(*place(page, "slices", 5300))
    expect(page.locator(".st-key-panel-columns")).to_contain_text("empty: past the column's end")
    assert page.errors == []


def test_the_size_strip_applies_a_size(app, visit):
    (entry,) = app.upload(SAMPLES / "endless_loop.pkl")
    page = visit(app, f"/slices?entry={entry}")
    expect(page.get_by_role("button", name="Size 1: endless", pressed=True)).to_be_visible()
    expect(page.get_by_role("button", name="Size 3: lossy")).to_be_visible()
    page.get_by_role("button", name="Size 2: clean").click()
    expect(page.locator(".bv-brief")).to_contain_text("Healthy")
    expect(page.locator(".st-key-panel-slices")).to_contain_text("4 slices")
    expect(page.get_by_label("size", exact=True)).to_have_value("2")

    enter(page, "Or type `seq_lens`, with no file", "20x10, 7")
    expect(page.locator(".bv-title")).to_contain_text("207 steps")
    expect(page.locator(".bv-tag")).to_contain_text("assumed")
    choose(page, "Cut by", "rllib.shard")
    expect(page.locator(".bv-brief")).to_contain_text("Shard 1 is empty")


def test_the_inspector_goes_from_finding_to_finding(app, visit, tmp_path):
    rewards = np.ones(1000, np.float32)
    rewards[[100, 900]] = np.inf
    images = np.random.default_rng(0).integers(0, 255, (1000, 4, 10, 10), np.uint8)
    np.savez(tmp_path / "images.npz", obs=images, rewards=rewards)
    page = visit(app, f"/timesteps?entry={app.upload(tmp_path / 'images.npz')[0]}")
    expect(page.locator("th.selected")).to_have_text("step 100")
    expect(page.locator(".bv-steps img")).to_have_count(5)
    assert page.locator(".bv-steps img").first.evaluate("img => img.naturalWidth") == 10 + 2 + 10
    page.get_by_role("button", name="Next finding").click()
    expect(page.locator("th.selected")).to_have_text("step 900")
    eventually(lambda: rows_in_view(page)[0] < 900 < rows_in_view(page)[1])
    page.mouse.click(*place(page, "curves", 870.5))
    expect(page.locator("th.selected")).to_have_text("step 870")
    page.get_by_role("button", name="Previous finding").click()
    expect(page.locator("th.selected")).to_have_text("step 100")


def test_roles_are_asked_for_and_a_wrong_setting_is_refused(app, visit, tmp_path):
    columns = np.random.default_rng(0).random((3, 240))
    np.savez(tmp_path / "alike.npz", **{f"x{n}": column for n, column in enumerate(columns)})
    page = visit(app, f"/?entry={app.upload(tmp_path / 'alike.npz')[0]}")
    expect(first_card(page)).to_contain_text("roles are unknown")
    choose(page, "reward", "x2  (")
    expect(first_card(page)).to_contain_text("too few roles are known")
    choose(page, "action", "x1  (")
    expect(first_card(page)).to_contain_text("no column is known as the observation;")
    choose(page, re.compile("^observation"), "x0  (")
    expect(first_card(page)).to_contain_text("Healthy")
    page.get_by_role("button", name="Timeline", exact=True).click()
    choose(page, "Cut by", "bounds")
    enter(page, "bounds", "first half")
    expect(page.get_by_role("alert")).to_contain_text("Write bounds as pairs")
    expect(page.get_by_label("bounds", exact=True)).to_have_value("0:120, 120:240")


def test_advantages_are_checked_only_once_the_values_are_named(app, visit):
    query = urlencode({"entry": app.upload(NO_CUT)[0], "settings": json.dumps(WITHOUT_VALUE)})
    page = visit(app, f"/?{query}")
    expect(first_card(page)).to_contain_text("a check that was asked for could not run")
    page.get_by_role("button", name="Change").click()
    choose(page, "value", "critic")
    expect(first_card(page)).to_contain_text("at 490 steps")
    expect(page.locator(".bv-coverage-line")).to_contain_text(
        re.compile(r"Checked: [^?]*advantages")
    )


def test_a_column_that_the_menu_has_no_room_for_can_be_typed(app, visit, tmp_path):
    columns = np.random.default_rng(0).random((80, 30))
    np.savez(tmp_path / "wide.npz", **{f"x{n}": column for n, column in enumerate(columns)})
    page = visit(app, f"/?entry={app.upload(tmp_path / 'wide.npz')[0]}")
    choose(page, "reward", "x79")
    expect(page.locator("tr", has_text="x79")).to_contain_text("reward")


def test_more_shows_the_recorded_values_after_a_zoom(app, visit):
    page = visit(app, f"/?entry={app.upload(SAMPLES / 'empty_minibatch.pkl')[0]}")
    page.get_by_role("button", name="Zoom in").click()
    eventually(lambda: "rows" in address(page))
    page.get_by_role("button", name="More").click()
    expect(page.get_by_label("Ray version")).to_have_value("1.7.0")
    expect(page.get_by_label("model_max_seq_len")).to_have_value("20")


def test_a_folder_and_an_unreadable_file_are_uploaded(page, tmp_path):
    upload(page, DATA / "corpus" / "torchrl_cartpole_memmap", "Choose a folder")
    expect(first_card(page)).to_contain_text("Healthy")
    (tmp_path / "cut.pkl").write_bytes((SAMPLES / "healthy_ppo.pkl").read_bytes()[:3000])
    upload(page, tmp_path / "cut.pkl")
    expect(first_card(page)).to_contain_text("cut short")


def test_compare_puts_the_largest_change_first(app, visit):
    names = ("empty_minibatch_before_padding.pkl", "empty_minibatch.pkl")
    before, after = (app.upload(DATA / "classics" / name)[0] for name in names)
    page = visit(app, f"/compare?entry={after}&other={before}")
    first = page.locator(".st-key-panel-changes tbody tr").first
    expect(first).to_contain_text(re.compile("finding gained.*column-length", re.DOTALL))
    expect(page.locator(TIMELINE)).to_have_count(3)
    choose(page, "Compare with", "empty_minibatch.pkl")
    expect(page.locator(".st-key-panel-changes")).to_contain_text("No change")
