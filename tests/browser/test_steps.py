"""What the page says of a step, or of a policy, is true of that one."""

import pickle

import numpy as np
from playwright.sync_api import expect

from tests.browser.screen import choose, enter, settle
from tests.browser.test_holding_still import slow_down


def opened(app, visit, path, batch, page="", query=""):
    path.write_bytes(pickle.dumps(batch))
    return visit(app, f"/{page}?entry={app.upload(path)[0]}{query}")


def test_a_step_past_the_end_is_the_last(app, visit, tmp_path):
    batch = {"rewards": np.random.default_rng(0).random(1000)}
    page = opened(app, visit, tmp_path / "steps.pkl", batch, "timesteps")
    settle(page)
    for typed, shown in (("1000", "999"), ("-1", "0")):
        enter(page, "Step", typed)
        expect(page.locator("th.selected")).to_have_text(f"step {shown}")
        expect(page.get_by_label("Step", exact=True)).to_have_value(shown)


def test_the_strip_of_a_missing_observation_names_no_other_step(app, visit, tmp_path):
    obs = list(np.random.default_rng(0).random((80, 20)))
    obs[40] = None
    batch = {"obs": obs, "rewards": np.ones(80)}
    page = opened(app, visit, tmp_path / "none.pkl", batch, "timesteps")
    expect(page.locator("th.selected")).to_have_text("step 40")
    expect(page.locator(".st-key-panel-step .bv-caption").first).to_contain_text("step 40")


def test_a_slow_browser_shows_the_verdict_of_the_policy_in_its_menu(app, visit, tmp_path):
    rng = np.random.default_rng(0)
    policies = {
        name: {"obs": rng.random((64, 4)), "actions": rng.random(64), "rewards": rng.random(64)}
        for name in ("calm", "frozen")
    }
    policies["frozen"]["obs"][:] = 0.5
    batch = {"type": "MultiAgentBatch", "count": 64, "policy_batches": policies}
    page = opened(app, visit, tmp_path / "policies.pkl", batch)
    menu = page.get_by_role("combobox", name="Batch in this file")
    card = page.locator(".bv-finding").first
    settle(page)
    slow_down(page)
    for policy, mark in (("calm", "✔"), ("frozen", "▲"), ("calm", "✔")):
        choose(page, "Batch in this file", policy)
        expect(card.locator("h2 i")).to_have_text(mark)
        settle(page)
        assert menu.input_value().startswith(f"{mark} Batch 0, policy {policy}")
