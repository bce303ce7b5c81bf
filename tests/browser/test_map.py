"""Zooming, moving and selecting on the map."""

import numpy as np
from playwright.sync_api import expect

from tests.browser.screen import TIMELINE, address, choose, map_place, settle
from tests.server.running import eventually


def test_from_all_envs_to_one_step(app, visit, tmp_path):
    rewards = np.arange(300 * 400.0).reshape(400, 300)
    np.savez(path := tmp_path / "wide.npz", rewards=rewards, values=-rewards)
    page = visit(app, f'/?entry={app.upload(path)[0]}&settings={{"time_axis":0}}')
    chart = page.locator(TIMELINE).first
    expect(chart).to_contain_text("a sample of 64 of 300 envs")
    settle(page)

    page.mouse.move(*map_place(page, row=32, time=200))
    page.mouse.wheel(0, -100)
    expect(chart).to_contain_text("a sample of 64 of 240 envs")
    page.get_by_role("button", name="Zoom in").click()
    expect(chart).to_contain_text("a sample of 64 of 80 envs")
    page.get_by_role("button", name="Zoom in").click()
    expect(chart).not_to_contain_text("Zoom in for more")
    page.get_by_role("button", name="Move down").click()
    eventually(lambda: address(page)["area"].endswith("x150-214"))
    expect(chart).to_contain_text("rewards · env 150")

    page.mouse.move(*map_place(page, row=10, time=200))
    expect(chart).to_contain_text("env 160, t = 200")
    expect(chart).to_contain_text("rewards: 60160")
    page.mouse.click(*map_place(page, row=10, time=200))
    expect(page.locator(".bv-steps th.selected")).to_contain_text("env 160, t = 200")
    choose(page, "Colour by", "values")
    expect(chart).to_contain_text("values · env 160")

    page.mouse.move(*map_place(page, row=10, time=200))
    page.mouse.down()
    page.mouse.move(*map_place(page, row=30, time=200), steps=4)
    page.mouse.up()
    eventually(lambda: address(page)["area"].endswith("x130-194"))
    page.reload()
    expect(chart).to_contain_text("env 130")

    page.get_by_role("button", name="Timeline", exact=True).click()
    expect(chart).to_contain_text("all 120,000 rows")
    assert page.errors == []
