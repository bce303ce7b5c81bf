"""Planning beside each library's own cutter, and browsing a shuffled plan.

The first two tables give CPU times. The libraries get the cheapest rollout there is, with one
number for an observation.
"""

import json
import tempfile
import time
from collections import deque
from collections.abc import Callable
from pathlib import Path
from urllib.parse import urlencode

import numpy as np
from playwright.sync_api import Page

import batchviz
from batchviz.diagnosis import Result, Settings
from batchviz.figures.maps import Area, batch_map, slices
from batchviz.present.slice_facts import slice_facts
from batchviz.present.slice_table import notable_slices, slice_table
from batchviz.slicing import Geometry, Plan, audit, plan
from batchviz.slicing.sizes import trials
from benchmarks.browser import beside, change_size, time_act, zoom
from benchmarks.pictures import write_rollout
from benchmarks.timing import heading, row, spelled
from benchmarks.visitor import chromium
from tests.server.running import App

# A million rows in episodes of 200 steps on average, cut at the libraries' usual settings.
STEPS, ENVS, EPISODE = 1000, 1000, 200
PARAMS = {
    "sb3.rollout": {"batch_size": 64},
    "sb3.recurrent": {"batch_size": 128},
    "rsl_rl.minibatches": {"num_mini_batches": 4, "num_epochs": 5},
    "rsl_rl.recurrent": {"num_mini_batches": 4, "num_epochs": 5},
    "tianshou.split": {"size": 64, "shuffle": True, "merge_last": True},
    "torchrl.slices": {"batch_size": 1024, "slice_len": 32, "ndim": 2},
    "skrl.shuffled": {"mini_batches": 4},
    "skrl.minibatches": {"mini_batches": 4, "sequence_length": 10},
}
# Steps in each env, and envs. Both fill the screen, so that only the batch's size differs.
SMALL, LARGE = (1000, 16), (625_000, 16)


def cpu_seconds(*works: Callable[[], object], rounds: int = 3) -> list[float]:
    """The least CPU time that each took, run in turns."""
    seconds = [float("inf")] * len(works)
    for _ in range(rounds):
        for index, work in enumerate(works):
            start = time.process_time()
            work()
            seconds[index] = min(seconds[index], time.process_time() - start)
    return seconds


def planning() -> None:
    """From the ends of the episodes to an audited plan, beside one pass of the library's cutter."""
    from tests.peers import cutters

    ends = np.argwhere(np.random.default_rng(0).random((STEPS, ENVS)) < 1 / EPISODE)
    heading("Rule, 1M rows", "Plan", "Plan and audit", "The library's cutter", "Plan's ratio")
    for rule, params in PARAMS.items():
        cutter = cutters.CUTTERS[rule](cutters.Case(STEPS, ENVS, ends))

        def planned(rule: str = rule, params: dict = params) -> Plan:
            return plan(Geometry.of_rollout(STEPS, ENVS, ends), rule, **params)

        own, audited, theirs = cpu_seconds(
            planned,
            lambda planned=planned: audit(planned()).outcome,
            lambda c=cutter, p=params: deque(c.cut(**p), maxlen=0),
        )
        row(f"`{rule}`", *map(spelled, (own, audited, theirs)), f"{theirs / own:,.0f}x faster")


def shuffled_result(steps: int, envs: int) -> Result:
    """A rollout that SB3 cuts into minibatches of 64."""
    rng = np.random.default_rng(0)
    rollout = {
        "rewards": rng.standard_normal((steps, envs), np.float32),
        "terminated": rng.random((steps, envs), np.float32) < 1 / EPISODE,
    }
    return batchviz.check(rollout, time_axis=0, rule="sb3.rollout", size=64).worst


def acts(result: Result) -> dict[str, Callable[[], object]]:
    """What the server works out for each act on the Slices page."""
    cuts, notable = result.plan.cuts, notable_slices(result)

    def page(result: Result, colouring: object, area: Area | None = None) -> object:
        return (
            slice_facts(result),
            batch_map(result, colouring, area=area),
            slice_table(result, notable),
        )

    def resized() -> Result:
        return result.with_settings(Settings(rule="sb3.rollout", size=63, time_axis=0))

    def other_size() -> object:
        other = resized()
        return page(other, slices.by_slice(other, other.plan.cuts))

    return {
        "The whole map": lambda: page(result, slices.by_slice(result, cuts)),
        "A zoom": lambda: page(result, slices.by_slice(result, cuts), Area((200, 900), (0, 16))),
        "Times trained on": lambda: page(result, slices.by_uses(result, cuts)),
        "One minibatch": lambda: page(result, slices.by_one_slice(result, cuts, 99)),
        "Another size": other_size,
        "Its size strip": lambda: trials(resized().plan),
    }


def browsing() -> None:
    """Each act on ten million shuffled rows, beside the same on a small batch."""
    small, large = (acts(shuffled_result(*shape)) for shape in (SMALL, LARGE))
    heading("On the Slices page", "10,000,000 rows", "16,000 rows", "Ratio")
    for name in large:
        on_large, on_small = cpu_seconds(large[name], small[name])
        row(name, spelled(on_large), spelled(on_small), f"{on_large / on_small:.1f}")


def select_minibatch(page: Page, turn: int) -> None:
    """A click in the table, while the map shows only the selected minibatch."""
    page.locator(".st-key-panel-slices td button").nth(turn + 1).click()


def in_the_browser(folder: Path) -> None:
    """The same in Chromium, from the click to the drawn map."""
    settings = json.dumps({"rule": "sb3.rollout", "size": 64})
    page_acts = {
        "A zoom": ({}, zoom),
        "One minibatch": ({"picture": "selected", "slice": 0}, select_minibatch),
        "Another size": ({}, change_size),
    }
    heading("In Chromium, 10,000,000 rows", "Time", "Beside", "Its time", "Ratio", "Most sent")
    with (
        tempfile.TemporaryDirectory(dir=folder) as scratch,
        App(Path(scratch, "workspace")) as app,
        chromium() as browser,
    ):
        paths = (write_rollout(Path(scratch, f"{n}.npz"), n, envs) for n, envs in (SMALL, LARGE))
        entries = [app.upload(path)[0] for path in paths]
        for name, (view, act) in page_acts.items():
            measured = []
            for entry in entries:
                query = urlencode(
                    {"token": app.token, "entry": entry, "settings": settings, **view}
                )
                with browser.new_page() as page:
                    page.set_default_timeout(300_000)
                    measured.append(time_act(page, f"{app.url}/slices?{query}", act))
            (small, _), (large, sent) = measured
            beside(name, large, "16,000 rows", small, f"{sent // 1000} kB")


def main(folder: Path) -> None:
    """Prints the tables."""
    planning()
    browsing()
    in_the_browser(folder)
