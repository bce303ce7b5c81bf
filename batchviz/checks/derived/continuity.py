"""Whether one step's `next_obs` is the following step's `obs`: evidence that several checks use."""

from typing import NamedTuple

import numpy as np

from batchviz.model import Batch, Role
from batchviz.model.arrays import distinct
from batchviz.model.laws import Links

# With a greater share of breaks, rows are shuffled or `next_obs` lies several steps ahead.
MOST_BREAKS = 0.3
# So many breaks may be a fault however few the steps are, where a share says nothing.
_BREAKS_IN_ANY_BATCH = 1
# With a greater share of distinct observations, two that are equal are the same step.
_ALL_DIFFERENT = 0.99


class ObservationHashes(NamedTuple):
    """(steps,) a hash of each step's observation, and one of its next observation."""

    obs: np.ndarray
    next_obs: np.ndarray

    def run_on(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """For each pair of steps, whether the later's `obs` is the earlier's `next_obs`."""
        return self.next_obs[earlier] == self.obs[later]


def observation_hashes(batch: Batch) -> ObservationHashes | None:
    """The hashes, or `None` unless both columns are there and can be compared."""
    next_types = _cell_types(batch, Role.NEXT_OBSERVATION)
    if not next_types or next_types != _cell_types(batch, Role.OBSERVATION):
        return None
    obs, next_obs = batch.fingerprints(Role.OBSERVATION), batch.fingerprints(Role.NEXT_OBSERVATION)
    if obs is None or next_obs is None:
        return None
    return ObservationHashes(obs, next_obs)


def _cell_types(batch: Batch, role: Role) -> list[tuple[tuple[int, ...], bool, bool]]:
    """For each column of a role, what must match for equal values to have equal hashes.

    That is the shape of a cell, whether it holds floats, and whether it holds single bytes.
    """
    types = []
    for column in batch.columns_with(role):
        dtype = column.stacks[0].dtype
        types.append((column.cell_type.shape or (), dtype.kind == "f", dtype.itemsize == 1))
    return sorted(types)


def breaks(batch: Batch, earlier: np.ndarray, later: np.ndarray) -> np.ndarray | None:
    """For each pair of steps, whether the later's `obs` is not the earlier's `next_obs`.

    Returns:
        `None` if a break would mean nothing: the observations cannot be compared, they break too
        often, or `next_obs` lies several steps ahead.
    """
    hashes = observation_hashes(batch)
    if hashes is None:
        return None
    broken = ~hashes.run_on(earlier, later)
    inside = ~batch.episodes.ended[earlier]
    count = np.count_nonzero(broken & inside)
    if count > max(MOST_BREAKS * np.count_nonzero(inside), _BREAKS_IN_ANY_BATCH):
        return None
    if count and is_n_step(batch):
        return None
    return broken


def observations_are_distinct(batch: Batch) -> bool:
    """Whether observations are so varied that none equals another by chance."""
    hashes = batch.fingerprints(Role.OBSERVATION)
    return hashes is not None and len(distinct(hashes)) > _ALL_DIFFERENT * batch.steps


def is_n_step(batch: Batch) -> bool:
    """Whether `next_obs` is the observation of several steps later."""
    return bool(batch.schema.value("n_step", 1) > 1)


def consecutive_pairs(batch: Batch) -> Links:
    """The batch's links, less those that the step numbers or `next_obs` contradict."""
    episodes = batch.episodes
    earlier, later = episodes.links
    if episodes.is_numbered:
        return earlier, later
    runs_on = np.ones(len(earlier), bool)
    if episodes.numbers is not None:
        runs_on &= episodes.numbers[later] - episodes.numbers[earlier] == 1
    if not is_n_step(batch) and (hashes := observation_hashes(batch)) is not None:
        runs_on &= hashes.run_on(earlier, later)
    return earlier[runs_on], later[runs_on]
