"""One policy's data, as stored, with what its source claims about it."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from batchviz.model.column import Column
from batchviz.model.episodes import SCHEMA_READ, Episodes
from batchviz.model.roles import MAIN_ROLES, Role
from batchviz.model.rowmap import starts_of
from batchviz.model.schema import Decision
from batchviz.model.step_table import StepTable
from batchviz.model.tokens.responses import Responses
from batchviz.model.tokens.spans import Spans

DEFAULT_POLICY = "default_policy"


@dataclass(frozen=True, eq=False)
class Sequences:
    """The batch's sequences, whether spelled as lengths, offsets or a mask.

    Attributes:
        claimed: (sequences,) the lengths as given, which may be negative or fractional.
        source: The column that gives them.
        width: The rows that each takes, padding included; `None` if they lie end to end.
        has_time_axis: Whether time is an axis of its own, as in (B, T).
        spans: Where each one's prompt and tokens lie, if they are a language model's responses.
    """

    claimed: np.ndarray
    source: Column
    width: int | None = None
    has_time_axis: bool = False
    spans: Spans | None = None

    def __len__(self) -> int:
        return len(self.claimed)

    @cached_property
    def lengths(self) -> np.ndarray:
        """(sequences,) the nearest lengths that can be."""
        return np.clip(np.nan_to_num(self.claimed.astype(float)), 0, 2**31).astype(np.int64)

    @cached_property
    def first_rows(self) -> np.ndarray:
        """(sequences,) the batch row where each begins."""
        return starts_of(self.lengths) if self.width is None else np.arange(len(self)) * self.width

    def of_rows(self, rows: np.ndarray) -> np.ndarray:
        """The sequence that each batch row belongs to."""
        return np.searchsorted(self.first_rows, rows, "right") - 1


@dataclass(frozen=True)
class Claims:
    """What the source says of itself, true or not. `None` is "does not say".

    Attributes:
        settings: The trainer's, as keywords of `Settings`.
        usual_rule: The slicing rule that such a batch most often meets.
    """

    zero_padded: bool | None = None
    max_seq_len: int | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    usual_rule: str = "fixed"


@dataclass(frozen=True, eq=False, repr=False)
class Batch(StepTable):
    """One policy's columns, with their sequences, episodes and origin.

    Attributes:
        layout: What was recognised, such as `RLlib SampleBatch`.
        index: Which of the source's batches; the policies of a multi-agent batch share it.
        file: In a folder, the file or the run of captures that it comes from.
        assumptions: Sentences on what was guessed.
        unread: What the source holds that could not be read, each as a phrase. A batch with
            any is never called healthy.
        context: From a capture: `event`, `part`, `versions`, `process`, `traceback` and more.
        is_inferred: Whether its structure was worked out from its data, and not a library's.
    """

    sequences: Sequences | None = None
    layout: str = "columns"
    policy: str = DEFAULT_POLICY
    index: int = 0
    file: str = ""
    claims: Claims = field(default_factory=Claims)
    assumptions: tuple[str, ...] = ()
    unread: tuple[str, ...] = ()
    context: Mapping[str, Any] = field(default_factory=dict)
    is_inferred: bool = False

    def __repr__(self) -> str:
        return f"Batch({self.layout}, {self.policy}, {self.steps} steps, {list(self.columns)})"

    def decided(self, decisions: Mapping[str, Decision], doubt: str = "") -> "Batch":
        """The batch with more decisions in its schema. Its columns stay as they are."""
        schema = self.schema.updated(decisions, doubt)
        batch = replace(self, schema=schema)
        is_alike = all(
            schema.value(k, d) == self.schema.value(k, d) for k, d in SCHEMA_READ.items()
        )
        if is_alike and "episodes" in vars(self):
            vars(batch)["episodes"] = self.episodes  # Keeps what has been worked out.
        return batch

    def with_roles(self, roles: Mapping[str, Role | None]) -> "Batch":
        """The batch with other roles for these paths. Each column keeps its place."""
        changed = {
            path: replace(self.columns[path], role=role)
            for path, role in roles.items()
            if role is not self.columns[path].role
        }
        return replace(self, columns={**self.columns, **changed}) if changed else self

    @cached_property
    def episodes(self) -> Episodes:
        """Each step's episode, agent and predecessor, and where episodes end."""
        return Episodes(self)

    @cached_property
    def responses(self) -> Responses | None:
        """The responses and their tokens, if the batch is from a language model."""
        if self.sequences is None or self.sequences.spans is None:
            return None
        return Responses(self, self.sequences.spans, is_padded=self.sequences.width is not None)

    @property
    def has_roles(self) -> bool:
        """Whether any column is known as an observation, an action or a reward."""
        return len(self.missing_roles) < len(MAIN_ROLES)

    @property
    def missing_roles(self) -> list[Role]:
        """Those of observation, action and reward that no column has."""
        return [role for role in MAIN_ROLES if not self.columns_with(role)]

    @property
    def columns_without_role(self) -> list[Column]:
        """The per-step columns whose meaning is not known."""
        return [column for column in self.columns.values() if column.map and not column.role]

    @property
    def is_understood(self) -> bool:
        """Whether enough roles are known for a batch with no finding to count as healthy.

        One main role may be missing, as demonstrations have no rewards and a PPO minibatch needs
        none. If two are, any column without a role could be one of them.
        """
        if self.responses or len(self.missing_roles) <= 1:
            return True
        return self.has_roles and not self.columns_without_role

    def step_rewards(self) -> np.ndarray | None:
        """(steps,) each step's reward, summed over all reward columns; `None` if there is none."""
        columns = [c for c in self.columns_with(Role.REWARD) if c.map and c.is_numeric]
        if not columns or any(column.mismatch for column in columns):
            return None
        rewards = [self.per_step(column) for column in columns]
        with np.errstate(all="ignore"):
            return rewards[0] if len(rewards) == 1 else np.sum(rewards, axis=0, dtype=float)

    @cached_property
    def reward_sum(self) -> float | None:
        """The reward over all steps; `None` if there is none or it is not finite."""
        if self.responses:
            return self.responses.reward_sum
        columns = self.columns_with(Role.REWARD)
        if not columns or not all(column.is_numeric for column in columns):
            return None
        with np.errstate(all="ignore"):
            rewards = (self.per_step(c) if c.map else c.scalars for c in columns)
            total = float(sum(reward.sum(dtype=float) for reward in rewards))
        return total if np.isfinite(total) else None
