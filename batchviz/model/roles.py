"""What a column means, whatever its library calls it."""

from enum import StrEnum


class Role(StrEnum):
    """The values are the names that `--role` takes."""

    OBSERVATION = "observation"
    NEXT_OBSERVATION = "next_observation"
    ACTION = "action"
    ACTION_MASK = "action_mask"
    REWARD = "reward"
    DONE = "done"
    NOT_DONE = "not_done"
    TERMINATED = "terminated"
    TRUNCATED = "truncated"
    EPISODE_START = "episode_start"
    EPISODE_ID = "episode_id"
    AGENT_ID = "agent_id"
    ENV_ID = "env_id"
    STEP_NUMBER = "step_number"
    GROUP_ID = "group_id"
    SEQ_LENS = "seq_lens"
    OFFSETS = "cu_seqlens"
    MASK = "mask"
    ATTENTION_MASK = "attention_mask"
    PROMPT = "prompt"
    STATE_IN = "state_in"
    STATE_OUT = "state_out"
    VALUE = "value"
    ADVANTAGE = "advantage"
    VALUE_TARGET = "value_target"
    LOGITS = "logits"
    LOG_PROB = "log_prob"
    INFO = "info"
    METADATA = "metadata"
    # Only batches from language models have the roles below.
    ROLLOUT_LOG_PROB = "log_prob:rollout"
    REFERENCE_LOG_PROB = "log_prob:reference"
    SCORE = "reward:score"
    """The reward before a KL penalty."""
    REWARD_PART = "reward:part"
    TOOL_MASK = "mask:tool"
    PROMPT_MASK = "mask:prompt"
    RESPONSE_MASK = "mask:response"
    """One flag for each response, which is off if it is left out of the loss."""
    REMOVED = "removed"
    RESPONSE_LENGTH = "response_length"
    POSITION = "position"
    VERSION = "version"
    STATUS = "status"
    PROMPT_TEXT = "text:prompt"
    RESPONSE_TEXT = "text:response"


MAIN_ROLES = (Role.OBSERVATION, Role.ACTION, Role.REWARD)
FLAGS = (Role.DONE, Role.NOT_DONE, Role.TERMINATED, Role.TRUNCATED, Role.EPISODE_START)
IDS = (Role.EPISODE_ID, Role.AGENT_ID, Role.ENV_ID, Role.STEP_NUMBER, Role.GROUP_ID)
LEFT_UNPADDED = (Role.STATE_IN, Role.STATE_OUT, Role.INFO)
"""Roles whose columns RLlib does not pad when it pads the others."""
MASKS = (Role.MASK, Role.ATTENTION_MASK, Role.TOOL_MASK, Role.PROMPT_MASK)
STRUCTURE = (*FLAGS, *IDS, Role.SEQ_LENS, Role.OFFSETS, *MASKS)
"""Roles whose values describe the batch's build, and tell nothing of the environment."""
