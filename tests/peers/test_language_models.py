"""Capture on the real TRL and verl.

verl pins libraries that the other peers need newer, so its test runs only where it is installed.
"""

import sys
from importlib.util import find_spec

import numpy as np
import pytest

from batchviz.present.responses.text import captured_tokenizer
from tests.peers.launching import SCRIPTS, diagnoses, faults, launch, supervise

needs_trl = pytest.mark.skipif(not find_spec("trl"), reason="TRL is not installed")


@needs_trl
def test_each_of_trls_generation_batches_is_recorded_whole(tmp_path):
    job = supervise(tmp_path, "trl_tiny.py", "plain", tmp_path / "out")
    results = [each.worst for each in diagnoses(tmp_path)]
    recorded = [each for each in results if each.batch.context["event"] == "record"]
    assert job.returncode == 0, job.stderr
    assert [each.batch.context["step"] for each in recorded] == [0, 2]
    for result in recorded:
        responses, parts = result.batch.responses, result.batch.responses.reward_parts
        assert (result.is_healthy, result.schema.value("estimator")) == (True, "GRPO")
        weighted = parts["reward_parts/threes"] + 2 * parts["reward_parts/brevity"]
        assert responses.rewards == pytest.approx(weighted)
        assert parts["reward_parts/brevity"] == pytest.approx(-responses.lengths / 10)
        assert result.plan.cuts.sizes.tolist() == [4, 4]
        # TRL sorts the responses of an optimizer step by length.
        for index in range(2):
            assert (np.diff(responses.lengths[result.plan.rows_of(index)]) >= 0).all()
        assert captured_tokenizer(result.batch).decode([7, 8]) == "plus is"


@needs_trl
def test_trls_crash_is_explained(tmp_path):
    job = supervise(tmp_path, "trl_tiny.py", "crash", tmp_path / "out")
    assert "`tool_mask` is 1 token too long [column-length]" in job.stderr


@needs_trl
def test_trls_hang_is_saved_with_the_whole_batch(tmp_path):
    supervise(tmp_path, "trl_tiny.py", "hang", tmp_path / "out", options=["--hang-after", "0.25"])
    batches = [each.worst.batch for each in diagnoses(tmp_path)]
    (hung,) = (batch for batch in batches if batch.context["event"] == "hang")
    assert hung.responses.count == 8
    assert "time.sleep(5)" in hung.context["traceback"]


@pytest.mark.skipif(not find_spec("verl"), reason="verl is not installed")
def test_verl_loads_the_hook_as_its_own_plug_in(tmp_path):
    plug_in = "VERL_USE_EXTERNAL_MODULES=batchviz.capture.verl"
    job = launch(["env", plug_in, sys.executable, SCRIPTS / "verl_advantages.py"], tmp_path)
    (diagnosis,) = diagnoses(tmp_path)
    assert (job.returncode, faults(diagnosis)) == (0, [])
    assert (diagnosis.timesteps, diagnosis.reward_sum) == (34, 3.5)
    assert diagnosis.worst.schema.value("estimator") == "GRPO"
