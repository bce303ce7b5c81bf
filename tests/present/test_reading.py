"""Every interface says how a batch was read, and the user's word is marked as theirs."""

import json

import numpy as np
import pytest

import batchviz
from batchviz.diagnosis import Settings, diagnose
from batchviz.diagnosis.diagnosing import Contents, check_contents
from batchviz.model import SettingsError
from batchviz.model.schema import CHOICES, COUNTS
from batchviz.present.coverage import coverage_rows
from batchviz.present.reading import LABELS, readings
from batchviz.present.terminal import diagnosis_lines, plain_text, rendered
from batchviz.report import html_report, markdown_summary
from batchviz.ui.controls_named import with_controls
from tests.present.test_places import tuples, walk
from tests.report.reading import written
from tests.ui.reading import words


@pytest.fixture
def steps():
    return tuples(np.random.default_rng(0), 30, 1)[0]


def test_each_interface_shows_a_guess(steps):
    diagnosis = batchviz.check(steps)
    pages = map(words, (html_report(diagnosis), diagnosis._repr_html_()))
    for text in (plain_text(diagnosis), markdown_summary(diagnosis), *pages):
        assert "Read as" in text
        assert "a list of steps" in text
        assert "reward = field 2" in text
    assert "field 3 is the following row" in words(html_report(diagnosis))


def test_usual_names_are_shown_only_on_request():
    diagnosis = batchviz.check(walk(np.random.default_rng(0), 30))
    assert "reward =" not in plain_text(diagnosis)
    verbose = rendered(diagnosis_lines(diagnosis, verbose=True))
    assert "reward = `rewards`: its name says so [--assume reward=rewards]" in verbose


def test_each_option_shown_gives_the_same_reading(steps):
    guessed = [reading for reading in readings(batchviz.check(steps).worst) if reading.option]
    assume = dict(each.option.removeprefix("--assume ").split("=") for each in guessed)
    chosen = readings(batchviz.check(steps, assume=assume).worst)
    assert [each.text for each in chosen] == [each.text for each in guessed]
    assert {each.reason for each in chosen} == {"you said so"}


def test_a_choice_without_effect_is_refused_or_in_the_app_marked():
    table, assume = walk(np.random.default_rng(0), 30), {"container": "records"}
    with pytest.raises(SettingsError, match="`container=records` does not apply"):
        batchviz.check(table, assume=assume)
    result = diagnose(table, Settings(assume=assume)).worst
    (given,) = (each for each in readings(result) if each.is_given)
    assert given.reason == "you said so, but it does not apply to this batch"


def test_every_decision_has_a_control():
    assert LABELS.keys() == {*CHOICES, *COUNTS, "axes", "gamma", "lambda"}


def test_json_has_the_schema(steps):
    batch = batchviz.check(steps, gamma=0.9, assume={"flags": "first"}).worst.to_dict()
    schema = json.loads(json.dumps(batch["schema"], allow_nan=False))
    assert schema["flags"] == {"value": "first", "source": "user", "reason": "you said so"}
    assert (schema["gamma"]["value"], schema["reward"]["value"]) == (0.9, "2")


def test_a_reading_in_doubt_is_not_healthy_until_it_is_settled(steps):
    batch = batchviz.check(steps).worst.batch.decided({}, "field 1 could as well be the reward")
    result = check_contents(Contents([batch]), Settings(), "batch").worst
    assert result.verdict.startswith("no fault found, but field 1 could as well be the reward")
    assert coverage_rows(result)[1].text.endswith("settle it with `--role reward=COLUMN`")
    assert result.with_settings(Settings(roles={"reward": "2"})).is_healthy


def test_a_report_keeps_its_senders_reading(steps, tmp_path):
    report = written(tmp_path, batchviz.check(steps, assume={"flags": "first"}))
    (flags,) = (each for each in readings(batchviz.check(report).worst) if each.key == "flags")
    assert (flags.value, flags.is_given) == ("first", False)
    assert batchviz.check(report, assume={"flags": "first", "container": "records"}).results
    with pytest.raises(SettingsError, match="keeps the sender's `flags`"):
        batchviz.check(report, assume={"flags": "last"})


@pytest.mark.parametrize(
    ("message", "in_the_app"),
    [
        ("a slicing rule (--rule and --size)", "a slicing rule (“Timeline › Cut by”)"),
        ("--gamma and --lambda", "“Read as › gamma” and “Read as › lambda”"),
        ("values (--role value=COLUMN)", "values (“Read as › value”)"),
        ("with `--role episode_start=`.", "with “Read as › episode start”."),
        ("Try --assume axes=env,time.", "Try “Read as › axes”."),
        ("(`--time-axis`, if so)", "(“Read as › axes”, if so)"),
        ("`my--size` needs --plugin", "`my--size` needs --plugin"),
    ],
)
def test_the_app_names_its_controls(message, in_the_app):
    assert with_controls(message) == in_the_app
