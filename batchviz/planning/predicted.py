"""The plan that a rule predicts for a batch."""

from dataclasses import replace
from typing import Any

import numpy as np

from batchviz import slicing
from batchviz.model import AxisKind, Batch, Role, Trait
from batchviz.model.roles import LEFT_UNPADDED
from batchviz.model.tokens.responses import Responses
from batchviz.settings import Settings
from batchviz.slicing.rollout import Rollout
from batchviz.slicing.rules import (
    BOUNDS_RULE,
    FIXED_RULE,
    SAFE_RULE,
    SHARDS_RULE,
    SHUFFLED_RULE,
    TOKEN_RULE,
)

# The default minibatch size of RLlib's PPO.
USUAL_SIZE = 128
# A small batch gets a smaller size, so that there are enough slices to show a pattern.
FEWEST_USUAL_SLICES = 4
# The fewest shards that split a batch.
FEWEST_SHARDS = 2
# A size that is within this factor of the usual one still shows how such a batch is usually cut.
NEAR = 2
# Few enough for their responses to be told apart in a picture.
USUAL_MICRO_BATCHES = 16


def geometry_of(batch: Batch) -> slicing.Geometry:
    """Return the batch's lengths, as a rule sees them. In (B, T), a row is a whole sequence."""
    if batch.responses:
        return _geometry_of_responses(batch, batch.responses)
    sequences = batch.sequences
    by_sequence = sequences is not None and sequences.has_time_axis
    columns = [c for c in batch.columns.values() if c.map and c.role not in LEFT_UNPADDED]
    rows = {c.path: c.shape[0] if by_sequence else batch.rows_present(c) for c in columns}
    states = [c for c in batch.columns_with(Role.STATE_IN) if c.indexed_by is AxisKind.SEQUENCES]
    state_rows = None
    if sequences and states:
        state_rows = states[0].shape[0] if states[0].mismatch else len(sequences)
    padded = sequences is not None and sequences.width is not None
    return slicing.Geometry(
        seq_lens=sequences.lengths if sequences else None,
        rows=rows,
        nested=[column.path for column in columns if len(column.keys) > 1],
        state_rows=state_rows,
        layout="BT" if by_sequence else "flat",
        zero_padded=padded if batch.claims.zero_padded is None else batch.claims.zero_padded,
        max_seq_len=batch.claims.max_seq_len or (sequences.width if sequences else None),
    )


def _geometry_of_responses(batch: Batch, responses: Responses) -> slicing.Geometry:
    """Return the lengths of a language model's batch: a row is a response with its prompt."""
    rows = {}
    for column in batch.columns.values():
        if column.mismatch and column.mismatch.episodes is None:
            rows[column.path] = column.mismatch.actual[0]
        elif column.indexed_by is not AxisKind.NOTHING:
            rows[column.path] = responses.count
    stored = (c.shape[1] for c in batch.columns_with(Role.OBSERVATION) if c.row_axes == 2)
    return slicing.Geometry(
        seq_lens=responses.prompt_lengths + responses.lengths,
        rows=rows,
        layout="BT",
        zero_padded=responses.is_padded,
        max_seq_len=next(stored, None) if responses.is_padded else None,
    )


def rollout_of(batch: Batch) -> Rollout:
    """Return the batch's envs and episode ends. Envs of unequal lengths count as one."""
    rows, episodes = batch.row_count, batch.episodes
    envs = batch.schema.value("envs", 1)
    if envs > 1 and rows % envs == 0:
        ends = batch.rows.rows(np.flatnonzero(episodes.ended))
        return Rollout(rows // envs, envs, ends, is_interleaved=True)
    envs, first_steps = _envs_end_to_end(batch), episodes.starts
    if batch.sequences:
        first_steps = np.union1d(first_steps, batch.segment_starts)
    elif envs > 1:  # A change of env is no episode's end, unless a flag says so.
        is_new_env = first_steps % (rows // envs) == 0
        first_steps = first_steps[~is_new_env | episodes.ended[first_steps - 1]]
    first_steps = first_steps[(first_steps > 0) & (first_steps < batch.steps)]
    return Rollout(rows // envs, envs, batch.rows.rows(first_steps) - 1)


def _envs_end_to_end(batch: Batch) -> int:
    """Return how many equally long envs, or padded sequences, the batch's rows hold in turn."""
    if batch.sequences:
        return len(batch.sequences) if batch.sequences.width else 1
    lengths = np.diff(batch.segment_starts, append=batch.row_count)
    if Trait.PARALLEL in batch.traits and batch.row_count and len(np.unique(lengths)) == 1:
        return len(lengths)
    return 1


def plan_for(batch: Batch, settings: Settings) -> slicing.Plan | None:
    """Return the plan that `settings` ask for, or None if they say nothing of slicing."""
    name = rule_name(settings, usual_rule(batch))
    if name is None:
        return None
    rule = slicing.RULES[name]
    params = _rule_params(rule, settings)
    episode_lens = rule.parameter_for("episode_lens")
    if episode_lens and batch.episodes.ids is not None:
        first_rows = batch.rows.rows(batch.episodes.starts)
        params.setdefault(episode_lens, np.diff(first_rows, append=batch.row_count))
    geometry = geometry_of(batch)
    if rule.parameter_for("envs"):
        geometry = geometry.replace(rollout=rollout_of(batch))
    return slicing.plan(geometry, name, version=version_for(rule, settings), **params)


def version_for(rule: slicing.Rule, settings: Settings) -> str | None:
    """Return the version of a rule's library. Ray's is a setting, and any other a parameter."""
    version = settings.rllib_version if rule.follows_ray else settings.params.get("version")
    return None if version is None else str(version)


def usual_slicing(batch: Batch, settings: Settings) -> Settings:
    """Return the settings with the batch's usual rule and a size, for a user who gave neither.

    Nobody chose that size, so where a nearby one works, the nearest is taken.
    """
    rule = slicing.RULES[usual_rule(batch)]
    usual = _sized(replace(settings, rule=rule.name), rule, usual_size(batch, rule))
    try:
        plan = plan_for(batch, usual)
    except slicing.SlicingError:
        return usual
    if plan is None or plan.size is None or slicing.audit(plan).outcome == "clean":
        return usual
    size = plan.size
    near = [each for each in slicing.nearest_working(plan) if size / NEAR <= each <= size * NEAR]
    nearest = min(near, key=lambda each: abs(each - size), default=size)
    return _sized(usual, rule, nearest)


def _sized(settings: Settings, rule: slicing.Rule, size: int) -> Settings:
    return (
        replace(settings, num_shards=size)
        if rule.size_counts_slices
        else replace(settings, size=size)
    )


def size_setting(rule: slicing.Rule) -> str:
    """Return the name of the setting that gives a rule's size."""
    return "num_shards" if rule.size_counts_slices else "size"


def usual_rule(batch: Batch) -> str:
    """Return the rule that such a batch most often meets, of those that can read its layout."""
    name, sequences = batch.claims.usual_rule, batch.sequences
    if sequences and sequences.has_time_axis:
        rule = slicing.RULES[name]
        return SAFE_RULE.name if rule.follows_ray and not rule.has_time_axis else name
    if name == FIXED_RULE.name and geometry_of(batch).has_states_to_lose:
        return SAFE_RULE.name
    return name


def usual_size(batch: Batch, rule: slicing.Rule) -> int:
    """Return a size to start from. One that counts steps holds the longest sequence."""
    sequences = batch.sequences
    if rule is SHARDS_RULE:
        return FEWEST_SHARDS
    if rule.size_counts_slices:
        return FEWEST_USUAL_SLICES
    if rule is TOKEN_RULE:  # A cap on a micro-batch's tokens, as a power of two.
        geometry = geometry_of(batch)
        least = max(geometry.longest, geometry.count // USUAL_MICRO_BATCHES, 1)
        return 1 << (least - 1).bit_length()
    if sequences and sequences.has_time_axis and rule.cuts_first_axis:
        return max(min(USUAL_SIZE, len(sequences) // FEWEST_USUAL_SLICES), 1)
    longest = int(sequences.lengths.max(initial=1)) if sequences else 1
    return max(min(USUAL_SIZE, batch.steps // FEWEST_USUAL_SLICES), longest, 1)


def usual_bounds(batch: Batch) -> list[tuple[int, int]]:
    """Return bounds to start from: two halves, parted between sequences if there are any."""
    geometry = geometry_of(batch)
    rows = geometry.extent
    middle = rows // 2
    if geometry.sequences:
        half = np.array([geometry.sequences // 2])
        middle = int(geometry.row_of(half, geometry.width_of(rows))[0])
    return [(0, middle), (middle, rows)] if 1 < middle < rows - 1 else [(0, rows)]


def rule_name(settings: Settings, usual: str) -> str | None:
    """Return the rule that `settings` name or imply, if any.

    A size, or a number of slices, implies `usual` if that rule is set by it.
    """
    if settings.rule:
        return settings.rule
    if settings.bounds is not None:
        return BOUNDS_RULE.name
    counts_slices = slicing.RULES[usual].size_counts_slices
    if settings.num_shards is not None:
        return usual if counts_slices else SHARDS_RULE.name
    if settings.size is not None:
        return SHUFFLED_RULE.name if counts_slices else usual
    return None


def _rule_params(rule: slicing.Rule, settings: Settings) -> dict[str, Any]:
    """Return the slicing settings under the names of the rule's parameters.

    Shards or bounds that the rule does not take keep their own name, so that it refuses them.
    """
    params = dict(settings.params)
    if params.pop("version", None) and (rule.follows_ray or not rule.versions):
        raise slicing.SlicingError("`version` is no parameter; give it as `--rllib-version`.")
    if settings.size is not None and rule.size_param:
        params[rule.size_param] = settings.size
    if settings.num_shards is not None:
        params[rule.parameter_for("num_shards") or "num_shards"] = settings.num_shards
    if settings.bounds is not None:
        params[rule.parameter_for("bounds") or "bounds"] = settings.bounds
    return params
