import numpy as np

import batchviz
from batchviz.capture.demo import _train_batch
from batchviz.diagnosis.compare import compare


def batch(seed, steps=1000):
    """Sixty-four features that each drift slowly, at scales from 0.01 to 100, and a rare reward."""
    rng = np.random.default_rng(seed)
    obs = rng.normal(size=(steps, 64))
    for step in range(1, steps):
        obs[step] = 0.95 * obs[step - 1] + 0.3 * obs[step]
    rewards = (rng.random(steps) < 0.002).astype(float)
    actions = rng.integers(0, 4, steps)
    return {"obs": obs * np.logspace(-2, 2, 64), "actions": actions, "rewards": rewards}


def changes(before, after):
    """The changes in the data itself, which leaves out findings."""
    found = compare(batchviz.check(before).worst, batchviz.check(after).worst)
    return [change for change in found if not change.is_worse and not change.is_better]


def test_one_feature_of_64_is_named():
    after = batch(1)
    after["obs"][:, 17] = 0
    after["obs"][:, 3] *= 10
    after["obs"][:, 40] += 10
    frozen, *moved = changes(batch(0), after)
    assert (frozen.kind, frozen.subject, frozen.after) == ("now constant", "obs[17]", "always 0")
    assert [change.subject for change in moved] == ["obs[3]", "obs[40]"]


def test_many_dimensions_are_counted():
    after = batch(1)
    *named, rest = changes(batch(0), after | {"obs": after["obs"] * 255})
    assert (len(named), rest.after) == (6, "58 more of its 64 dimensions changed")


def test_noise_is_not_listed():
    assert [changes(batch(seed), batch(seed + 1, 990)) for seed in range(4)] == [[]] * 4
    rng = np.random.default_rng(0)
    demo = [{"batchviz_capture": 1, "batch": _train_batch(rng, index)} for index in range(8)]
    assert [changes(*demo[index : index + 2]) for index in range(7)] == [[]] * 7
