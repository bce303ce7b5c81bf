"""Which columns move the observation, as only the action does."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from batchviz.layouts.inference.estimator import flagged
from batchviz.layouts.inference.sample import Field, Sample, joint_features, without_flagged
from batchviz.model import Role, laws

# An action explains most of how some feature changes. A column beside it, by chance, hardly any.
_MOVES = 0.5
# A column that explains this much of what the best one does is as likely to be the action.
_AS_MUCH = 0.9
_MOST_STEPS = 512
# With more, the values of a column of whole numbers are amounts, and not choices.
_MOST_CHOICES = 16


class Dynamics:
    """Observations with those that followed them inside an episode. They are read on first use."""

    def __init__(self, sample: Sample) -> None:
        self._sample = sample

    def influence(self, field: Field, given: Sequence[Field] = ()) -> float:
        """How much of the change in the observation a field explains, beyond the given ones."""
        steps, now, then = self._transitions
        known = np.hstack([now, *(_as_cause(each)[steps] for each in given)])
        return laws.influence(_as_cause(field)[steps], known, then)

    def moves(self, field: Field, given: Sequence[Field] = ()) -> bool:
        """Whether a field plainly moves the observation, beyond the given ones."""
        return self.influence(field, given) >= _MOVES

    def movers(self, fields: Sequence[Field]) -> list[Field]:
        """Those of the fields that move the observation most; none if none plainly does."""
        shares = {field: self.influence(field) for field in fields}
        least = max(_MOVES, _AS_MUCH * max(shares.values(), default=0))
        return [field for field in fields if shares[field] >= least]

    @cached_property
    def _transitions(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Positions in the sample, with the features of the observation there and of the next."""
        sample = self._sample
        now = joint_features(sample.with_role(Role.OBSERVATION))
        if following := sample.with_role(Role.NEXT_OBSERVATION):
            steps = np.flatnonzero(~following[0].column.is_missing(following[0].rows))[:_MOST_STEPS]
            return steps, now[steps], joint_features(following)[steps]
        steps, later = (s[:_MOST_STEPS] for s in without_flagged(sample.links, flagged(sample)))
        if now.size and len(steps):  # The flags may not be known yet, so the jumps tell the resets.
            motion = laws.Motion(now, (steps, later))
            goes_on = motion.errors((steps, later)) <= laws.JUMP * motion.usual
            steps, later = steps[goes_on], later[goes_on]
        return steps, now[steps], now[later]


def _as_cause(field: Field) -> np.ndarray:
    """(steps, features) a field's numbers, or one switch for each of its few choices."""
    if field.is_vector or field.distinct > _MOST_CHOICES:
        return field.features
    return field.hashes[:, None] == np.unique(field.hashes)[1:]
