"""Checks on how steps follow one another, in the order in which their findings are told."""

from batchviz.checks.episodes import (
    aliased_observations,
    autoreset_step,
    duplicate_episodes,
    episode_boundary,
    frozen_observations,
    repeated_steps,
    reset_as_next_obs,
    sequence_crosses_episode,
    state_carry,
    timeout_as_terminal,
)

CHECKS = (
    frozen_observations.CHECK,
    aliased_observations.CHECK,
    episode_boundary.CHECK,
    autoreset_step.CHECK,
    reset_as_next_obs.CHECK,
    timeout_as_terminal.CHECK,
    state_carry.CHECK,
    duplicate_episodes.CHECK,
    sequence_crosses_episode.CHECK,
    repeated_steps.CHECK,
)
