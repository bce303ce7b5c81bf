"""The names of particular code bases, each of which names all its quantities in one manner."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from scoreboard.draw import Draw
from scoreboard.table import Table, zero_padded

# The order of the names in each of `REPLAY_DIALECTS`, and the conventions that they cover.
REPLAY_QUANTITIES = "obs action reward next_obs done not_done terminated truncated"
REPLAY_CONVENTIONS = ("last step", "last step", "1 - done", "terminated and truncated")
REPLAY_DIALECTS = (
    "cur_state chosen_action step_reward nxt_state episode_over continues failed timed_out",
    "obs_t act_t rew_t obs_tp1 done_mask not_dones term_t trunc_t",
    "o_tm1 a_tm1 r_t o_t done_t discount_t terminal_t timeout_t",
    "state_before action_taken reward_received state_after is_over ongoing is_terminal hit_limit",
    "last_obs action reward obs end_of_episode nonterminals terminated truncated",
    "x u rwd x_next term_flag alive_mask absorbing time_out",
    "pre_state act r post_state eoe bootstrap_mask is_terminated is_truncated",
    "features decision payoff next_features is_final keep_going is_terminal is_timeout",
)


def renamed(
    draw: Draw,
    table: Table,
    dialects: Sequence[str] = REPLAY_DIALECTS,
    quantities: str = REPLAY_QUANTITIES,
) -> Table:
    """The table under the names of one of `dialects`, which lists them for `quantities`."""
    names = dict(zip(quantities.split(), draw.choice("dialect", dialects).split(), strict=True))
    return replace(table, names={quantity: names[quantity] for quantity in table.names})


def ring_slots(draw: Draw, table: Table) -> tuple[Table, dict[str, Any]]:
    """All the slots of a ring that holds `table` along its first axis, and the ring's counters."""
    size = len(table)
    full = draw.chance("wrapped round", 0.4)
    if full:
        capacity, pointer = size, int(draw.rng.integers(size))
        slots = table[np.roll(np.arange(size), pointer)]
    else:
        capacity, pointer = size + draw.choice("unused slots", (3, size, 3 * size)), size
        slots = zero_padded(table, capacity)
    counters: list[dict[str, Any]] = [
        {"next_idx": pointer, "num_in_buffer": size, "size": capacity},
        {"curr_i": pointer, "filled_i": size, "max_steps": capacity},
        {"cursor": pointer, "n_stored": size, "capacity": capacity},
        {"insert_index": pointer, "is_full": full},
        {"head": pointer, "length": size, "maxlen": capacity},
        {"_next_index": pointer, "_current_size": size, "_max_size": capacity},
    ]
    return slots, draw.choice("counters", counters)


def called(table: Table, quantities: str, names: str) -> Table:
    """The table that stores just these quantities, under these names."""
    return replace(table, names=dict(zip(quantities.split(), names.split(), strict=True)))


def with_extra(table: Table, name: str, column: Any) -> Table:
    """The table with one more stored column, after the others."""
    label = name if table.is_named else str(len(table.names))
    return replace(table.with_columns({name: column}), names=table.names | {name: label})
