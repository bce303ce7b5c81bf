"""The returns and lengths of the episodes that end in a batch, however many batches they span.

An on-policy trainer cuts episodes wherever its batch is full. So each batch leaves the totals of
its unfinished episodes to the next, which adds to them if it really goes on where that one stopped.
An episode counts only if both its start and its end were seen.
"""

import math
from typing import NamedTuple

import numpy as np

from batchviz.model import Batch, Role, Trait
from batchviz.model.roles import FLAGS
from batchviz.model.schema import FlagsMark, Order

# So many envs, and so many numbers of each one's observation, show whether a batch goes on from
# the last. So many moves inside the batch show how far an observation goes in one step.
_COMPARED_ENVS, _COMPARED_NUMBERS, _SAMPLED_MOVES = 16, 64, 64
# The move from one batch to the next may be a little longer than any in the sample.
_MOVE_ALLOWANCE = 1.5


class Totals(NamedTuple):
    """The return and the length of each of some episodes."""

    returns: np.ndarray
    lengths: np.ndarray


class Unfinished(NamedTuple):
    """The episodes that a batch leaves open.

    Attributes:
        keys: Sorted. Each is a hash of the episode's id or, with no ids, of its env and agent.
        returns, lengths: The totals so far. The length is NaN if the start was not seen, and 0 for
            an env whose episode ended with the batch.
        observed_keys, observations: A few of the keys, and a part of each one's last observation.
        step: The trainer's step at that batch, if it was recorded.
    """

    keys: np.ndarray
    returns: np.ndarray
    lengths: np.ndarray
    observed_keys: np.ndarray
    observations: np.ndarray
    step: int | None


class _Pieces(NamedTuple):
    """The part of each episode that lies in one batch, sorted by key and then by time.

    Attributes:
        ended: Whether it includes its episode's last step.
        is_first, is_last: Whether it is the batch's first, or its last, with that key.
    """

    keys: np.ndarray
    returns: np.ndarray
    lengths: np.ndarray
    first_steps: np.ndarray
    last_steps: np.ndarray
    ended: np.ndarray
    is_first: np.ndarray
    is_last: np.ndarray


def episode_totals(
    batch: Batch, step: int | None, before: Unfinished | None
) -> tuple[Totals, Unfinished | None]:
    """Return the totals of the episodes that end in a batch, and the episodes that it leaves open.

    Args:
        step: The trainer's step at this batch.
        before: What the previous batch of the same policy left open.
    """
    rewards, episodes = batch.step_rewards(), batch.episodes
    if rewards is None or not _is_in_time_order(batch):
        return Totals(np.zeros(0), np.zeros(0)), None
    if Trait.EPISODIC in batch.traits and (episodes.ids is None or not episodes.has_flags):
        returns = np.add.reduceat(rewards, episodes.starts, dtype=float)
        return Totals(returns, np.diff(episodes.starts, append=batch.steps)), None

    pieces = _pieces(batch, rewards)
    is_flagged_start = _flagged_as_start(batch, pieces.first_steps)
    has_start = is_flagged_start | _has_start(batch, pieces)
    returns, lengths = pieces.returns.copy(), pieces.lengths.astype(float)
    late = Totals(np.zeros(0), np.zeros(0))
    if before and _goes_on(batch, step, pieces, before):
        known = pieces.is_first & np.isin(pieces.keys, before.keys)
        continued = known & ~is_flagged_start
        earlier = np.searchsorted(before.keys, pieces.keys[continued])
        returns[continued] += before.returns[earlier]
        lengths[continued] += before.lengths[earlier]
        if episodes.is_numbered and episodes.numbers is not None:
            lengths[~has_start & ~known] = np.nan
        # A start flag in the first row is the only sign that the last batch ended an episode.
        earlier = np.searchsorted(before.keys, pieces.keys[known & is_flagged_start])
        late = Totals(before.returns[earlier], before.lengths[earlier])
    else:
        lengths[~has_start] = np.nan

    all_returns = np.concatenate([late.returns, returns[pieces.ended]])
    all_lengths = np.concatenate([late.lengths, lengths[pieces.ended]])
    is_whole = all_lengths > 0
    totals = Totals(all_returns[is_whole], all_lengths[is_whole])
    return totals, _left_open(batch, step, pieces, Totals(returns, lengths))


def _is_in_time_order(batch: Batch) -> bool:
    """Return whether the batch has steps that follow each other, and something that ends them."""
    is_sample = batch.traits & (Trait.REPLAY | Trait.TOKENS) or batch.schema.order is Order.SHUFFLED
    has_ends = batch.episodes.has_flags or Trait.EPISODIC in batch.traits
    return batch.steps > 0 and has_ends and not is_sample


def _pieces(batch: Batch, rewards: np.ndarray) -> _Pieces:
    episodes = batch.episodes
    step_keys = episodes.stream_of if episodes.ids is None else episodes.ids
    steps = np.argsort(step_keys, kind="stable")
    keys, ended = step_keys[steps], episodes.ended[steps]
    is_new_key = np.concatenate([[True], keys[1:] != keys[:-1]])
    starts = np.flatnonzero(is_new_key | np.roll(ended, 1))
    stops = np.append(starts[1:], batch.steps)
    return _Pieces(
        keys=keys[starts],
        returns=np.add.reduceat(rewards[steps], starts, dtype=float),
        lengths=stops - starts,
        first_steps=steps[starts],
        last_steps=steps[stops - 1],
        ended=ended[stops - 1],
        is_first=is_new_key[starts],
        is_last=np.append(is_new_key[starts][1:], True),
    )


def _flagged_as_start(batch: Batch, steps: np.ndarray) -> np.ndarray:
    """Return whether a flag marks each of these steps as the first of its episode."""
    marks_first = batch.schema.value("flags") == FlagsMark.FIRST
    roles = FLAGS if marks_first else (Role.EPISODE_START,)
    return np.any([batch.episodes.flagged(role)[steps] for role in roles], axis=0)


def _has_start(batch: Batch, pieces: _Pieces) -> np.ndarray:
    """Return whether each piece begins its episode, as far as the batch's ends and numbers show."""
    episodes = batch.episodes
    if episodes.ids is not None and episodes.numbers is not None:
        return episodes.numbers[pieces.first_steps] <= 1  # Some libraries count from 1.
    # One env that stops on a flag may do so by chance.
    is_by_design = episodes.ids is not None or pieces.is_first.sum() > 1
    has_only_whole_episodes = is_by_design and pieces.ended.all()
    return ~pieces.is_first | has_only_whole_episodes


def _goes_on(batch: Batch, step: int | None, pieces: _Pieces, before: Unfinished) -> bool:
    """Return whether the batch starts where the earlier one stopped.

    It does not if the trainer's step shows that a batch was skipped, if none of the open episodes
    is here, or if the observations jump between the two further than they do inside the batch.
    """
    if (
        step is not None
        and before.step is not None
        and not 0 <= step - before.step < 2 * len(batch)
    ):
        return False
    first_keys, first_steps = pieces.keys[pieces.is_first], pieces.first_steps[pieces.is_first]
    if len(before.keys) and not np.isin(before.keys, first_keys).any():
        return False
    _, earlier, later = np.intersect1d(before.observed_keys, first_keys, return_indices=True)
    is_same_episode = ~_flagged_as_start(batch, first_steps[later])
    last = before.observations[earlier[is_same_episode]]
    first = _observations(batch, first_steps[later[is_same_episode]])
    if not last.size:
        return True
    if first.shape != last.shape:
        return False
    return np.median(np.linalg.norm(first - last, axis=1)) <= _MOVE_ALLOWANCE * _longest_move(batch)


def _longest_move(batch: Batch) -> float:
    """Return the furthest that the observation goes in one step, over a sample of steps."""
    earlier, later = batch.episodes.links
    inside = np.flatnonzero(~batch.episodes.ended[earlier])
    if not len(inside):
        return math.inf
    sample = inside[:: math.ceil(len(inside) / _SAMPLED_MOVES)]
    moves = _observations(batch, later[sample]) - _observations(batch, earlier[sample])
    return float(np.linalg.norm(moves, axis=1).max())


def _observations(batch: Batch, steps: np.ndarray) -> np.ndarray:
    """Return (steps, numbers): evenly spaced numbers of these steps' observations, if any."""
    column = batch.step_column(Role.OBSERVATION)
    if column is None or not column.is_numeric:
        return np.zeros((len(steps), 0))
    width = column.width
    flat = column.take(column.rows(steps)).reshape(len(steps), width)
    return flat[:, :: width // _COMPARED_NUMBERS + 1].astype(float)


def _left_open(batch: Batch, step: int | None, pieces: _Pieces, totals: Totals) -> Unfinished:
    """Return what the next batch needs, given each piece's totals since its episode began."""
    is_open = pieces.is_last & ~pieces.ended
    # An env goes on after its episode ends, with totals of 0. An episode's id is not used again.
    kept = pieces.is_last if batch.episodes.ids is None else is_open
    observed = np.flatnonzero(is_open)[:_COMPARED_ENVS]
    return Unfinished(
        keys=pieces.keys[kept],
        returns=np.where(is_open, totals.returns, 0)[kept],
        lengths=np.where(is_open, totals.lengths, 0)[kept],
        observed_keys=pieces.keys[observed],
        observations=_observations(batch, pieces.last_steps[observed]),
        step=step,
    )
