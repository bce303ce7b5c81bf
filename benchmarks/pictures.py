"""The map, the columns and the episodes in Chromium: `python -m benchmarks pictures`.

Each act is timed on a rollout of a thousand steps. For two of ten million, the table gives ratios.
"""

import tempfile
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil
from playwright.sync_api import Page

from benchmarks.browser import STOPWATCH, zoom
from benchmarks.timing import heading, row, spelled
from benchmarks.visitor import chromium
from tests.browser.screen import TIMELINE, map_place, settle
from tests.server.running import App

# Steps in each env, and envs.
SIZES = [(250, 4), (2_500_000, 4), (2442, 4096)]
FEATURES, TURNS = 4, 6
# The seconds that the visitor waits, and the CPU seconds that are spent meanwhile.
Cost = tuple[float, float]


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
    page.mouse.click(*map_place(page, turn % 2, stop * (turn + 1) / (TURNS + 2)))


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
    "": {"Zoom": zoom, "Step selection": select_step, "Colouring by a dimension": colour},
    "episodes": {"Episode selection": select_episode, "Sorting episodes": sort_episodes},
}


def cpu_seconds() -> float:
    """The CPU time of the app and of Chromium so far."""
    total = 0.0
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            total += sum(child.cpu_times()[:2])
    return total


def visit(page: Page, link: str) -> Cost:
    """Opens a page, and waits until it is drawn."""
    began, cpu = time.perf_counter(), cpu_seconds()
    page.goto(link)
    page.wait_for_selector(TIMELINE)
    settle(page)
    return time.perf_counter() - began, cpu_seconds() - cpu


def perform(page: Page, act: Callable[[Page, int], None], turn: int) -> Cost:
    """Does an act, and waits until the server's new figure is drawn."""
    page.wait_for_timeout(400)
    page.locator(TIMELINE).first.evaluate(STOPWATCH)
    cpu = cpu_seconds()
    act(page, turn)
    seconds = page.wait_for_function("window.took").json_value()
    settle(page)
    return seconds, cpu_seconds() - cpu


def report(name: str, costs: list[Cost]) -> None:
    """One row: the cost on the small rollout, and how many times that it is on each large one."""
    (seconds, cpu), *large = costs
    ratios = (f"{its / seconds:.2f} ({its_cpu / cpu:.2f})" for its, its_cpu in large)
    row(name, f"{spelled(seconds)} ({spelled(cpu)})", *ratios)


def compare(pages: list[Page], links: list[str]) -> None:
    """Prints each act's cost. The rollouts take turns, so that all meet the same noise."""
    sides = list(zip(pages, links, strict=True))
    for page, link in sides:
        visit(page, link.format("slices"))  # Waits for the checks.
    for where, acts in ACTS.items():
        first = [visit(page, link.format(where)) for page, link in sides]
        report(f"First visit to {where.title() or 'the Overview'}", first)
        for name, act in acts.items():
            turns = [[perform(page, act, turn) for page in pages] for turn in range(TURNS)]
            report(name, np.median(turns, axis=0).tolist())


def main(folder: Path) -> None:
    """Prints the table."""
    heading("Time (CPU time)", *(f"{steps:,} steps × {envs:,} envs" for steps, envs in SIZES))
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        App(Path(scratch, "workspace")) as app,
        chromium() as browser,
    ):
        pages, links = [], []
        for steps, envs in SIZES:
            (entry,) = app.upload(write_rollout(Path(scratch, f"{steps}.npz"), steps, envs))
            links.append(f"{app.url}/{{}}?token={app.token}&entry={entry}")
            pages.append(browser.new_page())
            pages[-1].set_default_timeout(300_000)
        compare(pages, links)
