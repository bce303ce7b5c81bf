"""The running app, and Chromium to time it with."""

import re
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
from playwright.sync_api import sync_playwright

from tests.browser.chromium import find
from tests.browser.conftest import QUIET
from tests.browser.screen import TIMELINE, settle, turn_to
from tests.server.running import App

# A language model's batch opens on a list of these, and any other on a figure.
RESPONSES = "button.row"


@contextmanager
def chromium():
    executable = find()
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=QUIET)


@contextmanager
def visiting(*paths, workspace=None):
    """A visitor to an app of their own, which was started on these paths."""
    with (
        tempfile.TemporaryDirectory() as scratch,
        App(workspace or scratch, *paths) as app,
        chromium() as browser,
    ):
        yield Visitor(app, browser.new_page())


class Visitor:
    """Each method gives the seconds from an act until its result is on the screen."""

    def __init__(self, app, page):
        self.app, self.page = app, page
        page.set_default_timeout(300_000)
        page.goto(app.link)
        settle(page)

    def upload(self, path):
        self.page.goto(f"{self.app.url}/open")
        settle(self.page)
        with self.page.expect_file_chooser() as chooser:
            self.page.get_by_role("button", name="Choose files").click()
        return self._until(f"{TIMELINE}, {RESPONSES}", lambda: chooser.value.set_files(path))

    def turn_to(self, name, selector):
        return self._until(selector, lambda: turn_to(self.page, name))

    def download_report(self):
        began = time.perf_counter()
        with self.page.expect_download() as download:
            self.page.get_by_role("button", name="Download report").first.click()
        download.value.path()
        return time.perf_counter() - began

    def peaks(self):
        """In MB, the most memory that the server has held, and the most that a worker has."""
        server = psutil.Process(self.app.process.pid)
        own, *workers = (_peak(each) for each in [server, *server.children(recursive=True)])
        return own, max(workers)

    def _until(self, selector, act):
        began = time.perf_counter()
        act()
        self.page.wait_for_function("selector => document.querySelector(selector)", arg=selector)
        seconds = time.perf_counter() - began
        settle(self.page)
        return seconds


def _peak(process):
    status = Path(f"/proc/{process.pid}/status").read_text()
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) // 1024
