"""Which columns move the observation, as only the action does."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from batchviz.layouts.inference.estimator import flagged
from batchviz.layouts.inference.sample import Field, Sample, joint_features, without_flagged
from batchviz.model import Role, laws
from batchviz.model.laws import Links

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
        (steps, _), now, then = self._transitions
        known = np.hstack([now, *(_as_cause(each)[steps] for each in given)])
        return laws.influence(_as_cause(field)[steps], known, then)

    def moves(self, field: Field, given: Sequence[Field] = ()) -> bool:
        """Whether a field plainly moves the observation, beyond the given ones."""
        return self.influence(field, given) >= _MOVES

    def is_late(self, action: Field) -> bool:
        """Whether it is the following row's action that moves the observation."""
        (_, later), now, then = self._transitions
        late = laws.influence(_as_cause(action)[later], now, then)
        return late >= _MOVES > self.influence(action)

    def movers(self, fields: Sequence[Field]) -> list[Field]:
        """Those of the fields that move the observation most; none if none plainly does."""
        shares = {field: self.influence(field) for field in fields}
        least = max(_MOVES, _AS_MUCH * max(shares.values(), default=0))
        return [field for field in fields if shares[field] >= least]

    @cached_property
    def _transitions(self) -> tuple[Links, np.ndarray, np.ndarray]:
        """Where each observation lies in the sample and where the next, and their features."""
        sample = self._sample
        observations = sample.with_role(Role.OBSERVATION)
        now = joint_features(observations) if observations else np.zeros((len(sample), 0))
        if following := sample.with_role(Role.NEXT_OBSERVATION):
            steps = np.flatnonzero(~following[0].column.is_missing(following[0].rows))[:_MOST_STEPS]
            return (steps, steps), now[steps], joint_features(following)[steps]
        steps, later = (s[:_MOST_STEPS] for s in without_flagged(sample.links, flagged(sample)))
        if now.size and len(steps):  # The flags may not be known yet, so the jumps tell the resets.
            motion = laws.Motion(now, (steps, later))
            goes_on = motion.errors((steps, later)) <= laws.JUMP * motion.usual
            steps, later = steps[goes_on], later[goes_on]
        return (steps, later), now[steps], now[later]


def _as_cause(field: Field) -> np.ndarray:
    """(steps, features) a field's numbers, or one switch for each of its few choices."""
    if field.is_vector or field.distinct > _MOST_CHOICES:
        return field.features
    return field.hashes[:, None] == np.unique(field.hashes)[1:]
