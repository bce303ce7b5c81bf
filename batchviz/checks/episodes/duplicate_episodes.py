"""Envs or episodes that repeat each other, because they share a seed."""

from collections.abc import Iterator

import numpy as np

from batchviz.checks.base import Check, CheckContext, Finding, NotApplicable, Severity
from batchviz.checks.derived.timeline import Timeline, following, previous
from batchviz.checks.evidence import MOST_CURVES, MOST_POINTS, Evidence
from batchviz.model import Batch, Role, Trait
from batchviz.model.arrays import distinct
from batchviz.model.features import has_all_digits
from batchviz.model.hashing import mix
from batchviz.model.places import place_of
from batchviz.model.words import counted, located

# A repetition counts if independent envs would show it less often than this.
_BY_CHANCE = 1e-6
_NEARLY_ALL = 0.9
_FEWEST_STARTS = 3
_LONGEST_CYCLE = 16
_SHORTEST_STREAM = 16
# Where one start is this common, nearly all orders agree anyway.
_USUAL_START = 0.6
# A drawn start may still have a velocity of zero, or the like.
_MOSTLY_DRAWN = 0.7
_SEED_HINT = "Give each env its own seed, once: `env.reset(seed=seed + index)`."


def run(context: CheckContext) -> Iterator[Finding]:
    """Yields at most one finding, on the closest kind of repetition."""
    batch, timeline = context.batch, context.timeline
    states = timeline.hashes(Role.OBSERVATION)
    is_drawn = Trait.REPLAY in batch.traits or batch.columns_with(Role.GROUP_ID)
    if states is None or not batch.schema.is_in_time or is_drawn:
        raise NotApplicable("observations in the order in which they were collected")
    if context.dynamics.obs is None:
        return
    if timeline.agents is not None:  # The agents of one env may well see the same.
        states = mix([states, timeline.agents])
    finding = (
        _same_worker(context)
        or _same_streams(context, states)
        or _same_starts(context, states)
        or _same_actions(context)
    )
    if finding:
        yield finding


def _same_worker(context: CheckContext) -> Finding | None:
    """The finding on a batch such as `worker_1` that has all the observations of `worker_0`."""
    own, obs = context.record, context.dynamics.obs
    if own.worker_hash is None or obs is None or not _look_drawn(obs.raw[0]):
        return None
    twins = (each for each in context.run.records if each.worker_hash == own.worker_hash)
    if not any(each.stream != own.stream for each in twins):
        return None
    return Finding(
        "This worker repeats another's observations",
        f"All {context.batch.steps:,} of them are the same, in the same order.",
        _SEED_HINT,
        column=obs.columns[0].path,
        where=np.arange(context.batch.steps),
    )


def _twins(timeline: Timeline, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The heads of the streams that equal an earlier one throughout, and of those earlier ones."""
    heads = timeline.heads
    if len(heads) < 2 or Trait.EPISODIC in timeline.batch.traits or timeline.batch.sequences:
        return heads[:0], heads[:0]
    if len(distinct(hashes[heads])) == len(heads):  # Most often, no two even begin alike.
        return heads[:0], heads[:0]
    sums = np.add.reduceat(mix([hashes, timeline.time_of(np.arange(len(hashes))), hashes]), heads)
    _, first, kind = np.unique(sums, return_index=True, return_inverse=True)
    is_copy = first[kind] != np.arange(len(heads))
    return heads[is_copy], heads[first[kind]][is_copy]


def _same_streams(context: CheckContext, states: np.ndarray) -> Finding | None:
    """The finding on envs that have the same observations from start to end."""
    timeline, obs = context.timeline, context.dynamics.obs
    copies, originals = _twins(timeline, states)
    if obs is None or not len(copies):
        return None
    length = _stream_length(timeline, copies[0])
    own = states[copies[0] : copies[0] + length]
    # Short stretches of a small world meet by chance, and so do envs that stand still.
    is_varied = len(distinct(own)) > _NEARLY_ALL * length and _look_drawn(obs.raw[-1])
    starts = states[_starts(timeline)]
    is_fixed_start = len(starts) and (starts == starts[0]).all() and not _look_drawn(obs.raw[0])
    if not is_varied and (
        length < _SHORTEST_STREAM
        or len(distinct(starts)) < _FEWEST_STARTS
        or len(copies) < len(timeline.heads) / 2
    ):
        return None
    steps = timeline.where(copies)
    return Finding(
        f"{counted(len(copies), 'env')} of {len(timeline.heads):,} "
        f"{'repeats' if len(copies) == 1 else 'repeat'} another's observations, from "
        f"{located('step', steps)}",
        f"The first has the same {length:,} observations as the env that begins at step "
        f"{timeline.steps[originals[0]]:,}.",
        _SEED_HINT,
        column=obs.columns[0].path,
        where=steps,
        severity=Severity.NOTE if is_fixed_start else Severity.WARNING,
        evidence=_side_by_side(context, Role.OBSERVATION, originals[0], copies[0], length),
    )


def _same_starts(context: CheckContext, states: np.ndarray) -> Finding | None:
    """The finding on episodes that start alike: all from one random state, or in the same order."""
    timeline, obs = context.timeline, context.dynamics.obs
    starts = _starts(timeline)
    if obs is None or len(starts) < 2:
        return None
    _, first, kind = np.unique(states[starts], return_index=True, return_inverse=True)
    is_repeat = first[kind] != np.arange(len(starts))
    if not is_repeat.any():
        return None
    original, repeat = starts[first[kind]][is_repeat][0], starts[is_repeat][0]
    is_random = any(map(_look_drawn, obs.raw[context.dynamics.sample.among(starts)[:1]]))
    if len(first) == 1:
        if not is_random or len(starts) < _FEWEST_STARTS or _share_a_feature(context, starts):
            return None
        fault = "Every episode starts from the same random-looking state"
        hint = "Pass a seed to the first `reset()` only, and another one to each env."
    elif _come_in_same_order(timeline, starts, kind, first, is_random):
        fault, hint = "Episodes start from the same states in the same order", _SEED_HINT
    else:
        return None
    steps = timeline.where(starts[is_repeat])
    return Finding(
        f"{fault}, at {located('step', steps)}",
        f"{counted(len(starts), 'episode')} have only {counted(len(first), 'start')}. The one "
        f"at step {timeline.steps[repeat]:,} repeats that at step {timeline.steps[original]:,}.",
        hint,
        column=obs.columns[0].path,
        where=steps,
        evidence=_starts_by_stream(context, starts),
    )


def _come_in_same_order(
    timeline: Timeline, starts: np.ndarray, kind: np.ndarray, first: np.ndarray, is_random: bool
) -> bool:
    """Whether a start that comes again is followed by the start that followed it before.

    Args:
        kind: Which of the different starts each one is. `first` is where each kind first occurs.
        is_random: Whether the starts look drawn. If not, one env may go through a list of them.
    """
    streams, order = timeline.stream_of(starts), np.arange(len(starts))
    if Trait.EPISODIC in timeline.batch.traits:
        streams = np.zeros_like(streams)
    has_next = np.append(streams[1:] == streams[:-1], False)
    earlier = first[kind]
    is_test = (earlier != order) & has_next & has_next[earlier]
    if not is_random:
        is_test &= streams[earlier] != streams
    agree = (following(kind) == following(kind)[earlier])[is_test]
    if is_random and np.count_nonzero(earlier != order) >= len(starts) / 2 and agree.all():
        return bool(len(agree) >= 2)
    chance = np.square(np.bincount(kind) / len(kind)).sum()
    return bool(
        chance ** agree.sum() < _BY_CHANCE and agree.mean() >= _NEARLY_ALL and chance < _USUAL_START
    )


def _same_actions(context: CheckContext) -> Finding | None:
    """The finding on envs that all take the same actions, though they see different things."""
    timeline, actions = context.timeline, context.timeline.hashes(Role.ACTION)
    if actions is None or context.dynamics.actions is None:
        return None
    copies, originals = _twins(timeline, actions)
    if not len(copies) or len(copies) < len(timeline.heads) - 1:
        return None
    length = _stream_length(timeline, 0)
    own = actions[:length]
    # A policy that repeats one action, or a few in turn, does so in every env.
    chance = max(
        np.mean(own[lag:] == own[:-lag]) if lag < length else 1
        for lag in range(1, _LONGEST_CYCLE + 1)
    )
    if chance**length >= _BY_CHANCE or chance > _NEARLY_ALL:
        return None
    return Finding(
        f"All {len(timeline.heads):,} envs take the same actions",
        f"They do so at each of their {length:,} steps, whatever they see.",
        "Sample one action for each env, and give each worker's random generator its own seed.",
        column=context.batch.columns_with(Role.ACTION)[0].path,
        where=timeline.where(copies),
        evidence=_side_by_side(context, Role.ACTION, originals[0], copies[0], length),
    )


def _starts(timeline: Timeline) -> np.ndarray:
    """The positions at which an episode is known to begin, and those of envs that began alike."""
    is_start = previous((timeline.ended | timeline.cut) & timeline.adjacent)
    episodes = timeline.batch.episodes
    if episodes.ids is not None:  # A cut may be no more than the seam between two fragments.
        is_start &= previous(timeline.ended)
    states = timeline.hashes(Role.OBSERVATION)
    assert states is not None
    heads = timeline.heads
    if not timeline.batch.sequences:
        is_alike = len(heads) > 1 and (states[heads] == states[0]).all()
        is_start[heads] = is_alike or Trait.EPISODIC in timeline.batch.traits
    return np.flatnonzero(is_start)


def _look_drawn(state: np.ndarray) -> bool:
    """Whether a state's numbers have all their digits, as nobody who fixes a start types them."""
    has_digits = has_all_digits(state)
    return len(distinct(np.abs(state))) > 1 and bool(has_digits.mean() > _MOSTLY_DRAWN)


def _share_a_feature(context: CheckContext, starts: np.ndarray) -> bool:
    """Whether episodes that differ share a feature all along, as in a replayed market."""
    obs, sample = context.dynamics.obs, context.dynamics.sample
    assert obs is not None
    late = sample.goes_on(sample.among(starts), by=5) + 5
    is_shared = (obs.raw[late] == obs.raw[late[:1]]).all(axis=0)
    return bool(is_shared.any() and not is_shared.all())


def _stream_length(timeline: Timeline, position: int) -> int:
    """How many positions its stream has from this one on."""
    stops = np.append(timeline.heads[1:], len(timeline))
    return int(stops[timeline.stream_of(position)] - position)


def _starts_by_stream(context: CheckContext, starts: np.ndarray) -> Evidence | None:
    """The first number of each episode's first observation, in the first few streams."""
    obs, sample = context.dynamics.obs, context.dynamics.sample
    assert obs is not None
    starts = sample.among(starts)
    streams = sample.stream_of(starts) * (Trait.EPISODIC not in context.batch.traits)
    curves = {
        _name(context.batch, int(sample.steps[own[0]])): obs.raw[own, 0]
        for own in (starts[streams == stream] for stream in distinct(streams)[:MOST_CURVES])
    }
    count = min(map(len, curves.values()), default=0)
    curves = {name: values[:count] for name, values in curves.items()}
    title = f"{obs.name(0)} at the start of each episode"
    return Evidence.of(title, "episode", np.arange(count), curves) if count else None


def _side_by_side(
    context: CheckContext, role: Role, original: int, copy: int, length: int
) -> Evidence | None:
    """The first number of a role's column, from two positions on."""
    column, curves = context.batch.columns_with(role)[0], {}
    if not column.is_numeric:
        return None
    length = min(length, MOST_POINTS)
    for position in (original, copy):
        steps = context.timeline.steps[position : position + length]
        values = column.take(column.rows(steps)).reshape(length, -1)
        curves[_name(context.batch, int(steps[0]))] = values[:, 0]
    return Evidence.of("The two on top of each other", "steps since", np.arange(length), curves)


def _name(batch: Batch, first_step: int) -> str:
    """The name of a curve that begins at a step: "env 1", "env 1, t = 20" or "from step 20"."""
    return place_of(batch, first_step).removesuffix(", t = 0") or f"from step {first_step:,}"


CHECK = Check(
    "duplicate-episodes",
    Severity.WARNING,
    fires="Two envs have the same observations, the same actions, or the same run of starts; or "
    "every episode starts from one state that looks drawn at random.",
    why="The batch holds a fraction of the experience that its size promises, and the policy "
    "learns a few starts by heart.",
    fix="Seed each env differently, and only at its first reset.",
    silent="A fixed start state, small discrete worlds, agents that share an observation, groups, "
    "and samples drawn with replacement. A deterministic policy from a fixed start is a note.",
    follows=("frozen-observations", "aliased-observations"),
    topic="observations",
    safe_titles=True,
    run=run,
)
