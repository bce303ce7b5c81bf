"""What a visitor does on the screen, for the browser tests, the screenshots and the benchmark."""

from urllib.parse import parse_qsl, urlsplit

from batchviz.app_files import APP_ROOT

SAMPLES = APP_ROOT / "sample_data"
TIMELINE = ".bv-chart[data-drawn]"
_SETTLED = """() => document.querySelector(".stApp").dataset.testScriptState == "notRunning"
    && window.batchvizBridge && "page" in document.body.dataset
    && [...document.querySelectorAll(".bv-chart")].every((chart) => chart.dataset.drawn)"""
_PLACE = """(chart, [lane, row]) => {
    const area = chart.querySelector(".nsewdrag").getBoundingClientRect();
    const [start, stop] = chart.layout.xaxis.range;
    const [, top, bottom] = chart.layout.meta.lanes.find(([name]) => name == lane);
    return [area.left + area.width * (row - start) / (stop - start), area.top + (top + bottom) / 2];
}"""
_MAP_PLACE = """(chart, [row, time]) => {
    const area = chart.querySelector(".xy .nsewdrag").getBoundingClientRect();
    const [start, stop] = chart.layout.xaxis.range;
    const [bottom, top] = chart.layout.yaxis.range;
    const [across, down] = [(time - start) / (stop - start), (row - top) / (bottom - top)];
    return [area.left + area.width * across, area.top + area.height * down];
}"""


def settle(page):
    """Waits until the script has run and every figure is drawn."""
    page.wait_for_selector(".bv-brand")
    page.wait_for_function(_SETTLED)


def turn_to(page, name):
    """Goes to another page of the app."""
    page.get_by_test_id("stSidebar").get_by_role("link", name=name).click()


def address(page):
    """The parameters in the address bar."""
    return dict(parse_qsl(urlsplit(page.evaluate("location.href")).query))


def rows_in_view(page):
    """`[start, stop]` of the first timeline."""
    return page.locator(TIMELINE).first.evaluate("chart => chart.layout.xaxis.range")


def place(page, lane, row):
    """Where a row of a lane of the first timeline is on the screen."""
    return page.locator(TIMELINE).first.evaluate(_PLACE, [lane, row])


def map_place(page, row, time):
    """Where a cell of the first map is on the screen."""
    return page.locator(TIMELINE).first.evaluate(_MAP_PLACE, [row, time])


def enter(page, label, text):
    """Types into a field and confirms it."""
    field = page.get_by_label(label, exact=True)
    field.fill(str(text))
    field.press("Enter")


def choose(page, label, text):
    """Picks the option with this text from a menu."""
    menu = page.get_by_role("combobox", name=label)
    menu.click()
    menu.fill(text)
    menu.page.get_by_role("option", name=text).first.click()


def write_note(page, author, text):
    """Adds a note on the Share page."""
    page.get_by_label("Your name").fill(author)
    page.get_by_label("Note", exact=True).fill(text)
    page.get_by_role("button", name="Add note").click()


def download(button, folder):
    """Clicks a button, and returns the path of what it downloads, under its own name."""
    with button.page.expect_download() as started:
        button.click()
    started.value.save_as(path := folder / started.value.suggested_filename)
    return path
