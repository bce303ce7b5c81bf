"""Sorting episodes, and playing one with its curves."""

import numpy as np
from playwright.sync_api import expect

from tests.browser.screen import TIMELINE, address, settle, turn_to
from tests.server.running import eventually


def test_the_best_episode_is_played_to_its_end(app, visit, tmp_path):
    steps = np.arange(100)
    obs = np.zeros((100, 12, 12, 3), np.uint8) + (100 + steps[:, None, None, None]).astype(np.uint8)
    np.savez(
        path := tmp_path / "video.npz", obs=obs, rewards=steps / 2, dones=np.isin(steps, [9, 99])
    )
    page = visit(app, f"/?entry={app.upload(path)[0]}")
    settle(page)
    turn_to(page, "Episodes")
    page.get_by_role("button", name="Return").click()
    expect(page.locator(".bv-episodes tr.selected")).to_contain_text("step 10")
    expect(page.get_by_text("Episode 1 · 90 steps")).to_be_visible()
    settle(page)

    def cursor():
        return page.locator(TIMELINE).first.evaluate("chart => chart.layout.shapes[0].x0")

    page.get_by_role("button", name="Next step").click()
    expect(page.locator(".bv-player dd")).to_have_text(["1", "5.5"])
    eventually(lambda: address(page).get("step") == "11")
    first_image = page.locator(".bv-player img").get_attribute("src")

    page.get_by_label("Speed").select_option("30")
    page.get_by_role("button", name="Play").click()
    expect(page.locator(".bv-player dd")).to_have_text(["89", "49.5"])
    expect(page.locator(".bv-steps th.selected")).to_contain_text("step 99")
    assert page.locator(".bv-player img").get_attribute("src") != first_image
    assert cursor() == 89

    box = page.locator(f"{TIMELINE} .nsewdrag").first.bounding_box()
    page.mouse.click(box["x"] + box["width"] * 20.5 / 90, box["y"] + 10)
    expect(page.locator(".bv-player dd")).to_have_text(["20", "15"])
    page.locator(".bv-episodes").get_by_text("step 0").click()
    expect(page.locator(".bv-player dd")).to_have_text(["0", "0"])
    assert page.errors == []
