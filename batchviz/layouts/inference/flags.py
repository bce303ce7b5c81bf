"""Which columns are done flags, and whether they mark an episode's last step or its first."""

from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from batchviz.layouts.inference.estimator import fit_discounts, flagged
from batchviz.layouts.inference.sample import (
    Field,
    Sample,
    joint_features,
    joint_hashes,
    without_flagged,
)
from batchviz.model import Role, Trait, laws
from batchviz.model.schema import Basis, Decision, FlagsMark
from batchviz.model.words import code

# A reset may return to the very state in which its episode ended, so not every flag is a break.
_ON_BREAKS = 0.75
# Episodes are at least two or three steps long, so a flag is on at no more than this share.
_MOST_FLAGGED = 0.45
_NEARLY_ALWAYS = 0.9
_FEWEST_ENDS = 3
# All envs' first rows are flagged by design if chance would flag them less often than this.
_CHANCE = 0.2
# Few episodes are one step long, so at most this share of the flags follow another.
_TWICE = 0.15


class Flag(NamedTuple):
    """A field that is a done flag, and (steps,) where it is on."""

    field: Field
    on: np.ndarray
    is_inverted: bool

    @classmethod
    def of(cls, field: Field) -> "Flag":
        """A switch as a flag. One that is mostly on is `1 - done`."""
        is_inverted = bool(np.mean(field.numbers != 0) > 0.5)
        return cls(field, (field.numbers != 0) != is_inverted, is_inverted)

    @property
    def is_boolean(self) -> bool:
        """Whether it is stored as booleans, which a reward never is."""
        return self.field.cells.dtype.kind == "b"

    def covers(self, other: "Flag") -> bool:
        """Whether it is on wherever the other is."""
        return not (other.on & ~self.on).any()


def possible_flags(sample: Sample, switches: Sequence[Field]) -> list[Flag]:
    """The switches that are seldom on, and in stored episodes mostly at their last steps."""
    flags = [flag for flag in map(Flag.of, switches) if flag.on.mean() <= _MOST_FLAGGED]
    if sample.with_role(Role.NEXT_OBSERVATION):
        found = {flag.field: _unless_stuck(sample, flag) for flag in flags}
        found |= {flag.field: flag for flag in _frequent_flags(sample, switches)}
        flags = [found[field] for field in switches if field in found]
    if Trait.EPISODIC not in sample.batch.traits:
        return flags
    inside = np.intersect1d(*sample.links)
    flags = [flag for flag in flags if 2 * flag.on[inside].sum() <= flag.on.sum()]
    # Where episodes take a step or two, a flag is mostly on, and yet not `1 - done`.
    plain = (Flag(field, field.numbers != 0, is_inverted=False) for field in switches)
    at_ends = {flag.field: flag for flag in plain if mark_last_steps(sample, [flag])}
    found = {flag.field: flag for flag in flags} | at_ends
    return [found[field] for field in switches if field in found]


def _frequent_flags(sample: Sample, switches: Sequence[Field]) -> Iterator[Flag]:
    """The flags of episodes so short that most steps end one, as in blackjack.

    They are on where the next observation is not the following row's. In shuffled rows, one lone
    boolean that is mostly on, but not nearly always, is `done`.
    """
    now, then = map(sample.with_role, (Role.OBSERVATION, Role.NEXT_OBSERVATION))
    earlier, later = sample.links
    if not switches or not now or len(earlier) < laws.FEWEST_FITTED_STEPS:
        return
    is_break = joint_hashes(then)[earlier] != joint_hashes(now)[later]
    is_shuffled = is_break.mean() > _NEARLY_ALWAYS
    booleans = [field for field in switches if field.is_boolean]
    for field in switches:
        for is_inverted in (False, True):
            on = (field.numbers != 0) != is_inverted
            is_lone = is_shuffled and booleans == [field] and not is_inverted
            goes_on = ~on[earlier]
            is_shown = (
                goes_on.sum() >= _FEWEST_ENDS and np.mean(goes_on != is_break) > _NEARLY_ALWAYS
            )
            is_shown = is_shown and is_break[goes_on].mean() < 1 - _NEARLY_ALWAYS
            if on.mean() > _MOST_FLAGGED and (is_shown or (is_lone and on.mean() < _ON_BREAKS)):
                yield Flag(field, on, is_inverted)


def _unless_stuck(sample: Sample, flag: Flag) -> Flag:
    """A boolean that is mostly on is `1 - done` only if it is off for single steps.

    Otherwise it is a `done` that stays on, as it does where the env is never reset.
    """
    is_stuck = flag.is_inverted and flag.is_boolean and flag.on.sum() > _FEWEST_ENDS
    is_stuck = is_stuck and 2 * flag.on[np.array(sample.links)].all(axis=0).sum() > flag.on.sum()
    return Flag(flag.field, ~flag.on, is_inverted=False) if is_stuck else flag


def flags_at_resets(
    sample: Sample, candidates: Sequence[Field], now: Sequence[Field], then: Sequence[Field]
) -> list[Flag]:
    """The switches that are on just where the observations start afresh."""
    flags = [flag for flag in possible_flags(sample, candidates) if flag.on.any()]
    earlier, later = sample.links
    if not flags or not now or not len(earlier):
        return []
    if then:
        is_break = joint_hashes(then)[earlier] != joint_hashes(now)[later]
        if 0 < is_break.mean() <= _NEARLY_ALWAYS:
            inside = [flag for flag in flags if flag.on[earlier].any()]
            return [flag for flag in inside if is_break[flag.on[earlier]].mean() >= _ON_BREAKS]
    motion = _motion(sample, now)
    return [f for f in flags if is_single(sample, f) and _marked_by_jumps(sample, motion, f.on)]


def mark_last_steps(sample: Sample, flags: Sequence[Flag]) -> bool:
    """Whether in stored episodes the flags are on at last steps only, and at most of those."""
    on = np.any([flag.on for flag in flags], axis=0)
    is_last = np.ones(len(sample), bool)
    is_last[sample.links[0]] = False
    is_episodic = Trait.EPISODIC in sample.batch.traits
    return is_episodic and not on[~is_last].any() and 2 * int(on.sum()) > int(is_last.sum())


def is_single(sample: Sample, flag: Flag) -> bool:
    """Whether it is seldom on twice in a row, as the rarer of two actions often is."""
    earlier, later = sample.links
    return bool((flag.on[earlier] & flag.on[later]).sum() <= _TWICE * flag.on.sum())


def flag_roles(sample: Sample, flags: Sequence[Flag]) -> dict[Role, Field]:
    """The roles of one or more flags: one for all ends, or terminations beside truncations."""
    flags = sorted(flags, key=lambda flag: -np.count_nonzero(flag.on))
    widest, roles = flags[0], {}
    parts = [flag for flag in flags if not flag.is_inverted]
    covers_all = all(map(widest.covers, flags))
    has_unset_partner = len(parts) == 2 and not parts[1].on.any()
    if widest.is_inverted or (covers_all and not has_unset_partner):
        roles[Role.NOT_DONE if widest.is_inverted else Role.DONE] = widest.field
        parts = [flag for flag in parts if flag is not widest and (flag.on != widest.on).any()]
    ends = np.any([flag.on for flag in flags], axis=0)
    # Gymnasium's order is terminated, truncated. A time limit shows by its episodes' equal lengths.
    parts = sorted(parts[:2], key=lambda flag: sample.fields.index(flag.field))
    is_pair = np.diff([sample.fields.index(flag.field) for flag in parts]).tolist() == [1]
    if not is_pair or all(flag.on.any() for flag in parts):
        parts.sort(key=lambda flag: _is_time_limit(sample, flag.on, ends))
    if len(parts) == 1 and _is_time_limit(sample, parts[0].on, ends):
        return roles | {Role.TRUNCATED: parts[0].field}
    named = zip((Role.TERMINATED, Role.TRUNCATED), parts, strict=False)
    return roles | {role: flag.field for role, flag in named}


def find_convention(sample: Sample, keys: Sequence[str]) -> Decision:
    """Whether the flags of a batch in time order mark an episode's last step or its first.

    The observations tell the truth. The advantages tell only how the trainer took the flags, which
    may be its bug, so they come second.

    Args:
        keys: The names in the source. Only a trainer with start flags keeps a `next_done`.
    """
    on, observations = flagged(sample), sample.with_role(Role.OBSERVATION)
    by_use = cache(lambda: _marked_by_advantages(sample, on))
    if observations and on.any():
        name = code(observations[0].column.keys[0])
        mark = _marked_by_jumps(sample, _motion(sample, observations), on)
        mark = mark or _marked_by_fixed_start(sample, joint_hashes(observations), on)
        # Gymnasium's pair is stored as `step` returns it, so there only the advantages can tell.
        is_pair = all(map(sample.with_role, (Role.TERMINATED, Role.TRUNCATED)))
        if is_pair and mark is FlagsMark.FIRST and by_use() is not FlagsMark.FIRST:
            mark = None
        if mark and not (_are_reset_rows(sample, on) and by_use() is FlagsMark.FIRST):
            when = "after" if mark is FlagsMark.LAST else "at"
            return Decision(mark, Basis.DATA, f"{name} starts afresh {when} them")
    if mark := by_use():
        return Decision(mark, Basis.DATA, "the advantages are cut so")
    firsts = np.delete(np.arange(len(sample)), sample.links[1])
    if on[firsts].all() and on.mean() ** len(firsts) < _CHANCE:
        return Decision(FlagsMark.FIRST, Basis.DATA, "every env's first row is flagged")
    if "next_done" in keys:
        return Decision(FlagsMark.FIRST, Basis.NAME, "there is a `next_done`, as in CleanRL")
    return Decision(FlagsMark.LAST, Basis.HABIT, "that is usual")


def _motion(sample: Sample, observations: Sequence[Field]) -> laws.Motion | None:
    features = joint_features(observations)
    is_enough = features.size and len(sample.links[0]) > 3 * (features.shape[1] + 1)
    return laws.Motion(features, sample.links) if is_enough else None


def _marked_by_jumps(
    sample: Sample, motion: laws.Motion | None, on: np.ndarray
) -> FlagsMark | None:
    """`LAST` if the observations jump after the flagged rows, `FIRST` if at them."""
    earlier, later = sample.links
    flagged_before, flagged_after = np.flatnonzero(on[earlier]), np.flatnonzero(on[later])
    if motion is None or not len(flagged_before) or not len(flagged_after):
        return None
    after, at = (
        motion.usual_error((earlier[i], later[i])) for i in (flagged_before, flagged_after)
    )
    if after > laws.JUMP * max(at, motion.usual):
        return FlagsMark.LAST
    return FlagsMark.FIRST if at > laws.JUMP * max(after, motion.usual) else None


def _marked_by_fixed_start(sample: Sample, hashes: np.ndarray, on: np.ndarray) -> FlagsMark | None:
    """With only one start state, whether that state follows the flagged rows or is in them."""
    earlier, later = sample.links
    after, at = hashes[later[on[earlier]]], hashes[on]
    if len(after) < _FEWEST_ENDS or (hashes == hashes[0]).all():
        return None
    is_after, is_at = ((each == each[0]).all() for each in (after, at))
    if is_after == is_at:
        return None
    return FlagsMark.LAST if is_after else FlagsMark.FIRST


def _marked_by_advantages(sample: Sample, on: np.ndarray) -> FlagsMark | None:
    """`LAST` if GAE stops at the flagged rows, `FIRST` if at the rows before them."""
    if not on.any() or not fit_discounts(sample, without_flagged(sample.links, on)):
        return None
    earlier, later = sample.links
    fits = [
        fit_discounts(sample, (earlier[~on[side]], later[~on[side]])) for side in (earlier, later)
    ]
    as_last, as_first = (np.inf if fit is None else float(fit.fails.sum()) for fit in fits)
    if abs(as_last - as_first) < np.count_nonzero(on) / 2 or as_last == as_first:
        return None
    return FlagsMark.LAST if as_last < as_first else FlagsMark.FIRST


def _are_reset_rows(sample: Sample, on: np.ndarray) -> bool:
    """Whether only the flagged rows lack a reward, as when a vector env takes a step to reset."""
    rewards = sample.scalar(Role.REWARD)
    return rewards is not None and not rewards[on].any() and bool(rewards[~on].all())


def _is_time_limit(sample: Sample, on: np.ndarray, ends: np.ndarray) -> bool:
    """Whether the episodes that this flag ends are all of the greatest length."""
    earlier, later = sample.links
    age = np.zeros(len(sample), int)
    goes_on = ~ends[earlier]
    for before, after in zip(earlier[goes_on].tolist(), later[goes_on].tolist(), strict=True):
        age[after] = age[before] + 1
    longest = np.count_nonzero(age[on] == age.max())
    return bool(longest and longest >= np.count_nonzero(on) / 2 and age[on].max() > 0)
