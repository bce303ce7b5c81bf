"""A visitor overrules a guess, makes a wrong choice, and goes back."""

import pickle

import numpy as np
from playwright.sync_api import expect

from tests.browser.screen import address, choose, enter
from tests.present.test_places import walk


def test_a_decision_is_changed_refused_and_undone(app, visit, tmp_path):
    columns = walk(np.random.default_rng(0), 30, 4)
    columns["obs"][20, 2, 1] = np.nan
    (path := tmp_path / "rollout.pkl").write_bytes(pickle.dumps(columns))
    page = visit(app, f"/?entry={app.upload(path)[0]}")
    card, reading = page.locator(".bv-finding").first, page.locator(".bv-reading")
    expect(card).to_contain_text("env 2, t = 20, stored at obs[20, 2, 1]")
    expect(reading).to_contain_text("axes (time, env)")
    expect(page.locator(".bv-footer")).to_contain_text("a slicing rule (“Timeline › Cut by”)")

    page.get_by_role("button", name="Change").click()
    choose(page, "axes", "env,time")
    expect(reading.locator(".given")).to_contain_text("axes (env, time) · you said so")
    expect(card).to_contain_text("env 20, t = 2, stored at obs[20, 2, 1]")

    enter(page, "n-step", 0)
    expect(page.get_by_role("alert")).to_contain_text("whole number from 1, not 0. Nothing was")

    page.get_by_role("button", name="Undo: axes").click()
    expect(card).to_contain_text("env 2, t = 20")
    expect(reading.locator(".given")).to_have_count(0)
    assert "env,time" not in address(page).get("settings", "")
