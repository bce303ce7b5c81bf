"""Which batches form a run, and what a check is told of the earlier ones."""

import gc
import weakref

import numpy as np
import pytest

import batchviz
from batchviz import runs
from batchviz.diagnosis import inputs
from batchviz.runs import BatchRecord, Run, run_key
from tests import synthetic
from tests.registries import temporary_plugins


def table(seed, width=4):
    columns = synthetic.flat(synthetic.rollout(seed, envs=1, width=width))
    del columns["new_obs"]
    return columns


@pytest.fixture
def widening(tmp_path):
    """Three files, in whose last `obs` widens. Sorted as text, it would come first."""
    for number, width in ((8, 4), (9, 4), (10, 5)):
        np.savez(tmp_path / f"batch_{number}.npz", **table(number, width))
    return tmp_path


def codes_by_file(output):
    return [[f["code"] for f in file["batches"][0]["findings"]] for file in output["files"]]


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("jobs", [1, 2])
def test_numbered_files_of_a_folder_are_a_run(command, widening, jobs):
    status, output = command("check", widening, "--json", "--jobs", jobs)
    assert (status, codes_by_file(output)) == (1, [[], [], ["shape-drift"]])


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("jobs", [1, 2])
def test_a_file_is_compared_with_all_before_it_in_any_process(command, tmp_path, jobs):
    for number, seed in enumerate((1, 2, 3, 2, 4)):
        np.savez(tmp_path / f"batch_{number}.npz", **table(seed))
    _, output = command("check", tmp_path, "--json", "--jobs", jobs)
    assert codes_by_file(output) == [[], [], [], ["repeated-steps"], []]


def test_python_sees_the_same_run(widening):
    diagnosis = batchviz.check(widening)
    (finding,) = diagnosis.findings
    assert (finding.code, finding.expected, finding.actual) == ("shape-drift", [4], [5])
    assert diagnosis.worst.label == "Batch 2 (`batch_10.npz`)"


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("jobs", [1, 2])
def test_paths_named_one_by_one_are_checked_on_their_own(command, widening, jobs):
    status, output = command("check", *widening.iterdir(), "--json", "--jobs", jobs)
    assert (status, codes_by_file(output)) == (0, [[], [], []])


@pytest.mark.parametrize(
    ("first", "second", "is_one_run"),
    [
        ("batch_1.pkl", "batch_20.pkl", True),
        ("0001.pkl.gz", "0002.pkl.gz", True),
        ("output-2024-01-31_10-00-00.json", "output-2024-02-01_09-30-00.json", True),
        ("a.bvz", "b.bvz", True),
        ("train_1.pkl", "eval_1.pkl", False),
        ("agent_0.pkl", "agent_1.pkl", False),
        ("a/batch_1.pkl", "b/batch_2.pkl", False),
        ("cartpole.npz", "pendulum.npz", False),
    ],
)
def test_which_names_form_a_run(first, second, is_one_run):
    assert (run_key(first) == run_key(second)) == is_one_run


def test_no_batch_sees_its_own_future_under_other_settings():
    with temporary_plugins():

        @batchviz.define_check("past", severity="note")
        def past(batch, context):
            yield batchviz.Finding(
                "Past", actual=[len(context.run.records), context.settings.gamma]
            )

        first = batchviz.check([table(seed) for seed in range(4)])
        second = first.with_settings(batchviz.Settings(gamma=0.5))
    assert [f.actual for f in first.findings] == [[n, None] for n in range(4)]
    assert [f.actual for f in second.findings if f.code == "past"] == [[n, 0.5] for n in range(4)]


def test_a_long_run_forgets_old_batches_but_not_its_first_shapes():
    later = [BatchRecord("policy", {"obs": (5,)})] * runs.MOST_BATCHES
    run = Run.of([BatchRecord("policy", {"obs": (4,)}), *later])
    assert len(run.records) == runs.MOST_BATCHES
    assert run.latest("policy").first_shapes == {"obs": (4,)}


@pytest.mark.parametrize("arguments", [["check"], ["report", "-o", "r.md"]], ids=" ".join)
def test_one_file_of_a_run_is_in_memory_at_a_time(
    command, widening, tmp_path_factory, monkeypatch, arguments
):
    read, earlier, alive = inputs.Input.read, [], []

    def watched(self, settings):
        gc.collect()
        alive.append(sum(column() is not None for column in earlier))
        contents = read(self, settings)
        earlier.append(weakref.ref(contents.batches[0].columns["obs"]))
        return contents

    monkeypatch.setattr(inputs.Input, "read", watched)
    monkeypatch.chdir(tmp_path_factory.mktemp("output"))
    assert command(*arguments, widening)[0] == 1
    assert alive == [0, 0, 0]
