"""The reproduction scripts do on the installed RLlib what the plans predict."""

import random
import resource
import subprocess
import sys
from pathlib import Path

import pytest

from batchviz.report.script import reproduction_script
from batchviz.slicing import RULES, Geometry, audit, plan
from tests.slicing.geometries import healthy, parameters

MEMORY = 4 << 30
SECONDS = 120


def run_alone(made, tmp_path, python=sys.executable):
    script = tmp_path / "reproduce.py"
    script.write_text(reproduction_script(made))
    return subprocess.run(
        [python, "-I", script],
        capture_output=True,
        text=True,
        timeout=SECONDS,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (MEMORY, MEMORY)),
    )


def run_here(made):
    """Return the script's variables, and the exception that ended it."""
    scope = {}
    try:
        exec(reproduction_script(made), scope)
    except Exception as error:
        return scope, error
    return scope, None


def old_ray(name):
    python = Path(__file__).parents[2] / f".venv-{name}" / "bin" / "python"
    if not python.exists():
        pytest.skip("tests/peers/old_ray.sh builds the old releases")
    return python


def test_the_endless_loop_on_ray_1_3(tmp_path):
    made = plan(Geometry.of_lengths([2, 2, 2, 2]), "rllib.legacy_timeslices", size=1)
    result = run_alone(made, tmp_path, old_ray("ray13"))
    assert "in _get_slice_indices" in result.stderr
    assert "TimeoutError" in result.stderr


def test_ray_1_8_leaves_nested_columns_unpadded(tmp_path):
    geometry = Geometry([4, 1, 3, 4], {"obs/0": 12, "obs/1": 12, "rewards": 12}, ["obs"], 4)
    made = plan(geometry, "rllib.loaded_batch", version="1.8.0", size=4)
    assert audit(made).empty.tolist() == [False, False, True]
    result = run_alone(made, tmp_path, old_ray("ray18"))
    assert result.stderr.endswith("AssertionError: empty slices: [2]\n")


def test_the_hang_is_caught_inside_timeslices(tmp_path):
    result = run_alone(plan(Geometry(rows={"obs": 129}), "rllib.timeslices", size=32), tmp_path)
    assert result.returncode == 1
    assert result.stderr.endswith("TimeoutError: RLlib is still slicing after 3 seconds\n")
    assert "in timeslices" in result.stderr


def test_later_shards_of_a_recurrent_batch_are_empty(tmp_path):
    geometry = Geometry([8] * 6, {"obs": 6}, (), 6, "BT", zero_padded=True, max_seq_len=8)
    result = run_alone(plan(geometry, "rllib.shard", num_shards=3), tmp_path)
    assert "slice 1 has len() 16 and rows [0]" in result.stdout
    assert result.stderr.endswith("AssertionError: empty slices: [1, 2]\n")


def test_a_half_padded_batch_has_empty_and_misaligned_minibatches():
    rows = {"obs/0": 12, "obs/1": 12, "rewards": 16}
    geometry = Geometry([4, 1, 3, 4], rows, ["obs/0", "obs/1"], 4, zero_padded=True)
    scope, error = run_here(plan(geometry, "rllib.loaded_batch", size=4))
    assert (scope["empty"], scope["misaligned"]) == ([2], [1])
    assert str(error) == "empty slices: [2]"


def test_a_big_batch_is_rebuilt_exactly():
    seq_lens = random.Random(0).choices([20, 20, 20, 7, 130], k=5_000)
    scope, _ = run_here(plan(Geometry.of_lengths(seq_lens), "rllib.shard", num_shards=2))
    assert scope["batch"]["seq_lens"].tolist() == seq_lens


@pytest.mark.parametrize(
    "rule", [name for name, rule in RULES.items() if "2.61.0" in rule.versions]
)
def test_scripts_fail_exactly_when_predicted(rule):
    for seed in range(150):
        rng = random.Random(f"{rule} {seed}")
        geometry = healthy(rng)
        made = plan(geometry, rule, **parameters(rng, rule, geometry))
        faults = audit(made)
        if faults.outcome == "endless":
            continue
        scope, error = run_here(made)
        case = seed, faults.outcome, error, geometry.to_dict(), made.params
        assert (error is None) == (faults.outcome == "clean"), case
        if faults.outcome == "raising":
            assert type(error).__name__ == made.error, case
        else:
            assert scope["empty"] == faults.empty.nonzero()[0].tolist(), case
        if faults.outcome == "lossy":
            assert (scope["dropped"], scope["repeated"]) == (faults.dropped, faults.repeated), case
