"""Comparing what each of the script's own wrappers returned with what it was given."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from batchviz.checks.job.relations import Relation
from batchviz.model import Role
from batchviz.supervisor.matching.fits import INEXACT, differing_rows, fit, is_constant
from batchviz.supervisor.matching.placing import MIN_ROWS
from batchviz.supervisor.matching.time_limits import shows_time
from batchviz.supervisor.matching.truth import (
    NONE,
    EnvSteps,
    SourceColumns,
    has_steps,
    most_varied,
    table_of,
)

Difference = tuple[Role, Relation, np.ndarray]
"""What a wrapper changes, how, and (steps,) where."""

_FLOATS = np.dtype(float)
_FEWEST_STARTS = 3


def compare_wrappers(sources: Sequence[SourceColumns]) -> list[dict[str, Any]]:
    """Return, for each class of wrapper, its `name`, `place`, `steps` and `differences`."""
    wrappers: dict[str, dict[str, Any]] = {}
    for inner in sources:
        outer = sources[inner["wrapper"]] if inner["wrapper"] not in (None, NONE) else None
        if outer is None or not outer["place"] or not has_steps(outer) or not has_steps(inner):
            continue
        returned, given = (table_of(s, most_varied(s["observations"])) for s in (outer, inner))
        if returned.env.max() != given.env.max() or len(returned) < MIN_ROWS:
            continue
        empty = {"name": outer["name"], "place": outer["place"], "steps": 0, "differences": {}}
        facts = wrappers.setdefault(outer["name"], empty)
        facts["steps"] += len(returned)
        for role, relation, where in _Wrapper(returned, given, outer["has_one_flag"]).differences():
            same = {"role": str(role), "relation": str(relation), "count": 0}
            facts["differences"].setdefault((role, relation), same)["count"] += int(where.sum())
    return [{**each, "differences": [*each["differences"].values()]} for each in wrappers.values()]


class _Wrapper:
    """A wrapper's steps, each beside the last step of the env inside it.

    That is the inner call that returned just before the outer one. A frame skip makes several.
    """

    def __init__(self, outer: EnvSteps, inner: EnvSteps, has_one_flag: bool) -> None:
        envs = outer.env.max() + 1
        calls = np.searchsorted(inner.tick[::envs], outer.tick) - 1
        self._outer, self._inner, self._has_one_flag = outer, inner, has_one_flag
        self._own = np.flatnonzero(calls >= 0)
        self._last = calls[self._own] * envs + outer.env[self._own]
        # At an end, a vector env returns the next start, and at a start there is no step before.
        self._is_inside = ~inner.done[self._last] & (inner.episode_start[self._last] != self._last)
        self._is_start = (inner.episode_start[self._last] == self._last) & (
            inner.before[self._last] >= 0
        )

    def differences(self) -> Iterator[Difference]:
        """Yield what it has changed that no honest wrapper does."""
        found = [*self._of_flags()]
        if self._is_inside.sum() >= MIN_ROWS:
            found += [*self._of_observations(), *self._of_rewards()]
        return (difference for difference in found if difference[2].any())

    def _of_flags(self) -> Iterator[Difference]:
        outer, inner, own, last = self._outer, self._inner, self._own, self._last
        is_limit = inner.truncated[last] & ~inner.terminated[last]
        is_end = inner.is_end[last]
        # With the time in its observation, the limit is a part of the task.
        is_merging = outer.terminated[own][is_limit].all() and not self._has_one_flag
        if is_merging and not shows_time(outer.obs, outer, np.arange(len(outer))):
            yield Role.TERMINATED, Relation.MERGED, is_limit
        # A wrapper that resets the env by itself has dealt with the end.
        after = inner.after[last]
        is_stepped_on = (after != NONE) & (inner.obs[after] == inner.next_obs[last]).all(axis=1)
        is_ignored = is_stepped_on & ~outer.done[own]
        is_renamed = outer.truncated[own] & ~outer.terminated[own]
        yield Role.TERMINATED, Relation.LOST, is_end & (is_ignored | is_renamed)
        yield Role.TRUNCATED, Relation.LOST, is_limit & is_ignored

    def _of_observations(self) -> Iterator[Difference]:
        outer, inner = self._outer, self._inner
        own, last = self._own[self._is_inside], self._last[self._is_inside]
        returned, given, earlier = outer.next_obs[own], inner.next_obs[last], inner.obs[last]
        if is_constant(given):
            return
        now = fit(returned, given, _FLOATS)
        if now and now.relation is Relation.CUT:
            yield Role.OBSERVATION, Relation.CUT, now.wrong
        elif now and now.distance < INEXACT:
            yield Role.OBSERVATION, Relation.STALE, self._stale_starts()
            yield Role.OBSERVATION, Relation.RAW_STARTS, self._raw_starts(returned, given)
        elif _is_exact(returned, earlier):
            yield Role.OBSERVATION, Relation.LATE, np.ones(len(own), bool)
        else:
            # A wrapper that rounds or crops repeats itself too, but not with what it was given.
            repeats = (returned == outer.obs[own]).all(axis=1) & (given != earlier).any(axis=1)
            is_copy = returned.shape == given.shape and np.isin(returned, inner.obs).all()
            if repeats.all() or (is_copy and not np.isin(given, (0, 1)).all()):
                yield Role.OBSERVATION, Relation.STALE, repeats

    def _stale_starts(self) -> np.ndarray:
        """Return which episodes begin with the last observation of the one before, if all do."""
        outer, inner = self._outer, self._inner
        own, last = self._own[self._is_start], self._last[self._is_start]
        is_new = differing_rows(inner.obs[last], inner.next_obs[inner.before[last]])
        is_kept = ~differing_rows(outer.obs[own], outer.next_obs[outer.before[own]])
        return is_new & is_kept.all() & (is_new.sum() > 1)

    def _raw_starts(self, returned: np.ndarray, given: np.ndarray) -> np.ndarray:
        """Return the starts, if `reset` leaves a number as it is that `step` always rescales."""
        own, last = self._own[self._is_start], self._last[self._is_start]
        if returned.shape != given.shape or len(own) < _FEWEST_STARTS:
            return np.zeros(len(own), bool)
        starts = self._inner.obs[last]
        is_rescaled = ((returned != given) | (given == 0)).all(axis=0) & given.any(axis=0)
        # A start that never varies may be a value that the rescaling leaves as it is, such as 0.
        is_raw = (self._outer.obs[own] == starts).all(axis=0) & (starts != starts[0]).any(axis=0)
        return np.full(len(own), (is_rescaled & is_raw).any())

    def _of_rewards(self) -> Iterator[Difference]:
        own, last = self._own[self._is_inside], self._last[self._is_inside]
        returned, given = self._outer.reward[own], self._inner.reward[last]
        before = self._inner.before[last]
        if is_constant(given):
            return
        if not _is_exact(returned, given):
            is_late = _is_exact(returned, self._inner.reward[before])
            yield Role.REWARD, Relation.LATE, np.full(len(own), is_late)
        elif not differing_rows(returned, given).any():
            is_skipped = ~np.isin(before, self._last) & (self._inner.reward[before, 0] != 0)
            yield Role.REWARD, Relation.LOST, is_skipped & (is_skipped.sum() >= MIN_ROWS)


def _is_exact(returned: np.ndarray, given: np.ndarray) -> bool:
    found = fit(returned, given, _FLOATS)
    return found is not None and found.distance < INEXACT
