"""Pins the wording of every kind of finding in `wording.txt`.

After a change that is meant, run `python -m tests.checks.test_wording` and read the file's diff.
"""

import json
from functools import cache
from pathlib import Path

import numpy as np

import batchviz
from batchviz.checks.catalogue import BUILT_IN
from batchviz.probe.minibatches import Minibatches
from tests import synthetic
from tests.checks import planting
from tests.conftest import DATA
from tests.report.reading import EMPTY_MINIBATCH, ENDLESS_LOOP
from tests.tokens.batches import settings_of

SNAPSHOT = Path(__file__).with_name("wording.txt")


def table(**columns):
    usual = {"obs": np.arange(24.0).reshape(12, 2), "actions": np.zeros(12), "rewards": np.ones(12)}
    return usual | columns


def recurrent(lengths, states=None, **columns):
    return table(seq_lens=lengths, state_in_0=np.zeros((states or len(lengths), 3)), **columns)


def rollout(width=5):
    return synthetic.flat(synthetic.rollout(0, envs=1, width=width))


def acting(probability):
    """A batch whose actions were each taken with this probability."""
    obs = np.random.default_rng(int(1000 * probability)).normal(size=(64, 2))
    return {"obs": obs, "actions": np.zeros(64, int), "log_probs": np.full(64, np.log(probability))}


def capture(batch, **settings):
    return {"batchviz_capture": 1, "batch": batch, "settings": settings}


def observed(slices, settings=(), **details):
    minibatches = Minibatches()
    for rows in slices:
        minibatches.add(rows, **details)
    return capture(table(), minibatches=minibatches.table(), **dict(settings))


def old_rsl_rl(**params):
    return {"rule": "rsl_rl.recurrent", "params": {"version": "5.5.1", **params}}


def skrl(**params):
    return {"rule": "skrl.minibatches", "params": params}


def watched(observations, **spaces):
    """The capture of an environment's one step, whose observations are declared as a dict."""
    steps = {"agent": [{"observations": observations, "actions": [0], "rewards": [0.0]}]}
    space = synthetic.instance("Dict", spaces=spaces)
    return capture(steps, observation_space=space) | {"part": "steps"}


def audited(**facts):
    """The capture of an update that `batchviz run` has watched."""
    audit = {"update": 1, "wrappers": [], "losses": 1, "broadcasts": [], "ratio": None} | facts
    return capture(table()) | {"context": {"audit": audit}}


LINE = "train.py:7: `the line`"
LATE = {"role": "reward", "relation": "late", "variable": "memory.rewards", "column": "rewards"}
LATE |= {"steps": [1, 2], "count": 2, "expected": [0.5], "actual": [1.0], "place": LINE}
MERGED = {"role": "terminated", "relation": "merged", "count": 3}
WRAPPER = {"name": "Own", "place": LINE, "steps": 90, "differences": [MERGED]}
PURPOSES = ("is_with_itself", "is_widened_here", "is_evenly_spaced", "is_parameter")
BROADCAST = {"rows": 4, "place": LINE} | dict.fromkeys(PURPOSES, False)
RATIO = {"new": [-0.5, -1.0], "old": [-0.7, -0.7], "place": LINE}
RATIO |= {"is_full_precision": True, "is_on_policy": True}
IDLE = {"place": LINE, "step_place": None, "steps": 0, "discards": 15}
IDLE |= {"is_reached": True, "has_changed": False}
TRAINING = {"updates": 1, "losses": 16, "is_over": False, "optimizers": [IDLE], "networks": []}
SWAPPED = {"name": "target", "optimizer": None, "is_copy": True, "shares": (0.005, 0.995, True)}
SWAPPED |= dict.fromkeys(("has_matrix", "has_changed", "is_called"), True)
FOLLOWING = TRAINING | {"optimizers": [], "networks": [SWAPPED], "aliases": []}
BOX = synthetic.instance("Box", low=np.zeros(2), high=np.full(2, 20.0), _shape=(2,))
ROWS = list(table()["obs"])
# Kinds of findings that no file of `tests/data/faults` gives.
MADE = {
    "no steps": ({"obs": np.zeros((0, 2)), "rewards": np.zeros(0)}, {}),
    "all masked": (table(loss_mask=np.zeros(12, bool)), {}),
    "text rewards": (table(rewards=["1"] * 12), {}),
    "two shapes": (table(obs=[*ROWS[:6], *np.ones((6, 3))]), {}),
    "one value": (table(obs=[np.ones(1), *ROWS[1:]]), {}),
    "None": (table(obs=[*ROWS[:5], None, *ROWS[6:]]), {}),
    "negative length": (recurrent([13, -1]), {}),
    "too few steps": (recurrent([5, 5], max_seq_len=5, zero_padded=True), {}),
    "too long": (recurrent([8, 4], max_seq_len=6), {}),
    "wrong total": (recurrent([6, 4], zero_padded=False), {}),
    "not marked": (recurrent([6, 4], max_seq_len=6, zero_padded=False), {}),
    "states": (recurrent([6, 6], states=3), {}),
    "empty sequence": (recurrent([6, 0, 6]), {}),
    "mask": (recurrent([6, 4], loss_mask=np.ones(12, bool)), {}),
    "offsets": (table(cu_seqlens=[2, 8, 14]), {}),
    "wider": ([table(), table(obs=np.arange(36.0).reshape(12, 3))], {}),
    "collapsed": ([acting(0.5), acting(0.999)], {}),
    "deterministic": (acting(0.999), {}),
    "again": ([rollout(), rollout()], {}),
    "out of bounds": (capture(table(), observation_space=BOX), {}),
    "other than declared": (capture(table(obs=np.ones((12, 3))), observation_space=BOX), {}),
    "other keys": (watched([{"position": np.ones(2)}] * 2, goal=BOX), {}),
    "late reward": (audited(columns=[LATE]), {}),
    "wrapper": (audited(wrappers=[WRAPPER]), {}),
    "broadcast": (audited(broadcasts=[BROADCAST]), {}),
    "ratio": (audited(ratio=RATIO), {}),
    "swapped tau": (audited(training=FOLLOWING, has_td_target=True), {}),
    "state kept": (audited(recurrent={"place": LINE, "ends": 5, "restarts": 0}), {}),
    "no step": (audited(training=TRAINING), {}),
    "two shapes of value": (table(values=np.ones((12, 1)), log_probs=-np.ones(12)), {}),
    "sign": (
        audited(objectives=[{"slip": "actor sign", "place": LINE, "looks": 2, "showed": 2}]),
        {},
    ),
    "clipping": (
        audited(training=TRAINING | {"clipping": [{"place": LINE, "calls": 4, "idle": 4}]}),
        {},
    ),
    "gap": (table(), {"bounds": [(0, 4), (8, 12)]}),
    "overlap": (table(), {"bounds": [(0, 8), (4, 12)]}),
    "equal bounds": (table(), {"bounds": [(0, 12), (4, 4)]}),
    "past the end": (table(), {"bounds": [(0, 12), (12, 16)]}),
    "one row": (table(), {"rule": "fixed", "size": 11}),
    "wraps round": (table(), {"rule": "rllib.cyclic", "size": 5}),
    "inside a sequence": (recurrent([6, 6]), {"rule": "rllib.getitem", "size": 4}),
    "through sequences": (recurrent([6, 6]), {"rule": "fixed", "size": 4}),
    "more minibatches than envs": (table(), old_rsl_rl(envs=2, num_mini_batches=4)),
    "an env left over": (table(), old_rsl_rl(envs=3, num_mini_batches=2)),
    "indivisible": (table(), skrl(mini_batches=2, sequence_length=4)),
    "two envs in a sequence": (table(), skrl(mini_batches=1, sequence_length=4, envs=2)),
    "short trajectories": (
        table(dones=np.isin(np.arange(12), [1, 3])),
        {"rule": "torchrl.slices", "size": 8, "params": {"slice_len": 4}},
    ),
    "other indices": (observed([range(12)], columns={"rewards": range(11, -1, -1)}), {}),
    "with replacement": (observed([[0, 1, 2, 3, 4, 5], [0, 1, 2, 6, 7, 8]]), {}),
    "other sizes": (observed([range(8), range(8, 12)], {"rule": "shuffled", "size": 6}), {}),
    "raises": (recurrent([6, 6]), {"rule": "rllib.sgd_minibatches", "size": 4}),
}


def cases():
    """Each case's name, source and settings."""
    for case in json.loads((DATA / "faults/manifest.json").read_text()):
        pairs = zip(case["args"][::2], case["args"][1::2], strict=True)
        texts = ("--rule", "--bounds", "--rllib-version")
        settings = {k[2:].replace("-", "_"): v if k in texts else json.loads(v) for k, v in pairs}
        yield case["file"], DATA / "faults" / case["file"], settings
    for name, settings in (("empty_minibatch", EMPTY_MINIBATCH), ("endless_loop", ENDLESS_LOOP)):
        yield name, DATA / f"classics/{name}.pkl", settings
    for case in json.loads((DATA / "tokens/manifest.json").read_text()):
        if case["expect"]:
            yield case["file"], DATA / "tokens" / case["file"], settings_of(case)
    yield from ((path.name, path, {}) for path in sorted(DATA.glob("corpus/*FAULT*")))
    yield from ((name, source, settings) for name, (source, settings) in MADE.items())
    yield from ((name, source, {}) for name, (source, _, _) in planting.bugs(0).items())


@cache
def wording():
    lines = []
    for name, source, settings in cases():
        for finding in batchviz.check(source, **settings).findings:
            cause = f", caused by {finding.caused_by}" if finding.cause else ""
            lines.append(f"{name}: [{finding.code}] {finding.severity}{cause}")
            hint = finding.hint and f"Hint: {finding.hint}"
            texts = (finding.title, finding.place, finding.detail, hint)
            lines += [f"  {text}" for text in texts if text]
    return "\n".join(lines) + "\n"


def test_the_wording_is_as_pinned():
    assert wording() == SNAPSHOT.read_text("utf-8"), __doc__


def test_every_check_has_a_case():
    codes = [check.code for group in BUILT_IN.values() for check in group]
    assert [code for code in codes if f"[{code}]" not in wording()] == []


if __name__ == "__main__":
    SNAPSHOT.write_text(wording(), "utf-8")
