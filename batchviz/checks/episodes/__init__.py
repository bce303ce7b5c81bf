"""Checks on how steps follow one another, in the order in which their findings are told."""

from batchviz.checks.episodes import (
    aliased_observations,
    episode_boundary,
    repeated_steps,
    sequence_crosses_episode,
)

CHECKS = (
    aliased_observations.CHECK,
    episode_boundary.CHECK,
    sequence_crosses_episode.CHECK,
    repeated_steps.CHECK,
)
