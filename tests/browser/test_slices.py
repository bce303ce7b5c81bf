"""The Slices page on observed and on shuffled minibatches."""

import numpy as np
from playwright.sync_api import expect

import batchviz
from tests.browser.screen import choose, enter, map_place, settle


def test_observed_minibatches_are_shown_until_another_size_is_tried(app, visit, tmp_path):
    rollout = {"obs": np.random.default_rng(0).random((6, 2, 3)), "rewards": np.ones((6, 2))}
    recorder = batchviz.Recorder(tmp_path, time_axis=0, rule="shuffled", size=6)
    recorder.record(rollout, minibatches=[range(0, 12, 2), range(1, 12, 2)])
    page = visit(app, f"/slices?entry={app.upload(next(tmp_path.rglob('*.bvz')))[0]}")
    facts = page.locator(".bv-cut")
    expect(facts).to_contain_text("Observed: 2 minibatches of 6 steps.")
    page.wait_for_selector(".bv-chart[data-drawn]")
    settle(page)
    page.mouse.click(*map_place(page, 1, 2))
    expect(page.get_by_role("button", name="Only minibatch 1")).to_be_visible()
    page.get_by_role("button", name="Size 4: clean").click()
    expect(facts).to_contain_text("In every draw: 3 minibatches of 4 steps.")
    expect(page.get_by_text("one example of a random draw")).to_be_visible()
    page.get_by_role("button", name="Show what the trainer did").click()
    expect(facts).to_contain_text("Observed")


def test_typed_lengths_show_a_recurrent_minibatch_with_its_padding(app, visit):
    page = visit(app, "/slices?seq_lens=5,3,8")
    choose(page, "Cut by", "rsl_rl, recurrent")
    enter(page, "envs", 2)
    expect(page.get_by_text("as many minibatches as envs (2), not 4")).to_be_visible()
    page.get_by_role("button", name="Size 2: clean").click()
    panel = page.locator(".st-key-panel-sequences")
    expect(panel).to_contain_text("(B, T) = (2, 8): 8 steps and 8 rows of padding")
