"""The app at the width of a phone."""

from itertools import pairwise

import numpy as np
import pytest
from playwright.sync_api import expect

from batchviz import Recorder
from tests.browser.screen import SAMPLES, settle

WIDTH = 390


@pytest.fixture
def phone(app, visit):
    def open_page(path):
        page = visit(app, path, viewport={"width": WIDTH, "height": 800})
        settle(page)
        return page

    return open_page


def test_the_sidebars_arrow_leaves_the_title_free(phone):
    page = phone("/workspace")
    arrow = page.get_by_test_id("stExpandSidebarButton").bounding_box()
    assert arrow["y"] + arrow["height"] <= page.locator("h1").bounding_box()["y"]


def test_the_faulty_step_is_on_the_screen(app, phone):
    page = phone(f"/timesteps?entry={app.upload(SAMPLES / 'wrong_width.pkl')[0]}")
    cell = page.locator("td.blamed").bounding_box()
    assert cell["x"] + cell["width"] <= WIDTH


def test_the_titles_of_trends_do_not_overlap(app, phone):
    recorder, rng = Recorder(app.link, "ppo"), np.random.default_rng(0)
    for _ in range(3):
        obs, rewards, values = rng.random((3, 200))
        recorder.record({"obs": obs, "rewards": rewards, "values": values, "dones": obs < 0.1})
    recorder.flush()
    page = phone("/live?run=ppo")
    expect(page.locator(".bv-chips > *")).to_have_count(3)
    settle(page)
    boxes = page.locator(".st-key-trends .annotation-text").evaluate_all(
        "titles => titles.map(title => title.getBoundingClientRect().toJSON())"
    )
    assert len(boxes) >= 4
    for left, right in pairwise(boxes):
        assert left["right"] < right["left"] or left["bottom"] < right["top"]
