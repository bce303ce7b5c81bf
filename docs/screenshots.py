"""Makes docs/images/*.png from the running app: `python docs/screenshots.py`."""

import pickle
import sys
import tempfile
from collections import deque
from pathlib import Path

import numpy as np
from playwright.sync_api import Page, sync_playwright

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.browser.chromium import find
from tests.browser.conftest import QUIET
from tests.browser.screen import SAMPLES, TIMELINE, settle
from tests.server.running import App

IMAGES = Path(__file__).parent / "images"
WINDOW = {"width": 1440, "height": 1110}
# The image's name, the page, the sample, the theme and the height.
SHOTS = [
    ("overview", "", "empty_minibatch.pkl", "light", 868),
    ("map", "", "silent_gae_leak.pkl", "light", 790),
    ("slices", "slices", "endless_loop.pkl", "light", 780),
    ("timesteps", "timesteps", "wrong_width.pkl", "dark", 780),
    ("responses", "", "silent_retokenized.pkl", "light", 1110),
]


def save(page: Page, name: str, height: int) -> None:
    """Saves the top of the page, once it is drawn."""
    page.wait_for_selector(f"{TIMELINE}, .bv-rows")
    page.mouse.move(WINDOW["width"] - 1, height - 1)
    settle(page)
    page.wait_for_timeout(500)
    page.screenshot(path=IMAGES / f"{name}.png", clip={"x": 0, "y": 0, **WINDOW, "height": height})


def write_catch(path: Path) -> Path:
    """Episodes of Catch, in which a paddle that often errs moves under a falling ball."""
    rng, side, rows = np.random.default_rng(0), 16, []
    for _ in range(24):
        ball, paddle = rng.integers(side), side // 2
        for height in range(rng.integers(5), side - 1):
            image = np.full((side, side, 3), 24, np.uint8)
            image[height, ball] = 250, 190, 80
            image[-1, max(paddle - 1, 0) : paddle + 2] = 110, 160, 230
            move = np.sign(ball - paddle) if rng.random() < 0.4 else rng.integers(-1, 2)
            value = 1 - 2 * np.tanh(abs(ball - paddle) / (side - height))
            paddle = int(np.clip(paddle + move, 0, side - 1))
            is_last = height == side - 2
            reward = (1.0 if abs(ball - paddle) <= 1 else -1.0) if is_last else 0.0
            rows.append((image, move + 1, reward, value, is_last))
    names = ("obs", "actions", "rewards", "values", "terminated")
    np.savez(path, **dict(zip(names, map(np.array, zip(*rows, strict=True)), strict=True)))
    return path


def write_replay(path: Path) -> Path:
    """A replay buffer of nameless `(s, a, r, s2, done)` tuples, from a pole on a cart."""
    rng, buffer = np.random.default_rng(0), deque(maxlen=1000)
    state = rng.uniform(-0.05, 0.05, 4)
    for _ in range(1000):
        _, speed, angle, spin = state
        action = int(rng.integers(2))
        push = 2 * action - 1
        after = state + 0.02 * np.array([speed, 9.8 * push, spin, 15.8 * angle - 14.6 * push])
        done = bool(abs(after[2]) > 0.21)
        buffer.append((state.astype(np.float32), action, 1.0, after.astype(np.float32), done))
        state = rng.uniform(-0.05, 0.05, 4) if done else after
    path.write_bytes(pickle.dumps(buffer))
    return path


def main() -> None:
    """Starts the app on a scratch workspace, and takes each picture."""
    executable = find()
    with tempfile.TemporaryDirectory() as scratch, App(scratch) as app, sync_playwright() as driver:
        browser = driver.chromium.launch(executable_path=executable, args=QUIET)
        page = browser.new_page(viewport=WINDOW, device_scale_factor=1.5)
        page.goto(app.link)
        for name, path, sample, theme, height in SHOTS:
            page.emulate_media(color_scheme=theme)
            page.goto(f"{app.url}/{path}?entry={app.upload(SAMPLES / sample)[0]}")
            save(page, name, height)
        page.emulate_media(color_scheme="light")
        replay = app.upload(write_replay(Path(scratch, "replay_buffer.pkl")))[0]
        page.goto(f"{app.url}/?entry={replay}")
        save(page, "replay", 868)
        catch = app.upload(write_catch(Path(scratch, "catch.npz")))[0]
        page.goto(f"{app.url}/episodes?entry={catch}&step=46")
        save(page, "episodes", 760)
        page.goto(f"{app.url}/live")
        page.get_by_role("button", name="A live demo stream").click()
        page.get_by_text("12 batches").wait_for()
        page.get_by_role("button", name="First bad batch").click()
        page.get_by_text("Selected batch").wait_for()
        save(page, "live", 700)


if __name__ == "__main__":
    main()
