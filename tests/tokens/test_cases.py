"""What verl, TRL, slime and others save is read rightly, and each planted fault is named."""

import pytest

import batchviz
from batchviz.present.responses.listing import shown_groups
from tests.tokens.batches import CASES, TOKENS, settings_of

HEALTHY = [case for case in CASES if not case["expect"]]
FAULTY = [case for case in CASES if case["expect"]]
# The manifest names the first row of a slip that moves all, and we the first that shows it.
MOVES_EVERY_ROW = "bug_trl_advantages_out_of_step.pt.gz"


def result_of(case):
    (result,) = batchviz.check(TOKENS / case["file"], **settings_of(case)).results
    assert result.failures == {}
    return result


@pytest.mark.parametrize("case", HEALTHY, ids=lambda case: case["file"])
def test_a_healthy_batch(case):
    result = result_of(case)
    assert result.is_healthy
    assert result.batch.responses.count == case["responses"]
    assert result.batch.steps == (case["timesteps"] or case["responses"])
    if "reward_sum" in case:
        assert result.batch.reward_sum == pytest.approx(case["reward_sum"], abs=1e-3)


@pytest.mark.parametrize("case", FAULTY, ids=lambda case: case["file"])
def test_a_planted_fault_is_the_one_cause(case):
    (cause,) = (f for f in result_of(case).findings if f.severity != "note" and not f.cause)
    assert cause.code in case["expect"]["codes"]
    if cause.unit == "slice":
        return
    assert cause.column == case["column"]
    if "first_sample" in case and case["file"] != MOVES_EVERY_ROW:
        assert cause.where[0] == case["first_sample"]
    if case.get("first_token") and cause.tokens is not None:
        assert cause.tokens[0, 0] == case["first_token"]


@pytest.mark.parametrize(
    ("file", "estimator"),
    [
        ("verl_grpo.pkl.gz", "GRPO"),
        ("verl_dr_grpo.pkl.gz", "GRPO without the spread"),
        ("verl_rloo.pkl.gz", "RLOO"),
        ("verl_reinforce_pp.pkl.gz", "REINFORCE++"),
        ("verl_padded_to_divisor.pkl.gz", "GRPO"),
        ("trl_completions_none_reward.parquet", "GRPO"),
        ("slime_train.pt.gz", "GRPO"),
    ],
)
def test_the_estimator_is_recognised_and_no_discount_is_asked_for(file, estimator):
    (result,) = batchviz.check(TOKENS / file).results
    assert result.schema.value("estimator") == estimator
    assert "advantages" in result.coverage.checked
    assert not result.needs_setting("gamma")


def test_a_micro_batch_says_that_its_advantages_were_not_checked():
    assert (
        "advantages" in batchviz.check(TOKENS / "trl_save_microbatch.pt.gz").worst.coverage.blocked
    )


def test_discounts_do_not_hide_wrong_groups():
    found = batchviz.check(TOKENS / "bug_verl_groups_by_position.pkl.gz", gamma=1, lambda_=1)
    assert found.findings[0].code == "group-advantage"


def test_gae_is_checked_with_no_discounts_and_against_given_ones():
    path = TOKENS / "verl_gae_tools.pkl.gz"
    assert "advantage-mismatch" in batchviz.check(path).worst.passed
    wrong = batchviz.check(path, gamma=0.9, lambda_=0.95).findings[0]
    assert (wrong.code, wrong.detail) == ("advantage-mismatch", "It fits gamma 1 and lambda 0.95.")


@pytest.mark.parametrize("case", CASES[::6], ids=lambda case: case["file"])
def test_a_default_report_keeps_the_findings_and_their_tokens(case, tmp_path, command):
    def places(diagnosis):
        return [
            (f.code, f.severity, f.where.tolist(), f.tokens is not None and f.tokens.tolist())
            for f in diagnosis.findings
        ]

    diagnosis = batchviz.check(TOKENS / case["file"], **settings_of(case))
    command("report", TOKENS / case["file"], *case["args"], "-o", tmp_path / "report.html")
    copy = batchviz.check(tmp_path / "report.html")
    assert places(copy) == places(diagnosis)
    (batch,) = copy.batches
    assert batch.responses.trained_counts.tolist() == (
        diagnosis.batches[0].responses.trained_counts.tolist()
    )
    assert copy.worst.facts == diagnosis.worst.facts
    assert shown_groups(copy.worst).of.tolist() == shown_groups(diagnosis.worst).of.tolist()
    kept = {column.role for column in batch.columns.values() if column.has_values}
    assert kept.isdisjoint({"observation", "action", "prompt", "text:prompt", "text:response"})
