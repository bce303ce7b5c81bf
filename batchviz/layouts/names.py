"""Which column takes which role: the usual names, a library's own, and the user's choices."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from batchviz.model import Column, Role, SettingsError
from batchviz.model.words import code


@lru_cache(maxsize=1 << 12)
def plain_name(name: str) -> str:
    """A name in lower case and the singular, with underscores between its words."""
    words = re.sub(r"[\s-]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", "_", name.strip())).lower()
    return words if words.split("_")[-1] == "obs" else words.removesuffix("s")


# As people write them; case and a plural `s` do not count.
# Where a batch has several of a role's names, the earliest wins.
USUAL_NAMES = {
    Role.OBSERVATION: "obs observation state input_ids",
    Role.NEXT_OBSERVATION: "new_obs next_obs obs_next next_observation next_state",
    Role.ACTION: "action act",
    Role.ACTION_MASK: "action_mask",
    Role.REWARD: "reward rew token_level_rewards",
    Role.DONE: "done is_last",
    Role.TERMINATED: "terminated termination terminal is_terminal",
    Role.TRUNCATED: "truncated truncation timeout",
    Role.EPISODE_START: "episode_start is_first is_init",
    Role.EPISODE_ID: "eps_id episode_id episode traj_id episode_index",
    Role.AGENT_ID: "agent_id agent_index",
    Role.ENV_ID: "env_id env_index env_idx",
    Role.STEP_NUMBER: "t step step_count frame_index timestep",
    Role.GROUP_ID: "uid",
    Role.SEQ_LENS: "seq_lens",
    Role.OFFSETS: "cu_seqlens",
    Role.MASK: "loss_mask response_mask mask",
    Role.ATTENTION_MASK: "attention_mask",
    Role.PROMPT: "prompt prompt_ids",
    Role.VALUE: "vf_preds value state_value old_values",
    Role.ADVANTAGE: "advantage adv",
    Role.VALUE_TARGET: "value_targets returns",
    Role.LOGITS: "action_dist_inputs logits",
    Role.LOG_PROB: "action_logp log_prob logprob old_log_prob action_log_prob sample_log_prob logp",
    Role.INFO: "info",
    Role.METADATA: "metadata meta meta_info config",
}
_RANKED = {
    plain_name(name): (role, rank)
    for role, names in USUAL_NAMES.items()
    for rank, name in enumerate(names.split())
}
# A column's claim to a role has a rank, and the lowest wins. The usual names rank from 0 up.
_USER_RANK = -2
_LIBRARY_RANK = -1
_PART_RANK = 100  # Added for a part such as `obs_0`, so that any whole name beats it.
_GROUPED_RANK = 300  # And for a name in a group, such as `outcome/reward`.
NEXT_WORDS = {"next", "post", "nxt", "new", "prime", "after", "successor"}
_OUTCOMES = (Role.NEXT_OBSERVATION, Role.REWARD, Role.DONE, Role.TERMINATED, Role.TRUNCATED)
_SPREAD_OVER_COLUMNS = (Role.OBSERVATION, Role.NEXT_OBSERVATION, Role.ACTION)
# Any number of columns may have these roles, whatever their rank.
_SHARED = (Role.INFO, Role.METADATA, Role.STATE_IN, Role.STATE_OUT)


@lru_cache(maxsize=1 << 12)
def usual_role(name: str) -> tuple[Role, int] | None:
    """The role that a name suggests, and its rank among that role's names."""
    plain = plain_name(name)
    if plain in _RANKED:
        return _RANKED[plain]
    if state := re.match(r"state_(in|out)(?![a-z])", plain):
        return Role("state_" + state[1]), 0
    # A table spreads a vector over `obs_0`, `obs_1` ..., or a dict over `observation.state` ...
    if part := re.fullmatch(r"(.+?)(?:_?\d+|\[\d+\]|[./].+)", plain):
        role, rank = _RANKED.get(plain_name(part[1]), (None, 0))
        if role in (*_SPREAD_OVER_COLUMNS, Role.INFO):
            return role, rank + _PART_RANK
    return _grouped_role(name)


def _grouped_role(name: str) -> tuple[Role, int] | None:
    """The role of a name such as `outcome/reward` or `next.obs`, whose head only groups fields."""
    *groups, own = re.split("[./]", name)
    # A `timestep` may be a whole record, as in dm_env.
    has_own_role = any(role_of(group) not in (None, Role.STEP_NUMBER) for group in groups)
    if not groups or has_own_role or (usual := usual_role(own)) is None:
        return None
    role, rank = usual[0], usual[1] + _GROUPED_RANK
    words = set(re.findall("[a-z]+", plain_name(groups[-1])))
    if words & NEXT_WORDS:  # What a step led to: its reward and flags, but not its action.
        role = Role.NEXT_OBSERVATION if role is Role.OBSERVATION else role
        return (role, rank - _PART_RANK) if role in _OUTCOMES else None
    return role, rank


def role_of(name: object) -> Role | None:
    """The role that a name suggests."""
    usual = usual_role(str(name))
    return usual[0] if usual else None


def named_role(name: str) -> Role:
    """The role that a user means by `name`."""
    if name in set(Role):
        return Role(name)
    if usual := usual_role(name):
        return usual[0]
    raise SettingsError(f"{code(name)} is not a role. The roles are: {', '.join(Role)}.")


def is_under(column: Column, path: str) -> bool:
    """Whether `path` names the column, or a nest that holds it."""
    return column.path == path or column.path.startswith(path + "/")


def with_roles(
    columns: Sequence[Column], own: Mapping[str, Role | None], chosen: Mapping[Role, str]
) -> list[Column]:
    """Gives each column its role.

    Args:
        own: A library's roles by path, which beat the usual names.
        chosen: The user's path for a role, which beats both. An empty path means "no column".
    """
    chosen = {
        role: path
        for role, path in chosen.items()
        if not path or any(is_under(column, path) for column in columns)
    }
    claims = [_claim(column, own, chosen) for column in columns]
    best: dict[Role, int] = {}
    for role, rank in filter(None, claims):
        best[role] = min(rank, best.get(role, rank))
    roles = [
        claim[0] if claim and (claim[0] in _SHARED or claim[1] == best[claim[0]]) else None
        for claim in claims
    ]
    return [replace(column, role=role) for column, role in zip(columns, roles, strict=True)]


def _claim(
    column: Column, own: Mapping[str, Role | None], chosen: Mapping[Role, str]
) -> tuple[Role, int] | None:
    """The role that a column asks for, with its rank; `None` if it asks for none."""
    for role, path in chosen.items():
        if path and is_under(column, path):
            return role, _USER_RANK
    claim = usual_role(column.keys[0])
    for path in (column.keys[0], "/".join(column.keys[:2]), column.path):
        if path in own:
            claim = None if (given := own[path]) is None else (given, _LIBRARY_RANK)
    return None if claim and claim[0] in chosen else claim
