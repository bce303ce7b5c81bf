"""`batchviz run` on training scripts in several styles, each with bugs and honest look-alikes."""

import pytest

from tests.peers.audited_variants import BUGS, HONEST, audited
from tests.peers.launching import supervise, train, weights


@pytest.fixture(scope="module")
def results_of(tmp_path_factory):
    """Runs all variants of a script in one job, when the first of them is asked for."""
    jobs = {}

    def results_of(script, variant):
        if script not in jobs:
            variants = [*HONEST[script].split(), *BUGS[script]]
            jobs[script] = audited(tmp_path_factory.mktemp("job"), script, variants)
        job, results = jobs[script]
        assert "The probe failed" not in job.stderr
        assert "could not be matched" not in job.stderr
        return results[variant]

    return results_of


def causes(results):
    findings = (finding for result in results for finding in result.findings)
    return [each for each in findings if each.severity.is_fault and not each.cause]


@pytest.mark.parametrize(
    ("script", "variant"), [(script, name) for script in HONEST for name in HONEST[script].split()]
)
def test_an_honest_variant_is_audited_and_clean(results_of, script, variant):
    results = results_of(script, variant)
    assert [finding.message for finding in causes(results)] == []
    audit = results[-1].batch.context["audit"]
    assert audit["losses"]
    if script != "reinforce.py":  # It keeps neither observations nor actions.
        assert {"observation", "action", "reward"} <= {each["role"] for each in audit["columns"]}
        assert audit["minibatches"] or variant == "grid"  # No value there tells its row.


@pytest.mark.parametrize(("script", "variant"), [(s, name) for s in BUGS for name in BUGS[s]])
def test_a_bug_is_the_first_finding(results_of, script, variant):
    code, words = BUGS[script][variant]
    first, *_ = causes(results_of(script, variant))
    assert (first.code, words in first.message) == (code, True), first.message


def test_a_job_keeps_its_weights_and_is_told_what_was_audited(tmp_path):
    job = supervise(tmp_path, "audited/ppo_arrays.py", "dropout")
    assert job.stdout.strip() == weights(train(tmp_path, "audited/ppo_arrays.py", "dropout"))
    assert job.returncode == 1
    assert job.stderr.count("✖ The ratio is not 1") == 1
    for line in (
        "batchviz: audited update 1 of the script",
        "Audited 3 of 4 updates: 1, 2 and 4.",
        "`actions` (action), `rewards` (reward) and `dones` (episode start).",
        "Incident, 3 times: The ratio is not 1 in the first minibatch [ratio-not-one]",
    ):
        assert line in job.stderr
