"""Checks on episodes and values, in the order in which their findings are told."""

from batchviz.checks.values import (
    advantage_mismatch,
    aliased_observations,
    episode_boundary,
    flat_groups,
    illegal_action,
    non_finite,
    out_of_space,
    padding_leak,
    repeated_steps,
    sequence_crosses_episode,
)

CHECKS = (
    non_finite.CHECK,
    aliased_observations.CHECK,
    episode_boundary.CHECK,
    sequence_crosses_episode.CHECK,
    illegal_action.CHECK,
    advantage_mismatch.CHECK,
    out_of_space.CHECK,
    repeated_steps.CHECK,
    padding_leak.CHECK,
    flat_groups.CHECK,
)
