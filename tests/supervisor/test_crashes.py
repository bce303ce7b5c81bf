"""The batches of hand-written trainers, as they are found on the stack of a crash."""

import collections
import dataclasses
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import batchviz
from batchviz.probe import Recorder
from batchviz.probe.watch.stack_search import find_batch
from tests.supervisor.jobs import MARKET, finish

FIELDS = ("state", "action", "reward", "next_state", "done")
Named = collections.namedtuple("Named", FIELDS)
Record = dataclasses.make_dataclass("Record", FIELDS)

STORES = {
    "deque of named tuples": lambda rows: {"memory": collections.deque(Named(*r) for r in rows)},
    "tuples": lambda rows: {"data": rows},
    "ring with free slots": lambda rows: {"data": [*rows, None, None]},
    "short tuples": lambda rows: {"trajectory": [row[:3] for row in rows]},
    "dicts": lambda rows: {"data": [dict(zip(FIELDS, row, strict=True)) for row in rows]},
    "dataclasses": lambda rows: {"inner": SimpleNamespace(data=[Record(*row) for row in rows])},
    "lists, in mid-step": lambda rows: {
        "states": [row[0] for row in rows] + [rows[-1][3]],
        "actions": [row[1] for row in rows],
        "rewards": [row[2] for row in rows],
    },
}


def found_in(agent):
    best = find_batch([sys._getframe()])
    return best and best[0]


@pytest.mark.parametrize("store", STORES)
@pytest.mark.parametrize("is_faulty", [False, True])
def test_steps_that_an_agent_keeps_in_lists_are_found(tmp_path, store, is_faulty):
    states = list(np.random.default_rng(0).random((41, 4)))
    rows = [(states[t], t % 2, 1.0, states[t + 1], False) for t in range(40)]
    if is_faulty:
        rows[20] = ((states[20], {}), *rows[20][1:])  # All that `reset` returned.
    found = found_in(SimpleNamespace(**STORES[store](rows)))
    Recorder(tmp_path).save(found.batch, found.part, "crash", {})
    diagnosis = batchviz.check(tmp_path)
    faults = [(f.code, f.where.tolist()) for f in diagnosis.findings if f.severity != "note"]
    assert diagnosis.timesteps == 40
    assert faults == ([("structure-outlier", [20])] if is_faulty else [])


def test_other_lists_are_not_taken_for_steps():
    agent = SimpleNamespace(
        layers=[("dense", np.zeros(size), True) for size in range(9)],
        history=[{"reward": np.nan, "value": 0.0, "return": 0.0}] * 9,
        rewards=[1.0] * 9,
        states=[np.zeros(2)] * 300,
    )
    assert found_in(agent) is None


def test_a_crash_in_a_replay_buffer_is_explained(start):
    script = """
        import collections

        memory = collections.deque([([t, 0.5], 0, 1.0, [t + 1, 0.5], False) for t in range(30)])
        memory[7] = ([7.0], *memory[7][1:])
        raise ValueError("ragged")
    """
    status, _, err = finish(start(script))
    assert (status, "Saved its list of transitions." in err) == (1, True)
    assert "Incident, 1 time: `state` at step 7 has shape (1,)" in err
    assert "cause was not found" not in err


def test_a_crash_of_a_bad_step_is_no_second_incident(start):
    script = f"""{MARKET}
env = Market()
states, rewards = [env.reset()], []
for _ in range(100):
    state, reward, _, _ = env.step(0)
    states.append(state)
    rewards.append(reward)
raise ValueError("ragged")
"""
    _, _, err = finish(start(script))
    assert (err.count("Incident, "), "Open 2 captures" in err) == (1, True)


def test_a_traceback_has_none_of_the_probes_frames(start):
    script = f"""{MARKET}
class Broken(Market):
    def step(self, action):
        return 1 / 0

play(1, Broken())
"""
    err = finish(start(script))[2]
    assert [line.split(", in ")[1] for line in err.splitlines() if line.startswith("  File")] == [
        "<module>",
        "play",
        "step",
    ]
