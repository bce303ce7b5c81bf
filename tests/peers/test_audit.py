"""`batchviz run` on training scripts in several styles, each with bugs and honest look-alikes."""

import pytest

from tests.peers.audited_variants import BUGS, HONEST, audited
from tests.peers.launching import (
    BATCHVIZ,
    SCRIPTS,
    launch,
    loopback_only,
    supervise,
    train,
    weights,
)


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
    if script not in ("reinforce.py", "a2c.py"):  # They keep neither observations nor actions.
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
        "Audited updates 1, 2 and 4, of 4.",
        "`actions` (action), `rewards` (reward) and `dones` (episode start).",
        "Incident, 3 times: The ratio is not 1 in the first minibatch, at ",
    ):
        assert line in job.stderr


@pytest.mark.parametrize(
    ("variant", "line"),
    [
        ("eager", "Audited updates 1 and 2, of 3."),
        ("compiled", "losses and weights, as the script uses `torch.compile`."),
    ],
)
def test_delicate_uses_of_torch_are_not_disturbed(tmp_path, variant, line):
    job = supervise(tmp_path, "audited/delicate.py", variant)
    assert weights(job) == weights(train(tmp_path, "audited/delicate.py", variant))
    assert (line in job.stderr, "TracerWarning" in job.stderr) == (True, False), job.stderr
    assert "The probe failed" not in job.stderr


def test_each_process_of_torchrun_is_audited(tmp_path):
    options = ["--nproc-per-node=2", "--master-addr=127.0.0.1"]
    script = SCRIPTS / "audited/ppo_arrays.py"
    job = launch([*BATCHVIZ, "run", "torchrun", *options, script, "broadcast"], tmp_path)
    assert (job.returncode, job.stderr.count("✖")) == (1, 1), job.stderr
    assert "Incident, 6 times: On the way to the loss" in job.stderr
    assert "--run ppo_arrays-" in job.stderr


@pytest.mark.parametrize("arguments", [("ppo", 1), ("lstm", 0)])
def test_stock_rllib_is_matched_and_clean(tmp_path, arguments):
    assert loopback_only()
    job = supervise(tmp_path, "audited/rllib_stock.py", *arguments)
    assert "`default_policy.rewards` (reward)" in job.stderr
    assert "No fault found in what was checked: 512 steps, 2 audited batches" in job.stderr
