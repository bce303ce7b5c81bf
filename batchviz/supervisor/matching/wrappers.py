"""Comparing what each of the script's own wrappers returned with what it was given."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from batchviz.checks.job.relations import Relation
from batchviz.model import Role
from batchviz.supervisor.matching.fits import INEXACT, fit, is_constant
from batchviz.supervisor.matching.placing import MIN_ROWS
from batchviz.supervisor.matching.truth import NONE, Source, Truth, has_steps, most_varied, table_of


def compare_wrappers(sources: Sequence[Source]) -> list[dict[str, Any]]:
    """Return, for each class of wrapper, its `name`, `place`, `steps` and `differences`."""
    wrappers: dict[str, dict[str, Any]] = {}
    for inner in sources:
        outer = sources[inner["wrapper"]] if inner["wrapper"] not in (None, NONE) else None
        if outer is None or not outer["place"] or not has_steps(outer) or not has_steps(inner):
            continue
        tables = [table_of(each, most_varied(each["observations"])) for each in (outer, inner)]
        if tables[0].env.max() != tables[1].env.max():
            continue
        empty = {"name": outer["name"], "place": outer["place"], "steps": 0, "differences": {}}
        facts = wrappers.setdefault(outer["name"], empty)
        facts["steps"] += len(tables[0])
        for role, relation, count in _differences(tables[0], tables[1], outer["has_one_flag"]):
            same = {"role": str(role), "relation": str(relation), "count": 0}
            facts["differences"].setdefault((role, relation), same)["count"] += count
    return [{**each, "differences": [*each["differences"].values()]} for each in wrappers.values()]


def _differences(
    outer: Truth, inner: Truth, is_old_api: bool
) -> Iterator[tuple[Role, Relation, int]]:
    """Yield what a wrapper has changed that no honest one does, with at how many steps."""
    envs = outer.env.max() + 1
    # The inner call that returned just before the outer one. A frame skip makes several.
    calls = np.searchsorted(inner.tick[::envs], outer.tick) - 1
    own = np.flatnonzero(calls >= 0)
    last = calls[own] * envs + outer.env[own]
    if len(own) < MIN_ROWS:
        return
    merged = inner.truncated[last] & ~inner.terminated[last] & outer.terminated[own]
    if merged.any() and not is_old_api:
        yield Role.TERMINATED, Relation.MERGED, int(merged.sum())
    swapped = inner.terminated[last] & ~outer.terminated[own] & outer.truncated[own]
    swapped &= ~inner.truncated[last]
    # A wrapper that resets the env by itself has dealt with the end.
    goes_on = (inner.after[last] != NONE) & _is_stepped_on(inner, last)
    lost = swapped | (inner.terminated[last] & ~outer.done[own] & goes_on)
    if lost.any():
        yield Role.TERMINATED, Relation.LOST, int(lost.sum())
    yield from _stale(Role.OBSERVATION, outer, inner, own, last)
    yield from _stale(Role.REWARD, outer, inner, own, last)


def _is_stepped_on(inner: Truth, steps: np.ndarray) -> np.ndarray:
    """Return whether the next step of each of these goes on from its observation, with no reset."""
    return (inner.obs[inner.after[steps]] == inner.next_obs[steps]).all(axis=1)


def _stale(
    role: Role, outer: Truth, inner: Truth, own: np.ndarray, last: np.ndarray
) -> Iterator[tuple[Role, Relation, int]]:
    """Yield how a wrapper's observations or rewards lag behind, or lose their fractions."""
    is_reward = role is Role.REWARD
    given, earlier = inner.next_obs[last], inner.obs[last]
    returned, previous = outer.next_obs[own], outer.obs[own]
    if is_reward:
        given, earlier = inner.reward[last], inner.reward[inner.before[last]]
        returned, previous = outer.reward[own], outer.reward[outer.before[own]]
    is_inside = ~inner.done[last] & (inner.episode_start[last] != last)
    given, earlier = given[is_inside], earlier[is_inside]
    returned, previous = returned[is_inside], previous[is_inside]
    if len(given) < MIN_ROWS or is_constant(given):
        return
    floats = np.dtype(float)
    now, late = fit(returned, given, floats), fit(returned, earlier, floats)
    if now and now.distance < INEXACT:
        return
    if late and late.distance < INEXACT:
        yield role, Relation.LATE, len(given)
    elif not is_reward:
        # A wrapper that rounds or crops repeats itself too, but not with what it was once given.
        repeats = (returned == previous).all(axis=1) & (given != earlier).any(axis=1)
        is_copy = returned.shape == given.shape and np.isin(returned, inner.obs).all()
        if repeats.any() and (is_copy or repeats.all()) and not np.isin(given, (0, 1)).all():
            yield role, Relation.STALE, int(repeats.sum())
