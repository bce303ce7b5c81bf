"""A folder that a visitor hands to the app."""

import zipfile

import numpy as np
from playwright.sync_api import expect

from tests.browser.screen import settle


def hand_over(page, folder):
    settle(page)
    with page.expect_file_chooser() as chooser:
        page.get_by_role("button", name="Choose a folder").click()
    chooser.value.set_files(folder)


def test_each_file_has_its_own_size_and_a_zip_in_it_is_read(page, tmp_path):
    (folder := tmp_path / "dump").mkdir()
    rng = np.random.default_rng(0)
    for path, steps in ((folder / "a.npz", 1000), (folder / "b.npz", 100), (tmp_path / "c.npz", 9)):
        np.savez(path, obs=rng.random((steps, 4)), rewards=rng.random(steps))
    with zipfile.ZipFile(folder / "more.zip", "w") as archive:
        archive.write(tmp_path / "c.npz", "c.npz")
    hand_over(page, folder)
    rows = page.locator("tbody tr")
    expect(rows.filter(has_text="healthy")).to_have_count(3)
    # 40 bytes a step, and half a kilobyte of headers.
    expect(rows.filter(has_text="a.npz")).to_contain_text("40.5 kB")
    expect(rows.filter(has_text="b.npz")).to_contain_text("4.5 kB")


def test_a_folder_with_no_data_is_told_so(page, tmp_path):
    (tmp_path / "README.md").write_text("Nothing to see.")
    hand_over(page, tmp_path)
    expect(page.get_by_role("alert")).to_contain_text("This folder holds no data files")
