"""Slips that touch every episode's end alike, as the observations show them."""

from collections.abc import Callable

import numpy as np

from batchviz.checks.base import Finding, Severity
from batchviz.checks.derived.dynamics import Dynamics
from batchviz.checks.derived.evidence_builders import observations_around
from batchviz.checks.derived.regression import median, quantile
from batchviz.checks.derived.timeline import following, previous
from batchviz.checks.episodes.boundaries import frame_stacks
from batchviz.checks.episodes.boundaries.flag_shift import SHIFT_HINT, SHIFTS, describe_shift
from batchviz.model import Role, Trait
from batchviz.model.arrays import distinct
from batchviz.model.batch import DEFAULT_POLICY
from batchviz.model.roles import FLAGS
from batchviz.model.words import code

_NEARLY_ALL = 0.9
_FEWEST_STEPS = 16
_FEWEST_ENDS = 3
_CLOSE = 0.6  # Of the spread of all observations.
# Flags are taken to lie beside jumps only if chance would put them there less often than this.
_BY_CHANCE = 0.005
# An error below this share of a jump is plainly an ordinary step's.
_NO_JUMP = 0.25
# What holds at this share of the ends is systematic. At the rest, a reset landed near by chance.
_MOST_ENDS = 0.75


def find_slip(dynamics: Dynamics) -> Finding | None:
    """The finding on the first slip that fits."""
    batch = dynamics.sample.batch
    if len(dynamics.sample) < _FEWEST_STEPS or dynamics.obs is None:
        return None
    slips: list[Callable[[Dynamics], Finding | None]] = [_swapped_observations]
    if (
        batch.schema.is_in_time
        and batch.episodes.has_flags
        and Trait.LOOSE_FLAGS not in batch.traits
    ):
        slips += [_inverted, _never_reset, _shared_flags, _beside_jumps, _lost, _swapped_flags]
        slips.append(frame_stacks.not_cleared)
    return next(filter(None, (slip(dynamics) for slip in slips)), None)


def _swapped_observations(dynamics: Dynamics) -> Finding | None:
    sample = dynamics.sample
    if sample.pair_hashes is None or sample.runs_on is None:
        return None
    now, then = sample.pair_hashes
    moved = sample.adjacent & ~sample.ended & (now != then)
    backwards = moved & (now == following(then)) & ~sample.runs_on
    if np.count_nonzero(backwards) < max(np.count_nonzero(moved) / 2, _FEWEST_STEPS):
        return None
    # In a list with the newest step first, the chain runs backwards too, but from flag to flag.
    flags = np.flatnonzero(sample.ended & sample.adjacent)
    if len(flags) and (now == following(then))[flags].mean() > 0.5:
        return None
    obs, next_obs = (
        sample.batch.columns_with(role)[0].keys[0]
        for role in (Role.OBSERVATION, Role.NEXT_OBSERVATION)
    )
    return _finding(
        dynamics,
        np.flatnonzero(backwards),
        f"{code(obs)} and {code(next_obs)} are swapped,",
        f"Each step's {code(obs)} is the following step's {code(next_obs)}: time runs backwards.",
        "Check the order of the arguments where the transition is stored.",
        column=obs,
    )


def _is_chained(dynamics: Dynamics) -> bool:
    """Whether most next observations are the following step's observation."""
    runs_on = dynamics.sample.runs_on
    return runs_on is not None and 2 * runs_on.sum() > dynamics.sample.adjacent.sum()


def _starts_afresh(dynamics: Dynamics) -> np.ndarray | None:
    """Whether the observations break off after each position; `None` if they cannot show it."""
    sample = dynamics.sample
    if sample.runs_on is not None and _is_chained(dynamics):
        return sample.adjacent & (~sample.runs_on | (dynamics.jumps_within > 1))
    return dynamics.jumps_after > 1 if dynamics.is_predictable else None


def _inverted(dynamics: Dynamics) -> Finding | None:
    sample = dynamics.sample
    if sample.ended.mean() <= 0.5 or (afresh := _starts_afresh(dynamics)) is None:
        return None
    unflagged, flagged = sample.adjacent & ~sample.ended, sample.adjacent & sample.ended
    if not flagged.any() or afresh[flagged].mean() > 0.5 or dynamics.obs is None:
        return None
    if unflagged.any() and afresh[unflagged].mean() < 0.5:
        return None
    if not unflagged.any() and not (_is_chained(dynamics) and dynamics.obs.is_continuous):
        return None  # A bandit's contexts may drift, and a small world's repeat.
    rewards = sample.numbers(Role.REWARD)
    is_flag = rewards is not None and np.isin(rewards, (0, 1)).all() and rewards.mean() < 0.5
    if is_flag and np.mean(rewards == afresh) > _NEARLY_ALL and (afresh & (rewards == 1)).any():
        reward = code(sample.batch.columns_with(Role.REWARD)[0].path)
        return _finding(
            dynamics,
            np.flatnonzero(flagged & ~afresh),
            f"{code(_flag(dynamics))} and {reward} are swapped: an episode seems to end",
            f"The observations run on there, and it is {reward} that looks like a flag.",
            "Check the order of the arguments where the transition is stored.",
        )
    if not unflagged.any():
        return _finding(
            dynamics,
            np.flatnonzero(flagged & ~afresh),
            "An episode goes on after its end flag,",
            "The flag is on at every step, while the observations run on.",
            "Reset the environment as soon as it is done, and store `done`, not `1 - done`.",
        )
    return _finding(
        dynamics,
        np.flatnonzero(flagged & ~afresh),
        f"{code(_flag(dynamics))} is inverted: it ends an episode",
        "The observations run on wherever it does, and start afresh only where it does not.",
        "Store `done`, or call the column `not_done` and multiply by it as it is.",
    )


def _never_reset(dynamics: Dynamics) -> Finding | None:
    sample = dynamics.sample
    repeated = sample.adjacent & sample.ended & following(sample.ended)
    if np.count_nonzero(repeated) < max(_FEWEST_ENDS, np.count_nonzero(sample.ended) / 2):
        return None
    if (afresh := _starts_afresh(dynamics)) is None:
        return None
    if sample.ended.all():  # One-step episodes.
        return None
    if (states := sample.hashes(Role.OBSERVATION)) is None or afresh[repeated].mean() > 0.5:
        return None
    # A dead agent's rows stand still, and so do those of an env that waits for the others.
    stands_still = (states == following(states))[repeated].mean() > 0.5
    is_alone = len(sample.heads) == 1 and sample.batch.policy == DEFAULT_POLICY
    if stands_still and (not is_alone or not states[repeated].any() or _has_switches(dynamics)):
        return None
    return _finding(
        dynamics,
        np.flatnonzero(repeated),
        "An episode goes on after its end flag,",
        "The flag stays on, and the observations do not start afresh.",
        "Reset the environment as soon as it is done, and clear the flag.",
        severity=Severity.WARNING if stands_still else Severity.ERROR,
    )


def _has_switches(dynamics: Dynamics) -> bool:
    return next(dynamics.sample.other_switches(), None) is not None


def _shared_flags(dynamics: Dynamics) -> Finding | None:
    sample = dynamics.sample
    flags = np.flatnonzero(sample.terminated & sample.adjacent)
    if len(sample.heads) < 2 or len(flags) < _FEWEST_ENDS * len(sample.heads):
        return None
    _, moment, envs = np.unique(sample.time_of(flags), return_inverse=True, return_counts=True)
    if np.median(envs) < len(sample.heads) or (afresh := _starts_afresh(dynamics)) is None:
        return None
    if sample.runs_on is None and not quantile(dynamics.jumps_after[flags], 0.25) < _NO_JUMP:
        return None  # Small jumps may be resets that landed near the last state.
    really = np.bincount(moment, afresh[flags])
    if np.mean((really > 0) & (really < envs)) < _MOST_ENDS:
        return None
    if np.ptp(np.diff(distinct(sample.time_of(flags)))) == 0:  # A shared time limit.
        return None
    return _finding(
        dynamics,
        flags[~afresh[flags]],
        "An episode goes on after its end flag,",
        "All envs are flagged at the same moments, but only some of them start afresh.",
        "Store each env's own flag, not `done.any()` or the first env's.",
    )


def _beside_jumps(dynamics: Dynamics) -> Finding | None:
    """Flags at which the observations run on, each the same few rows away from a jump."""
    sample = dynamics.sample
    if not sample.ended.any() or not dynamics.is_predictable or dynamics.has_reset_rows:
        return None
    jumps = dynamics.jumps_after
    for role in FLAGS:
        if not (column := sample.batch.step_column(role)):
            continue
        flags = np.flatnonzero(sample.of(sample.batch.episodes.ends_by(role)) & sample.adjacent)
        if not len(flags) or (at_flags := median(jumps[flags])) > 1:
            continue
        for shift in SHIFTS:
            moved = sample.goes_on(flags, shift) + shift
            moved = moved[sample.adjacent[moved]]
            is_jump = jumps[moved] > max(1, 3 * at_flags)
            others = np.count_nonzero(sample.inside & (jumps > 1)) - is_jump.sum() + 1
            chance = (max(others, 1) / len(sample)) ** is_jump.sum()
            if not len(moved) or is_jump.mean() < _MOST_ENDS or chance > _BY_CHANCE:
                continue
            if shift == 1 and sample.runs_on is not None and sample.runs_on[moved].mean() > 0.5:
                return _stale_start(dynamics)
            detail = describe_shift(shift)
            if shift == 1 and sample.runs_on is None:
                detail += " Or else the observation that `reset()` returns is dropped."
            title = "The end flags miss the episodes' ends,"
            return _finding(dynamics, flags, title, detail, SHIFT_HINT, column=column.path)
    return None


def _stale_start(dynamics: Dynamics) -> Finding:
    return _finding(
        dynamics,
        np.flatnonzero(dynamics.sample.starts_episode),
        "An episode starts from the last observation of the one before,",
        "Its next observation then jumps to the new episode.",
        "Keep what the reset returns: `obs, info = env.reset()`, after `obs = next_obs`.",
        column=dynamics.sample.batch.columns_with(Role.OBSERVATION)[0].keys[0],
    )


def _lost(dynamics: Dynamics) -> Finding | None:
    """Restarts at varied lengths with no flag at any, where episodes plainly end."""
    sample = dynamics.sample
    if sample.terminated.any() or len(dynamics.restarts) <= _FEWEST_ENDS:
        return None
    lengths = np.diff(dynamics.restarts, prepend=-1)
    ends = dynamics.restarts[lengths < lengths.max()]  # The longest may have hit a time limit.
    ends = np.setdiff1d(ends, dynamics.time_limits)
    if len(distinct(lengths[np.isin(dynamics.restarts, ends)])) <= _FEWEST_ENDS:
        return None
    if sample.batch.episodes.ids is not None and not dynamics.is_predictable:
        return None
    # Resets land close together. A bounce does so too, but only in some of its features.
    assert dynamics.obs is not None
    spreads = (
        dynamics.obs.scaled[ends + 1].std(axis=0) if dynamics.obs.is_continuous else np.ones(1)
    )
    if sample.cut[ends].all():
        is_plain = quantile(spreads, 0.49) < _CLOSE or dynamics.look_terminal(ends)
    else:
        is_plain = spreads.max() < _CLOSE and dynamics.look_terminal(ends)
    if not is_plain:
        return None
    return _finding(
        dynamics,
        ends,
        "Episodes end with no flag,",
        f"The observations start afresh there, at varied lengths, yet {code(_flag(dynamics))} "
        "marks no termination.",
        "Store the last transition before leaving the loop, with its `terminated`.",
        severity=Severity.WARNING,
    )


def _swapped_flags(dynamics: Dynamics) -> Finding | None:
    """Truncations at varied lengths, from states that are plainly terminal."""
    sample = dynamics.sample
    if (column := sample.batch.step_column(Role.TRUNCATED)) is None:
        return None
    is_whole = sample.truncated[sample.lasts] & previous(sample.ended)[sample.firsts]
    is_terminal = sample.of(sample.batch.episodes.ends_by(Role.TERMINATED))[sample.lasts]
    is_cut_short = is_whole & ~is_terminal & sample.adjacent[sample.lasts]
    if len(distinct(sample.lengths[is_cut_short])) <= _FEWEST_ENDS:
        return None
    if len(distinct(sample.lengths[is_terminal])) > 1:
        return None
    if not dynamics.look_terminal(ends := sample.lasts[is_cut_short]):
        return None
    return _finding(
        dynamics,
        ends,
        "True ends are flagged as truncations,",
        "They come at varied lengths, and in states that are never seen inside an episode.",
        "Unpack `step()` as `obs, reward, terminated, truncated, info`.",
        column=column.path,
        severity=Severity.WARNING,
    )


def _flag(dynamics: Dynamics) -> str:
    return dynamics.sample.batch.columns_with(*FLAGS)[0].path


def _finding(
    dynamics: Dynamics,
    positions: np.ndarray,
    fault: str,
    detail: str,
    hint: str,
    column: str = "",
    severity: Severity = Severity.ERROR,
) -> Finding:
    steps = dynamics.sample.where(positions)
    return Finding(
        f"{fault} at {dynamics.sample.located(steps)}",
        detail,
        hint,
        column=column or _flag(dynamics),
        where=steps,
        severity=severity,
        evidence=observations_around(dynamics, positions, "The observations, and the flagged ends"),
    )
