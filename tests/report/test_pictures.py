"""The map, the columns' values and the evidence, as far as a report's privacy allows."""

import numpy as np
import pytest

import batchviz
from batchviz.app_files import APP_ROOT
from batchviz.checks.evidence import Evidence
from batchviz.figures.style import unpacked
from tests.registries import temporary_plugins
from tests.report.reading import Page, figures, laid_bare, spellings, written

SECRET = 7654.25
REWARDS = np.array([[1, 2], [SECRET, 4], [5, 6]])


@pytest.fixture
def diagnosis():
    def big_reward(batch):
        """A reward is big."""
        rewards = batch["rewards"]
        evidence = Evidence.of("Rewards <b>by step", "step", range(6), {"`rewards`": rewards})
        yield batchviz.Finding("A reward is big", where=[int(rewards.argmax())], evidence=evidence)

    columns = {"rewards": REWARDS, "values": -REWARDS, "dones": REWARDS == 4}
    with temporary_plugins():
        batchviz.define_check("big-reward", severity="error", safe_titles=True)(big_reward)
        yield batchviz.check(columns, time_axis=0)


def test_a_default_report_has_the_map_with_its_marks_but_no_values(diagnosis, tmp_path):
    path = written(tmp_path, diagnosis, view={"dimension": "values"})
    heatmap, *marks = figures(path.read_text())[0]["map"]["data"]
    assert not unpacked(heatmap["z"]).any()
    assert {mark["name"]: mark["x"][0] for mark in marks} == {"episode end": 1.5, "error": 1}
    assert "by step" not in Page(path.read_text()).text
    assert not [text for text in spellings(SECRET) if text in laid_bare(path)]
    assert batchviz.check(path).findings[0].evidence is None


def test_with_the_data_it_has_colours_histograms_and_evidence(diagnosis, tmp_path):
    html = written(tmp_path, diagnosis, with_data=True, view={"dimension": "values"}).read_text()
    assert unpacked(figures(html)[0]["map"]["data"][0]["z"]).tolist() == (-REWARDS.T).tolist()
    assert "Rewards <b>by step" in Page(html).text
    assert "-7654" in Page(html).text


def test_a_default_report_names_the_mistake_but_not_how_large_it_is(tmp_path):
    diagnosis = batchviz.check(APP_ROOT / "sample_data/silent_gae_leak.pkl")
    detail = batchviz.check(written(tmp_path, diagnosis)).findings[0].detail
    assert "no cut at episode ends" in detail
    assert ("%" in diagnosis.findings[0].detail, "%" in detail) == (True, False)


def test_a_notebook_shows_the_map_and_the_evidence(diagnosis):
    page = Page(diagnosis._repr_html_())
    alts = [attributes["alt"] for name, attributes in page.elements if name == "img"]
    assert alts[:2] == ["Rewards <b>by step", f"Map: {diagnosis.verdict}"]
