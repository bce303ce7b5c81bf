"""What the observations show by themselves: where they start afresh, and where a task ends."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from batchviz.checks.derived.features import Features, leaves
from batchviz.checks.derived.regression import (
    has_enough_rows,
    median,
    quantile,
    weights_of,
    with_constant,
)
from batchviz.checks.derived.timeline import Timeline, following, previous
from batchviz.model import Role
from batchviz.model.arrays import distinct

# The model is fitted again to this share of the steps, which leaves the resets out.
_ORDINARY_SHARE = 0.75
_FIT_ROUNDS = 3
_MOST_FITTED = 320
# A jump is this many times an ordinary step's error, and at least half a standard deviation:
# where the model is exact, a bounce would otherwise count.
_JUMP_FACTOR = 4
_LEAST_JUMP = 0.5
# A reset moves most features. A bounce or a new goal moves a few.
_FEWEST_MOVED = 0.7
_LEAST_MOVE = 0.1
_MOST_ONE_HOT = 8
# Some feature of a state correlates with its next value by more than this; noise does not.
_LEAST_MEMORY, _FEWEST_CORRELATED = 0.3, 32
# No time limit is shorter than this, while many games and bandits are.
SHORTEST_LIMIT = 5
# Below this, a run of zero rewards is too unlikely to be chance.
_BY_CHANCE = 1e-3
_FEWEST_ALIKE = 3


@dataclass(frozen=True, eq=False)
class Dynamics:
    """Statistics of a timeline's sample. Arrays have one entry per position of that sample."""

    sample: Timeline

    @cached_property
    def obs(self) -> Features | None:
        """The observations, if they vary."""
        return Features.of(self.sample, leaves(self.sample, Role.OBSERVATION))

    @cached_property
    def next_obs(self) -> Features | None:
        """The stored next observations, on the scale of `obs`."""
        return self.obs and self.obs.alike(self.sample, leaves(self.sample, Role.NEXT_OBSERVATION))

    @cached_property
    def actions(self) -> Features | None:
        """The actions, if they vary."""
        return Features.of(self.sample, leaves(self.sample, Role.ACTION))

    @cached_property
    def action_terms(self) -> np.ndarray:
        """(positions, terms) the actions for a fit: one-hot if they are one of a few choices."""
        if self.actions is None:
            return np.zeros((len(self.sample), 0))
        if self.actions.raw.shape[1] == 1 and not (self.actions.raw % 1).any():
            choices = distinct(self.actions.raw)
            if len(choices) <= _MOST_ONE_HOT:
                return (self.actions.raw == choices[1:]).astype(float)
        return self.actions.scaled

    @property
    def is_predictable(self) -> bool:
        """Whether the observations are continuous and in time order, so that resets show."""
        return self._model is not None

    @cached_property
    def has_memory(self) -> bool:
        """False if the observations are continuous, and seem to be drawn afresh at each step."""
        pairs = self._fitted_pairs
        if self.obs is None or len(pairs) < _FEWEST_CORRELATED:
            return True
        correlations = (self.obs.scaled[pairs] * self.obs.scaled[pairs + 1]).mean(axis=0)
        return bool(np.abs(correlations).max() > _LEAST_MEMORY) or not self.obs.is_continuous

    @cached_property
    def _fitted_pairs(self) -> np.ndarray:
        pairs = np.flatnonzero(self.sample.adjacent)
        return pairs[:: len(pairs) // _MOST_FITTED + 1]

    @cached_property
    def jumps_after(self) -> np.ndarray:
        """How far the next position's observation is from the prediction. Over 1 is a jump."""
        if self.obs is None or self._model is None:
            return np.zeros(len(self.sample))
        return self._jumps(following(self.obs.scaled)) * self.sample.adjacent

    @cached_property
    def jumps_within(self) -> np.ndarray:
        """The same for the step's own `next_obs`."""
        if self.next_obs is None or self._model is None:
            return np.zeros(len(self.sample))
        return self._jumps(self.next_obs.scaled)

    @cached_property
    def restarts(self) -> np.ndarray:
        """The positions with no flag after which the observations plainly start afresh."""
        sample, cuts = self.sample, np.flatnonzero(self.sample.cut)
        sizes = self.jumps_after
        # A reset stands alone. A fast, curved motion misleads the model for several steps running.
        stands_out = sizes > 2 * np.maximum(previous(sizes, 0.0), np.append(sizes[1:], 0))
        jumps = np.flatnonzero(sample.inside & (sizes > 1) & stands_out)
        return np.union1d(jumps, cuts) if len(jumps) and self.moves_most(jumps) else cuts

    def moves_most(self, jumps: np.ndarray) -> bool:
        """Whether most features jump after these positions, and not just a velocity or a goal."""
        if self.obs is None or self._model is None or len(self.obs.entries) < 2:
            return False
        errors = np.abs(following(self.obs.scaled) - self._model[0])
        ordinary = np.median(errors[self.sample.inside], axis=0)
        # Over all the jumps, since any one reset may leave a feature about where it was.
        is_moved = np.median(errors[jumps], axis=0) > np.maximum(2 * ordinary, _LEAST_MOVE)
        return bool(is_moved.mean() >= _FEWEST_MOVED)

    @cached_property
    def time_limits(self) -> np.ndarray:
        """Those `restarts` that come after one same number of steps, if no episode is longer."""
        restarts, sample = self.restarts, self.sample
        if len(restarts) < 2:
            return restarts[:0]
        ends = distinct(np.append(restarts, np.flatnonzero(~sample.adjacent | sample.ended)))
        lengths, is_restart = np.diff(ends, prepend=-1), np.isin(ends, restarts, kind="table")
        counts = np.bincount(lengths[is_restart])
        limit = len(counts) - 1 - int(np.argmax(counts[::-1]))
        if limit < SHORTEST_LIMIT or counts[limit] < 2:
            return restarts[:0]
        # A reset that happens to land near the last state is not seen, and doubles a length.
        is_limit = is_restart & (lengths % limit == 0)
        is_longer = (lengths > limit) & ~is_limit & (ends != restarts[0])
        return ends[is_limit] if 4 * is_longer.sum() <= counts[limit] else restarts[:0]

    @cached_property
    def has_reset_rows(self) -> bool:
        """Whether the row after each flag starts from the final observation and only resets."""
        sample = self.sample
        rewards, flags = sample.numbers(Role.REWARD), np.flatnonzero(sample.ended & sample.adjacent)
        after = flags + 1
        if rewards is None or not len(flags) or rewards[after].any() or sample.ended[after].any():
            return False
        if self.obs is None or (sample.runs_on is not None and not sample.runs_on[flags].all()):
            return False
        if np.mean(rewards == 0) ** len(flags) < _BY_CHANCE and sample.runs_on is not None:
            return True
        if self.is_predictable:
            resets = self.jumps_after[after[sample.adjacent[after]]]
            return median(resets) > max(1, 2 * median(self.jumps_after[flags]))
        return self._lead_to_fixed_start(after[sample.adjacent[after]])

    def _lead_to_fixed_start(self, rows: np.ndarray) -> bool:
        """Whether these rows hold various states that all lead to one same state."""
        states = self.sample.hashes(Role.OBSERVATION)
        if (
            states is None
            or len(rows) < _FEWEST_ALIKE
            or (states[rows + 1] != states[rows[0] + 1]).any()
        ):
            return False
        # With one start state, and one move from it, the rows after flags would all be alike too.
        return bool((states[rows] != states[rows[0]]).any())

    def look_terminal(self, finals: np.ndarray) -> bool:
        """Whether the observation or the reward tells these last steps from all earlier ones.

        That is so where a task really ends, and not where a time limit cuts it off.
        """
        sample, final = self.sample, self.next_obs or self.obs
        earlier = sample.inside.copy()
        earlier[finals] = False
        if final is None or not earlier.any():
            return True
        if not final.is_continuous:
            return not self._recur(finals, earlier)
        values = np.hstack([final.raw, np.abs(final.raw), np.abs(final.raw - final.mean)])
        # Without the outer fifths, which may be a ring's seam or a time limit among true ends.
        ranked = np.sort(values[finals], axis=0)
        low, high = ranked[len(finals) // 5], ranked[-1 - len(finals) // 5]
        among = ((values[earlier] >= low) & (values[earlier] <= high)).sum(axis=0)
        # Without `next_obs`, the last stored observation is a step short of the end.
        return bool(among.min() < len(finals) * (1 if self.next_obs else 2) / 2)

    def have_own_reward(self, finals: np.ndarray) -> bool:
        """Whether these last steps get rewards that no earlier step gets, as a win or a loss is."""
        rewards = self.sample.numbers(Role.REWARD)
        if rewards is None or not len(earlier := rewards[self.sample.inside]):
            return False
        is_outside = (rewards[finals] < earlier.min()) | (rewards[finals] > earlier.max())
        return bool(is_outside.mean() > 1 / 3)

    def bootstrap_in_reward(self, finals: np.ndarray) -> bool | None:
        """Whether the reward at these last steps holds the next value, as SB3 puts it there.

        Returns:
            `None` if the values are too small beside the rewards' own changes to tell.
        """
        sample = self.sample
        rewards, values = sample.numbers(Role.REWARD), sample.numbers(Role.VALUE)
        if rewards is None or values is None or not values[finals].any():
            return False
        terms = [previous(rewards, 0.0), self.action_terms, np.square(self.action_terms)]
        if self.obs is not None:
            terms += [self.obs.scaled, np.square(self.obs.scaled)]
        design, usual = with_constant(*terms), sample.inside & previous(sample.inside)
        if not has_enough_rows(design[usual]):
            design = design[:, -1:]
        if not usual.any():
            return None
        surprises = rewards - design @ weights_of(design[usual], rewards[usual])
        size = np.square(values[finals]).sum()
        share = surprises[finals] @ values[finals] / size
        error = surprises[usual].std() / np.sqrt(size)
        if share > 0.5:
            return True
        return False if 1 - share > 3 * error else None

    def _recur(self, finals: np.ndarray, earlier: np.ndarray) -> bool:
        """Whether most final states also occur where an episode goes on."""
        states = self.sample.hashes(Role.NEXT_OBSERVATION)
        if states is None:
            states, actions = map(self.sample.hashes, (Role.OBSERVATION, Role.ACTION))
            if states is None or actions is None:
                return False
            states = states.astype(np.uint64) * 31 + actions
        return bool(np.isin(states[finals], states[earlier]).mean() > 0.5)

    def _jumps(self, after: np.ndarray) -> np.ndarray:
        assert self._model is not None
        predicted, least_jump = self._model
        errors = after - predicted
        return np.sqrt(np.einsum("ij,ij->i", errors, errors)) / least_jump

    @cached_property
    def _model(self) -> tuple[np.ndarray, float] | None:
        """The next observations that a linear model predicts, and the error that is a jump."""
        if self.obs is None or not self.sample.batch.schema.is_in_time:
            return None
        if not self.has_memory or not self.obs.is_continuous:
            return None
        now, pairs = self.obs.scaled, self._fitted_pairs
        design = with_constant(now, self.action_terms)
        terms, targets = design[pairs], now[pairs + 1]
        if not has_enough_rows(terms):
            return None
        used = np.ones(len(pairs), bool)
        for _ in range(_FIT_ROUNDS):
            weights = weights_of(terms[used], targets[used])
            errors = np.square(targets - terms @ weights).sum(axis=1)
            ordinary = quantile(errors, _ORDINARY_SHARE)
            used = errors <= ordinary
        return design @ weights, max(_JUMP_FACTOR * ordinary**0.5, _LEAST_JUMP)
