"""Bugs that do not crash: each is named by one leading finding, and no look-alike raises any."""

import json
from functools import cache

import numpy as np
import pytest

import batchviz
from tests.checks import planting
from tests.conftest import DATA

SEEDS = (0, 1, 2)
bugs, look_alikes = cache(planting.bugs), cache(planting.look_alikes)
SAVED = json.loads((DATA / "silent/manifest.json").read_text())


def alarms(source, **settings):
    diagnosis = batchviz.check(source, **settings)
    assert not any(result.failures for result in diagnosis.results)
    return [finding for finding in diagnosis.findings if finding.severity.is_fault]


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", bugs(0))
def test_one_bug_gives_one_leading_finding(name, seed):
    batch, code, words = bugs(seed)[name]
    leading = [finding for finding in alarms(batch) if not finding.cause]
    assert [finding.code for finding in leading] == [code], [f.message for f in leading]
    assert words in leading[0].message
    assert leading[0].hint
    assert leading[0].evidence


@pytest.mark.parametrize("seed", SEEDS)
@pytest.mark.parametrize("name", look_alikes(0))
def test_a_look_alike_raises_nothing(name, seed):
    assert [finding.message for finding in alarms(look_alikes(seed)[name])] == []


@pytest.mark.parametrize("case", SAVED, ids=lambda case: case["file"])
def test_a_saved_rollout(case):
    pairs = zip(case["args"][::2], case["args"][1::2], strict=True)
    settings = {
        k[2:].replace("lambda", "lambda_"): v if k == "--rule" else json.loads(v) for k, v in pairs
    }
    codes = {finding.code for finding in alarms(DATA / "silent" / case["file"], **settings)}
    if case["expect"]:
        assert codes & set(case["expect"]["codes"])
    else:
        assert codes <= set(case.get("may_raise", ()))


def test_the_evidence_of_a_missing_cut_is_gae_itself():
    table = planting.collect()
    (finding,) = alarms(bugs(0)["across time limits"][0])
    stored, recomputed = finding.evidence.curves
    (env,) = (int(word) for word in finding.evidence.x_label.split() if word.isdecimal())
    times = [int(t) for t in finding.evidence.x]
    right = table["advantages"][times, env]
    # The final observation's value is not stored, so the step's own stands in for it.
    assert recomputed.values == pytest.approx(right, abs=0.2)
    assert stored.values != pytest.approx(right, abs=0.2)


def test_infinity_and_nan_are_each_named_where_they_are():
    table = planting.buffer(planting.collect())
    table["rewards"][[10, 60]] = float("inf"), float("nan")
    (finding,) = alarms(table)
    assert finding.title == "`rewards` is infinite at step 10, and NaN at step 60"


def test_a_given_gamma_is_held_against_the_fitted_one():
    (finding,) = alarms(planting.collect(), gamma=0.9)
    assert "They fit gamma 0.97 and lambda 0.9." in finding.detail


def test_a_large_batch_is_sampled_from_all_its_envs():
    table = {name: np.concatenate([each] * 80) for name, each in planting.collect().items()}
    table["log_probs"][:, -1] = np.exp(table["log_probs"][:, -1])
    (finding,) = (each for each in alarms(table) if each.code == "log-prob-mismatch")
    assert finding.title.endswith(", and maybe more")
    assert finding.where.min() == 3 * 80 * planting.STEPS
