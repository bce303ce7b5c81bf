"""Every place that shows a verdict says what it covers, and none claims more."""

import json
from dataclasses import replace

import numpy as np
import pytest

import batchviz
from batchviz.checks import CHECKS, Check, Finding, Severity
from batchviz.model.notes import Note, Pin
from batchviz.report import html_report
from batchviz.slicing import RULES
from batchviz.ui.navigation import PAGES
from tests.conftest import DATA
from tests.report.reading import written
from tests.ui.reading import text, words

HALF_KNOWN, NO_CUT = DATA / "found/half_known.npz", DATA / "found/odd_nocut.npz"
ROLES = {"observation": "sensor", "reward": "payoff", "done": "fin", "advantage": "gae_hat"}
WITHOUT_VALUE = {"roles": ROLES | {"value": ""}, "gamma": 0.97, "lambda_": 0.9}
ONE_ROLE = {"roles": {"reward": "", "action": ""}}
WITH_VALUE = WITHOUT_VALUE | {"roles": ROLES | {"value": "critic"}}


@pytest.fixture
def shown(run_app, stored):
    """What a page of the app, the report or the notebook says of a file under some settings."""

    def show(place, path, settings):
        if place in PAGES:
            return words(text(run_app(place, entry=stored(path), settings=json.dumps(settings))))
        diagnosis = batchviz.check(path, **settings)
        return words(html_report(diagnosis) if place == "report" else diagnosis._repr_html_())

    return show


@pytest.mark.parametrize("place", ["overview", "slices", "report", "notebook"])
def test_a_verdict_says_what_it_covers(shown, place):
    said = shown(place, NO_CUT, WITHOUT_VALUE)
    assert "but a check that was asked for could not run" in said
    assert "Checked: lengths, shapes" in said
    assert "Healthy" not in said
    assert "advantages are checked" not in said

    said = shown(place, HALF_KNOWN, ONE_ROLE)
    assert "No fault found, but too few roles are known" in said
    assert "Healthy" not in said


@pytest.mark.parametrize("place", ["overview", "report", "notebook"])
def test_a_fault_comes_with_what_was_not_checked(shown, place):
    said = shown(place, NO_CUT, WITH_VALUE)
    assert "at 490 steps" in said
    checked = said.partition("Checked: lengths, shapes, NaN")[2].partition("? Not checked: slicing")
    assert "advantages" in checked[0]
    assert checked[1]


def test_no_finding_at_a_step_does_not_clear_it(shown):
    said = shown("timesteps", NO_CUT, WITHOUT_VALUE)
    assert "No finding at this step. ? Not checked: slicing, advantages" in said
    assert "too few roles are known" in shown("timesteps", HALF_KNOWN, ONE_ROLE)


def test_the_menu_of_batches_has_each_verdict(run_app, stored):
    batch = {"obs": np.arange(5.0), "actions": np.ones(5), "rewards": np.ones(5)}
    policies = {"a": batch, "b": {"obs": np.arange(5.0), "ctrl": np.ones(5), "pay": np.ones(5)}}
    app = run_app(entry=stored({"type": "MultiAgentBatch", "policy_batches": policies}), batch="0")
    assert app.main.selectbox[0].options == [
        "✔ Batch 0, policy a: healthy; slicing not checked",
        "? Batch 0, policy b: no fault found, but too few roles are known; slicing not checked",
    ]
    assert "in all: no fault found, but too few roles are known" in text(app)


def test_compare_loses_no_finding_to_a_check_that_did_not_run(run_app, stored, tmp_path):
    columns = dict(np.load(NO_CUT))
    names = {"sensor": "obs", "payoff": "rewards", "fin": "dones", "gae_hat": "advantages"}
    unchecked = {names.get(name, name): values for name, values in columns.items()}
    checked = {"values": unchecked.pop("critic")} | unchecked
    settings = json.dumps({"gamma": 0.97, "lambda_": 0.9})
    app = run_app("compare", other=stored(checked), entry=stored(unchecked), settings=settings)
    said = words(text(app))
    assert "checked on one side advantage-mismatch" in said
    assert "finding lost" not in said


def test_compare_names_the_values_that_it_could_not_compare(run_app, stored, tmp_path):
    batch = {"obs": np.arange(5.0), "actions": np.ones(5), "rewards": np.ones(5)}
    report = stored(written(tmp_path, batchviz.check(batch | {"rewards": np.arange(5.0)})))
    said = words(text(run_app("compare", entry=stored(batch), other=report)))
    assert "No change found" in said
    assert "Values not compared: obs actions rewards" in said


@pytest.fixture
def foreign_report(tmp_path):
    """A report from a process that had a check and a slicing rule which this one lacks."""

    def big_bonus(context):
        yield Finding("A bonus is too big", where=np.array([3]), column="rewards")

    check = Check("big-bonus", Severity.ERROR, "It is big.", "It hurts.", "Clip it.", big_bonus)
    batch = {"obs": np.arange(8.0), "actions": np.ones(12), "rewards": np.arange(12.0)}
    pins = [Pin("slice", start=2, settings='{"rule":"ours"}'), Pin("finding", code="big-bonus")]
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(CHECKS, check.code, replace(check, safe_titles=True))
        patch.setitem(RULES, "ours", replace(RULES["fixed"], name="ours"))
        diagnosis = batchviz.check(batch, rule="ours", size=4)
        notes = [Note(text="See this", pin=pin) for pin in pins]
        return written(tmp_path, diagnosis, notes=notes, view={"slice": "2"})


@pytest.mark.parametrize("page", PAGES)
def test_a_report_with_an_unknown_check_and_rule_draws(run_app, stored, foreign_report, page):
    entry = stored(foreign_report)
    said = text(run_app(page, entry=entry, other=entry, step="3"))
    assert 'role="alert"' not in said
    if page in ("overview", "slices", "timesteps"):
        assert "A bonus is too big" in said
    if page == "overview":
        assert "Minibatch 2 is empty" in said
    if page == "share":
        assert said.count('bv-note">See this') == 2


def test_such_a_report_can_be_passed_on(foreign_report):
    received = batchviz.check(foreign_report)
    for html in (html_report(received), received._repr_html_()):
        assert "big-bonus · recorded, not recomputed" in words(html)
        assert "Minibatch 2 is empty" in words(html)
