"""What trainers of language models call their columns, and how their tables are recognised."""

from collections.abc import Mapping
from numbers import Number
from typing import Any

import numpy as np

from batchviz.layouts.leaves import is_array
from batchviz.layouts.names import role_of
from batchviz.model import Column, Role, Tree
from batchviz.model.tree import attributes, members

Table = Mapping[Any, Tree]

# The names of verl, TRL, slime, OpenRLHF, AReaL, prime-rl, NeMo-RL, SkyRL and vLLM's outputs.
# Where a table has several of a role's names, the earliest wins.
NUMBER_NAMES = {
    Role.ACTION: "responses completion_ids response_ids completion_token_ids response_token_ids "
    "completion_tokens response_tokens output_ids output_token_ids generated_ids completions",
    Role.OBSERVATION: "input_ids sequences tokens token_ids query_responses sequence_ids "
    "prompt_completion_ids packed_input_ids",
    Role.PROMPT: "prompts prompt_ids prompt_token_ids prompt_tokens queries prompt",
    Role.MASK: "response_mask response_masks completion_mask loss_mask loss_masks action_mask "
    "token_loss_mask token_mask assistant_masks mask",
    Role.TOOL_MASK: "tool_mask env_mask",
    Role.PROMPT_MASK: "prompt_mask prompt_attention_mask",
    Role.ATTENTION_MASK: "attention_mask",
    Role.RESPONSE_MASK: "sample_loss_mask sample_mask",
    Role.REMOVED: "remove_sample",
    Role.RESPONSE_LENGTH: "response_length response_lengths",
    Role.SEQ_LENS: "seq_lens sequence_lengths",
    Role.OFFSETS: "cu_seqlens cu_seq_lens cu_seq_lens_q",
    Role.POSITION: "position_ids",
    Role.LOG_PROB: "old_log_probs old_per_token_logps action_log_probs prev_logprobs prox_logp "
    "old_logprobs old_log_prob old_logps log_probs trainer_logprobs per_token_logps logprobs",
    Role.ROLLOUT_LOG_PROB: "rollout_log_probs rollout_logprobs sampling_per_token_logps "
    "inference_logprobs generation_logprobs sampling_logprobs vllm_logprobs completion_logprobs",
    Role.REFERENCE_LOG_PROB: "ref_log_prob ref_log_probs ref_per_token_logps ref_logprobs "
    "ref_logp ref_logps base_action_log_probs reference_policy_logprobs",
    Role.REWARD: "token_level_rewards raw_reward rewards reward token_level_scores rm_scores "
    "total_reward scores score",
    Role.SCORE: "token_level_scores rm_scores",
    Role.ADVANTAGE: "advantages advantage",
    Role.VALUE: "values old_values value",
    Role.VALUE_TARGET: "returns",
    Role.LOGITS: "logits",
    Role.TRUNCATED: "truncated is_truncated",
}
TEXT_NAMES = {
    Role.PROMPT_TEXT: "prompt prompts input prompt_text question query raw_prompt",
    Role.RESPONSE_TEXT: "response responses completion completions output response_text",
    Role.STATUS: "status finish_reason stop_reason stop_reasons",
}
# These hold numbers in one trainer and text in another.
EITHER_NAMES = {
    Role.GROUP_ID: "uid uids group_index group_id group_ids prompt_id prompt_index example_id",
    Role.VERSION: "versions weight_versions policy_version weight_version min_global_steps",
}
# Whatever a data set or a tool put there.
_FREE_FORM = (
    "extra_info extra_fields reward_model reward_extra_info tools_kwargs interaction_kwargs "
    "multi_modal_inputs multi_modal_data multimodal_inputs multimodal_train_inputs "
    "apply_chat_template_kwargs train_metadata tool_rewards turn_scores label gts"
)
# What is kept beside the reward: further totals, and a nest with one for each reward function.
_REWARD_PARTS = ("score", "scores", "reward", "rewards", "acc", "reward_parts")
# In a dict of rewards, the key of the total. slime's users name it with `--reward-key`.
_TOTALS = ("score", "reward", "total")
_CLASSIC = ("obs", "observation", "observations")
# Names that tell of a language model by themselves. The others are words that any table may use.
_TELLING = ("responses", "completion_ids", "response_ids", "input_ids", "sequences")
_PER_TOKEN = (Role.MASK, Role.LOG_PROB, Role.ROLLOUT_LOG_PROB, Role.RESPONSE_LENGTH, Role.PROMPT)
_IDS = frozenset(f"{NUMBER_NAMES[Role.ACTION]} {NUMBER_NAMES[Role.OBSERVATION]}".split())
# Enough to get past a few failed responses at the start of a column.
_CELLS_TRIED = 16
_RESPONSE_MASKS = ("response_mask", "completion_mask")
_ALL_NAMES = _IDS | {*_RESPONSE_MASKS, *TEXT_NAMES[Role.RESPONSE_TEXT].split()}


def holds_tokens(table: Table) -> bool:
    """Whether a table has the columns of a language model's batch, or those of one response."""
    if _ALL_NAMES.isdisjoint(table) or not table.keys().isdisjoint(_CLASSIC):
        return False
    roles = set(_named_roles(table).values())
    if roles & {Role.ACTION, Role.OBSERVATION}:
        return not table.keys().isdisjoint(_TELLING) or not roles.isdisjoint(_PER_TOKEN)
    if not table.keys().isdisjoint(_RESPONSE_MASKS):
        return True
    is_scored = not roles.isdisjoint((Role.REWARD, Role.ADVANTAGE))
    return is_scored and {Role.PROMPT_TEXT, Role.RESPONSE_TEXT} <= roles


def is_response(table: Table) -> bool:
    """Whether a table is one row of such a batch."""
    if not holds_tokens(table):
        return False
    by_role = {role: table[name] for name, role in _named_roles(table).items()}
    if by_role.keys() & {Role.SEQ_LENS, Role.OFFSETS}:
        return False
    ids = by_role.get(Role.ACTION, by_role.get(Role.OBSERVATION))
    if ids is None:
        return any(np.isscalar(by_role.get(role)) for role in (Role.REWARD, Role.ADVANTAGE))
    if isinstance(ids, np.ndarray) and ids.dtype != object:
        return ids.ndim == 1
    # NeMo-RL logs each response as a batch of one.
    is_wrapped = isinstance(ids, list) and len(ids) == 1 and isinstance(ids[0], list)
    return is_wrapped or (isinstance(ids, list) and all(isinstance(i, Number) for i in ids[:1]))


def roles_in(table: Table) -> dict[str, Role | None]:
    """The role of each of a table's keys, and of the parts of a dict of rewards."""
    roles: dict[str, Role | None] = {}
    for key in map(str, table):
        if key in _REWARD_PARTS:
            roles[key] = Role.REWARD_PART
        elif key in _FREE_FORM.split():
            roles[key] = Role.INFO
        elif role_of(key) not in (Role.INFO, Role.METADATA):
            roles[key] = None
    roles |= _named_roles(table)
    if "logprobs" in table and roles.get("versions"):
        # AReaL's come from the engine, and its trainer's are `prox_logp`.
        roles["logprobs"] = Role.ROLLOUT_LOG_PROB
    for key in [key for key, role in roles.items() if role is Role.REWARD]:
        if isinstance(parts := _first_cell(table[key]), dict):
            roles |= _reward_roles(key, parts)
    return roles


def _reward_roles(key: str, parts: Table) -> dict[str, Role | None]:
    """The roles in a reward that is a dict: its total, if it has one, and its parts."""
    total = next((name for name in _TOTALS if name in parts), None)
    roles: dict[str, Role | None] = {key: Role.REWARD_PART}
    return roles | ({f"{key}/{total}": Role.REWARD} if total else {})


def _named_roles(table: Table) -> dict[str, Role]:
    """For each role, the first of its names that the table has with the right kind of value."""
    roles: dict[str, Role] = {}
    for names_by_role in (NUMBER_NAMES, TEXT_NAMES, EITHER_NAMES):
        for role, names in names_by_role.items():
            for name in names.split():
                if name in roles or table.get(name) is None:
                    continue
                cell = _first_cell(table[name])
                is_text = isinstance(cell, str)
                is_right_kind = names_by_role is EITHER_NAMES or is_text == (role in TEXT_NAMES)
                if cell is not None and (is_right_kind or role is Role.REWARD):
                    roles[name] = role
                    break
    return roles


def _first_cell(tree: Tree) -> Tree:
    """The first value in a column that is not `None`; 0 for numbers, and text for a message."""
    if "role" in (members(tree) or attributes(tree)):
        return ""
    if is_array(tree):
        column = Column(("",), tree)
        if column.cell_type.kind not in ("text", "object"):
            return None if column.cell_type.shape is None else 0
        tree = [column.cell(row) for row in range(min(column.row_count, _CELLS_TRIED))]
        tree = [cell.tolist() if isinstance(cell, np.ndarray) else cell for cell in tree]
    if not isinstance(tree, list | tuple):
        return tree
    cells = (_first_cell(cell) for cell in tree)
    return next((cell for cell in cells if cell is not None), None if tree else 0)
