"""What people usually store, for the roles on which laws and names are silent."""

from collections.abc import Sequence
from itertools import permutations
from typing import NamedTuple

import numpy as np

from batchviz.layouts.inference.sample import Field, Sample, is_smooth
from batchviz.model import Role, laws
from batchviz.model.features import has_all_digits

# A column with at most this share of distinct values takes them from a fixed set.
_FEW_VALUES = 0.25
# Each of two actions is taken at a tenth of the steps at least; a sparse reward is rarer.
_RARE = 0.1
# A step number rises by one at this share of the steps, even in episodes of four.
_COUNTING = 0.7
MOST_CANDIDATES = 12
_LONGEST_CYCLE = 16
_SAMPLING_ERROR = 0.15

# How well a column fits a role. The choice of action and reward with the highest sum wins.
_IMPOSSIBLE = 0.0
_UNLIKELY = 0.5
_POSSIBLE = 1.0
_DOUBTFUL = 1.5
_PLAUSIBLE = 2.0
_LIKELY = 2.5
_TYPICAL = 3.0
_TIE_BREAK = 0.1
MOVES = "it explains how the observation changes"
_NO_OTHER = "no other column fits"
# Nearly everyone stores `(s, a, r)` in that order. It outweighs one grade, but not two.
_USUAL_ORDER = 0.7
# To move the observation outweighs that order.
_MOVER = _USUAL_ORDER + _TIE_BREAK
# A rival that is within a tie-break or two of the chosen column puts it in doubt.
_RIVAL = 2 * _TIE_BREAK


class Fit(NamedTuple):
    """How well a column fits a role, from `_IMPOSSIBLE` to `_TYPICAL`, and why."""

    score: float
    reason: str


class Choice(NamedTuple):
    """The field that fits a role best, why, and the others that fit it about as well."""

    field: Field
    reason: str
    rivals: list[Field]


def is_counter(sample: Sample, field: Field) -> bool:
    """Whether a field counts steps or episodes: it mostly rises by one, or it never falls."""
    earlier, later = sample.links
    if not field.is_scalar or field.is_switch or len(earlier) < laws.FEWEST_FITTED_STEPS:
        return False
    rises = field.numbers[later] - field.numbers[earlier]
    if np.count_nonzero(rises) < 2:
        return False
    is_stepping = field.is_whole and np.mean(rises == 1) > _COUNTING
    return bool((rises >= 0).all() or is_stepping)


def is_label(field: Field) -> bool:
    """Whether a field goes round a few values in a fixed order, as an env's or agent's id does."""
    hashes, period = field.hashes, field.distinct
    if not 1 < period <= _LONGEST_CYCLE or len(hashes) < _LONGEST_CYCLE + period:
        return False
    return bool((hashes[period:] == hashes[:-period]).all())


def action_and_reward(
    sample: Sample,
    fields: Sequence[Field],
    wanted: Sequence[Role],
    movers: Sequence[Field],
    has_flag: bool,
) -> dict[Role, Choice]:
    """The best fields for the wanted ones of these two roles.

    Args:
        movers: The fields that move the observation.
        has_flag: Whether a done flag is known. If not, one switch is more likely that.
    """
    fields = fields[:MOST_CANDIDATES]
    switches = [field for field in fields if field.is_switch and _is_seldom_turned(field)]
    flag = switches[-1] if switches and not has_flag else None
    fits = {
        Role.ACTION: {field: _as_action(field, fields) for field in fields},
        Role.REWARD: {field: _as_reward(sample, field, field is flag) for field in fields},
    }
    for field in set(movers) & set(fields):
        fits[Role.ACTION][field] = Fit(fits[Role.ACTION][field].score + _MOVER, MOVES)
    # In `(s, a, r)`, the reward may have a number for each objective.
    if all(fits[Role.REWARD][field].score <= _DOUBTFUL for field in fields if field not in movers):
        for field in (f for f in fields[1:2] if f.path == "2" and f.is_vector and not f.is_boolean):
            fits[Role.REWARD][field] = Fit(_PLAUSIBLE, "it follows the action")
    is_observation_first = sample.fields[0] in sample.with_role(Role.OBSERVATION)
    usual = dict(zip(wanted, fields, strict=False)) if is_observation_first else None
    if has_flag and len(fields) < len(wanted):  # A step's result, `(s, r, done)`, has no action.
        usual = {Role.REWARD: fields[0]} if fields and not fields[0].is_whole else usual
    scores = {}
    for choice in permutations([*fields, *[None] * len(wanted)], len(wanted)):
        given = {role: field for role, field in zip(wanted, choice, strict=True) if field}
        if all(own := [fits[role][field].score for role, field in given.items()]):
            scores[choice] = sum(own) + (_USUAL_ORDER if given == usual else 0)
    best = max(scores, key=scores.__getitem__)
    chosen = {}
    for role, winner in zip(wanted, best, strict=True):
        if winner:
            score, reason = fits[role][winner]
            rivals = [f for f in fields if f not in best and fits[role][f].score > score - _RIVAL]
            is_in_place = role is Role.ACTION and usual and usual.get(role) is winner
            chosen[role] = Choice(winner, reason, [] if is_in_place else rivals)
    return chosen


def _as_action(field: Field, others: Sequence[Field]) -> Fit:
    if not field.column.is_numeric:
        score = _TYPICAL if _has_few_values(field) else _IMPOSSIBLE
        return Fit(score, "it holds a few different words")
    is_integer = field.cells.dtype.kind in "iu"
    if field.is_vector:
        if field.is_whole and (np.count_nonzero(field.cells, axis=1) == 1).all():
            return Fit(_TYPICAL, "it is one-hot")
        if is_integer:
            return Fit(_TYPICAL, "it holds whole numbers")
        # Of several vectors, logits and recurrent states are the wider ones.
        return Fit(_LIKELY + _TIE_BREAK / field.width, "it is a vector beside the observation")
    if field.cells.dtype.kind == "b" or field.distinct == 1:
        return Fit(_UNLIKELY if is_integer or _is_balanced(field) else _IMPOSSIBLE, _NO_OTHER)
    if field.is_whole and field.numbers.min() >= 0:
        as_float, as_integer = (
            (_PLAUSIBLE, _TYPICAL) if _is_balanced(field) else (_UNLIKELY, _DOUBTFUL)
        )
        return Fit(as_integer if is_integer else as_float, "it holds small whole numbers")
    has_axis = bool(field.column.cell_type.shape)
    if has_axis and any(not other.column.cell_type.shape for other in others):
        return Fit(_LIKELY, "it is a vector of one number")
    if field.numbers.min() < 0 < field.numbers.max() and not _has_few_values(field):
        return Fit(_LIKELY, "it lies on both sides of 0")
    return Fit(_POSSIBLE, _NO_OTHER)


def _as_reward(sample: Sample, field: Field, is_like_flag: bool) -> Fit:
    if not field.is_scalar or field.cells.dtype.kind == "b":
        return Fit(_IMPOSSIBLE, "")
    if is_like_flag:
        return Fit(_DOUBTFUL, _NO_OTHER)
    is_like_action = field.is_whole and field.numbers.min() >= 0 and _is_balanced(field)
    if field.cells.dtype.kind in "iu":
        return Fit(_POSSIBLE if is_like_action else _LIKELY, "it is one number a step")
    if is_like_action and not field.is_switch:
        return Fit(_PLAUSIBLE, "it is one number a step")
    if _is_log_prob(sample, field):
        return Fit(_UNLIKELY, _NO_OTHER)
    if not field.numbers.any():
        return Fit(_LIKELY, _NO_OTHER)
    if _has_few_values(field) and _is_typed(field):
        # A flag that is stored as a float looks like a sparse reward, but comes after it.
        may_be_flag = field.is_switch and not field.numbers.all()
        return Fit((_LIKELY + _TYPICAL) / 2 if may_be_flag else _TYPICAL, "it takes a few values")
    return Fit(_PLAUSIBLE + _TIE_BREAK * is_smooth(sample, field), "it is one float a step")


def _has_few_values(field: Field) -> bool:
    return field.distinct <= max(_FEW_VALUES * len(field.rows), 2)


def _is_typed(field: Field) -> bool:
    """Whether its numbers are such as a person types, and no network's output."""
    return not has_all_digits(field.cells).any()


def _is_seldom_turned(field: Field) -> bool:
    """Whether a switch is mostly off, as `done` is, or mostly on, as `1 - done` is."""
    return bool(abs(np.mean(field.numbers != 0) - 0.5) > _RARE)


def _is_balanced(field: Field) -> bool:
    """Whether no one value fills nearly all steps."""
    return bool(
        np.unique(field.numbers, return_counts=True)[1].max() < (1 - _RARE) * len(field.rows)
    )


def _is_log_prob(sample: Sample, field: Field) -> bool:
    """Whether a field is the probability of a discrete action, or the logarithm of that.

    Under any policy, `1 / p` averages the number of actions.
    """
    numbers = field.numbers
    if field.is_whole or not (numbers.max() < 0 or 0 < numbers.min() <= numbers.max() <= 1):
        return False
    count = np.mean(1 / numbers if numbers[0] > 0 else np.exp(-numbers.clip(-20)))
    counts = {f.distinct for f in sample.fields if f.is_scalar and f.cells.dtype.kind in "iu"}
    is_near = any(abs(count - each) < _SAMPLING_ERROR * each for each in counts - {1})
    return is_near and not _is_typed(field)
