"""The map, the columns and the episodes in Chromium: `python -m benchmarks pictures`.

Each act is timed on two rollouts of ten million steps, beside the same on one of a thousand.
"""

import tempfile
import time
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
from playwright.sync_api import Browser, Page

from benchmarks.browser import REPEATS, beside, time_act, zoom
from benchmarks.timing import heading
from benchmarks.visitor import chromium
from tests.browser.screen import TIMELINE, map_place, settle
from tests.server.running import App

# Steps in each env, and envs.
SMALL, LARGE = (250, 4), [(2_500_000, 4), (2442, 4096)]
FEATURES = 4


def write_rollout(path: Path, steps: int, envs: int) -> Path:
    """A rollout by time and env, whose episodes last 50 steps on average."""
    rng = np.random.default_rng(0)
    np.savez(
        path,
        obs=rng.standard_normal((steps, envs, FEATURES), np.float32).cumsum(axis=0),
        actions=rng.integers(0, 4, (steps, envs), np.int8),
        rewards=rng.standard_normal((steps, envs), np.float32),
        terminated=rng.random((steps, envs), np.float32) < 0.02,
    )
    return path


def select_step(page: Page, turn: int) -> None:
    """A click on the map."""
    stop = page.locator(TIMELINE).first.evaluate("chart => chart.layout.xaxis.range[1]")
    page.mouse.click(*map_place(page, turn % 2, stop * (turn + 1) / (REPEATS + 2)))


def colour(page: Page, turn: int) -> None:
    """A click on a dimension in the table of columns."""
    page.get_by_role("button", name=f"obs[{turn % FEATURES}]").click()


def select_episode(page: Page, turn: int) -> None:
    """A click on a row of the table."""
    page.locator(".bv-episodes td button").nth(turn + 1).click()


def sort_episodes(page: Page, turn: int) -> None:
    """By return, down and up by turns."""
    page.get_by_role("button", name="Return").click()


ACTS = {
    "Zoom on the map": ("", zoom),
    "Step selection on the map": ("", select_step),
    "Colouring by a dimension": ("", colour),
    "Episode selection": ("episodes", select_episode),
    "Sorting episodes": ("episodes", sort_episodes),
}


def first_visit(browser: Browser, link: str) -> float:
    """The seconds until a page that nobody has seen yet is drawn."""
    with browser.new_page() as page:
        page.set_default_timeout(300_000)
        began = time.perf_counter()
        page.goto(link)
        page.wait_for_selector(TIMELINE)
        settle(page)
        return time.perf_counter() - began


def measure(browser: Browser, app: App, path: Path) -> dict[str, tuple[float, int]]:
    """The seconds that each act takes on a file, and the bytes that are sent for it."""
    query = urlencode({"token": app.token, "entry": app.upload(path)[0]})
    first_visit(browser, f"{app.url}/slices?{query}")  # Waits for the checks.
    measured = {
        f"First visit to {name}": (first_visit(browser, f"{app.url}/{where}?{query}"), 0)
        for name, where in (("the Overview", ""), ("Episodes", "episodes"))
    }
    for name, (where, act) in ACTS.items():
        with browser.new_page() as page:
            page.set_default_timeout(120_000)
            measured[name] = time_act(page, f"{app.url}/{where}?{query}", act)
    return measured


def main(folder: Path) -> None:
    """Prints the table."""
    heading("Steps × envs", "Time", "Beside", "Its time", "Ratio", "Most sent")
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        App(Path(scratch, "workspace")) as app,
        chromium() as browser,
    ):
        small = measure(browser, app, write_rollout(Path(scratch, "small.npz"), *SMALL))
        for steps, envs in LARGE:
            large = measure(browser, app, write_rollout(Path(scratch, f"{envs}.npz"), steps, envs))
            for name, (seconds, sent) in large.items():
                size = f"{sent // 1000} kB" if sent else ""
                beside(f"{name}, {steps:,} × {envs:,}", seconds, "250 × 4", small[name][0], size)
