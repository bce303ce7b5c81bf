"""The order in which the decisions are made."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from batchviz.layouts.context import LayoutContext
from batchviz.layouts.inference.axes import arrange
from batchviz.layouts.inference.bounds import with_episode_bounds
from batchviz.layouts.inference.estimator import fit_discounts, flagged
from batchviz.layouts.inference.extra_rows import without_extra_rows
from batchviz.layouts.inference.flags import find_convention
from batchviz.layouts.inference.hints import hinted_role, is_auxiliary, is_not_per_step, is_shifted
from batchviz.layouts.inference.masks import with_masks_judged
from batchviz.layouts.inference.order import find_fragments, find_n_step, find_order
from batchviz.layouts.inference.reset_rows import with_reset_mask
from batchviz.layouts.inference.roles import Assignment, find_roles
from batchviz.layouts.inference.roles.by_name import HINTED
from batchviz.layouts.inference.sample import Sample, without_flagged
from batchviz.layouts.inference.slots import Ring, find_ring
from batchviz.layouts.names import role_of
from batchviz.model import Batch, Claims, Column, Role, Trait, Tree
from batchviz.model.describe import names
from batchviz.model.roles import FLAGS, MAIN_ROLES
from batchviz.model.schema import Basis, Container, Decision, FlagsMark

# A trainer may keep a list for these that it never fills, but then it fills none of them.
_OPTIONAL = (Role.LOG_PROB, Role.LOGITS, Role.VALUE, Role.ADVANTAGE, Role.VALUE_TARGET)


def infer_table(
    columns: Sequence[Column], claims: Claims, fields: Mapping[Any, Tree], context: LayoutContext
) -> Batch:
    """The batch that a table of unknown origin makes: its slots, axes, roles, order and flags.

    Args:
        fields: The table itself, whose single values may tell of a ring.
    """
    columns = _with_reward_by_hint(_without_unfit_names(columns, context), context)
    columns, bounds = with_episode_bounds(columns)
    columns = _with_later_group_as_next(columns, context)
    ring = find_ring(columns, fields, context.assumed)
    columns = with_masks_judged(columns, context.roles, ring)
    batch = arrange(columns, claims, context.time_axis, context.assumed, ring)
    batch = _without_false_misfits(batch)
    if bounds:
        batch = batch.decided(bounds)
    if ring:
        batch = batch.decided(ring.decisions, ring.doubt)
    if _has_open_roles(batch):
        columns, batch = _with_roles_found(columns, batch, ring, context)
        if (
            not ring
            and Role.MASK not in context.roles
            and (masked := with_reset_mask(columns, batch))
        ):
            batch = _rearranged(masked[0], batch, ring).decided(masked[1].decisions)
    if ring and ring.size < ring.capacity:
        batch = _without_unfinished_estimates(batch, context)
    batch = without_extra_rows(replace(batch, is_inferred=True), context.assumed)
    return _with_convention(_with_order(batch, context), list(map(str, fields)))


def infer_episodes(batch: Batch, context: LayoutContext) -> Batch:
    """A batch of episodes of unknown origin, with the roles that its data shows."""
    judged = with_masks_judged(list(batch.columns.values()), context.roles, None)
    batch = batch.with_roles({column.path: column.role for column in judged})
    found = _roles_of(batch, context)
    batch = batch.with_roles(found.by_path).decided(found.decisions, found.doubt)
    return without_extra_rows(replace(batch, is_inferred=True), context.assumed)


def completed(batch: Batch, context: LayoutContext) -> Batch:
    """Any layout's batch, with the open decisions made, and the user's word final."""
    batch = _with_order(batch, context)
    decided, assumed = batch.schema.decisions, context.assumed
    decisions = {
        "container": Decision(_container_of(batch), Basis.LIBRARY, "it is stored so"),
        "axes": Decision("time", Basis.LIBRARY, "it is stored so"),
    }
    if batch.columns_with(*FLAGS):
        decisions["flags"] = Decision(FlagsMark.LAST, Basis.LIBRARY, "that is the convention")
    decisions |= decided
    decisions |= {
        key: Decision.by_user(assumed[key]) for key in ("flags", "n_step") if key in assumed
    }
    batch = batch.decided(decisions | _role_decisions(batch, context))
    if (
        not batch.columns_with(Role.NEXT_OBSERVATION, Role.ADVANTAGE, Role.VALUE_TARGET)
        or Trait.TOKENS in batch.traits
    ):
        return batch
    with np.errstate(all="ignore"):
        sample = Sample.of(batch)
        found = {} if "n_step" in decisions else find_n_step(sample)
        return batch.decided(found | ({} if "estimator" in decisions else _discounts(sample)))


def _without_false_misfits(batch: Batch) -> Batch:
    """The batch, in which one first hidden state, or one last observation, is no misfit."""
    shapes = [column.cell_type.shape for column in batch.columns_with(Role.OBSERVATION)]

    def is_kept_once(column: Column) -> bool:
        if column.role is Role.NEXT_OBSERVATION:
            return column.shape in shapes
        is_small = len(column.shape) <= column.row_axes + 1
        is_bootstrap = column.shape[0] == 1 and is_shifted(column.keys[0])
        return not column.role and (is_bootstrap or (is_small and is_not_per_step(column.keys[0])))

    misfits = (column for column in batch.columns.values() if column.mismatch)
    unplaced = {c.path: Column(c.keys, c.data) for c in misfits if is_kept_once(c)}
    return replace(batch, columns={**batch.columns, **unplaced}) if unplaced else batch


def _without_unfinished_estimates(batch: Batch, context: LayoutContext) -> Batch:
    """A part-filled rollout, whose advantages and returns have no role if they are yet to come."""
    columns = batch.columns_with(*{Role.ADVANTAGE, Role.VALUE_TARGET} - context.roles.keys())
    last = np.array([batch.steps - 1])
    if not columns or any(c.is_numeric and c.take(c.rows(last)).any() for c in columns):
        return batch
    batch = batch.with_roles({column.path: None for column in columns})
    decisions = {
        k: d for k, d in batch.schema.decisions.items() if k not in {c.role for c in columns}
    }
    return replace(
        batch,
        traits=batch.traits | Trait.PARTIAL,
        schema=replace(batch.schema, decisions=decisions),
    )


def _has_open_roles(batch: Batch) -> bool:
    """Whether a column lacks a role, or the parts of the observation may hold the next one."""
    is_unpaired = not batch.columns_with(Role.NEXT_OBSERVATION)
    may_hold_pair = is_unpaired and len(batch.columns_with(Role.OBSERVATION)) > 1
    return may_hold_pair or any(column.role is None for column in batch.columns.values())


def _with_roles_found(
    columns: list[Column], batch: Batch, ring: Ring | None, context: LayoutContext
) -> tuple[list[Column], Batch]:
    """The columns and the batch that they made, with the roles that the data shows."""
    found = _roles_of(batch, context)
    roles = found.by_path | _misfits_by_hint(found.sample.batch, context)
    if batch.steps and any(roles.get(c.path, c.role) is not c.role for c in columns):
        columns = [replace(column, role=roles.get(column.path, column.role)) for column in columns]
        batch = _rearranged(columns, batch, ring)
    return columns, batch.decided(found.decisions, found.doubt)


def _rearranged(columns: Sequence[Column], batch: Batch, ring: Ring | None) -> Batch:
    """The batch built again on the same axes. Roles decide which columns may differ in length."""
    axes = {"axes": ",".join(batch.schema.axes)}
    arranged = _without_false_misfits(arrange(columns, batch.claims, None, axes, ring))
    return replace(arranged, schema=batch.schema)


def _without_unfit_names(columns: Sequence[Column], context: LayoutContext) -> list[Column]:
    """The columns, with no role where the data plainly contradicts a usual name."""
    is_unused = not any(column.shape[0] for column in columns if column.role in _OPTIONAL)

    def is_unfit(column: Column) -> bool:
        is_flag = column.role is Role.STEP_NUMBER and column.cell_type.kind == "bool"
        return is_flag or (is_unused and column.role in _OPTIONAL)

    return [
        replace(c, role=None) if is_unfit(c) and c.role not in context.roles else c for c in columns
    ]


def _with_later_group_as_next(columns: list[Column], context: LayoutContext) -> list[Column]:
    """In `(timestep, action, timestep)`, the second is what the step led to, with its reward."""

    def group(column: Column) -> str:
        return column.keys[0].rpartition("/")[0]

    groups = list(dict.fromkeys(group(c) for c in columns if c.role is Role.OBSERVATION))
    acting = {group(column) for column in columns if column.role is Role.ACTION}
    if len(groups) != 2 or acting >= set(groups) or context.roles:
        return columns
    changes: dict[tuple[str, Role | None], Role] = {
        (groups[1], Role.OBSERVATION): Role.NEXT_OBSERVATION
    }
    later = {column.keys[0].rpartition("/")[2] for column in columns if group(column) == groups[1]}
    changed = []
    for column in columns:
        is_repeated = group(column) == groups[0] and column.keys[0].rpartition("/")[2] in later
        if is_repeated and column.role is not Role.OBSERVATION:
            changed.append(replace(column, role=Role.INFO))
        else:
            changed.append(
                replace(column, role=changes.get((group(column), column.role), column.role))
            )
    return changed


def _misfits_by_hint(batch: Batch, context: LayoutContext) -> dict[str, Role | None]:
    """A role for a column far from the batch's length, if it is named like the missing one."""
    missing = set(batch.missing_roles) - context.roles.keys()
    unplaced = [c for c in batch.columns.values() if not c.map and not c.role and c.is_numeric]
    roles = {column.path: hinted_role(column.keys[0]) for column in unplaced}
    return {path: role for path, role in roles.items() if {role} == missing}


def _with_reward_by_hint(columns: list[Column], context: LayoutContext) -> list[Column]:
    """The columns with the reward named early, as it shows the axes, if all main names fit."""
    ranked = sorted(columns, key=lambda column: is_auxiliary(column.keys[0]))
    hinted = {hinted_role(column.keys[0]): column for column in reversed(ranked)}
    is_open = Role.REWARD not in {*context.roles, *(column.role for column in columns)}
    if not is_open or not hinted.keys() >= set(MAIN_ROLES):
        return columns
    reward, action = hinted[Role.REWARD], hinted[Role.ACTION]
    axes = tuple(length for length in reward.shape if length != 1)
    fits = reward.role is None and axes == tuple(n for n in action.shape if n != 1)[: len(axes)]
    return [replace(c, role=Role.REWARD) if c is reward and fits else c for c in columns]


def _roles_of(batch: Batch, context: LayoutContext) -> Assignment:
    with np.errstate(all="ignore"):
        return find_roles(Sample.of(batch), context.roles, context.assumed)


def _with_order(batch: Batch, context: LayoutContext) -> Batch:
    """The batch with its order decided, and cut into its fragments if it has any."""
    assumed, decided = context.assumed, batch.schema.decisions
    is_users = "order" in decided and decided["order"].basis is Basis.USER
    if is_users or ("order" in decided and assumed.keys().isdisjoint(("order", "fragment"))):
        return batch
    sample = Sample.of(batch)
    batch = batch.decided(find_order(sample, assumed))
    if "fragment" in assumed:
        batch = batch.decided({"fragment": Decision.by_user(assumed["fragment"])})
    elif _may_hide_seams(batch):
        with np.errstate(all="ignore"):
            batch = batch.decided(find_fragments(sample.on(batch)))
    if length := batch.schema.value("fragment"):
        starts = np.union1d(batch.segment_starts, np.arange(0, batch.steps, length))
        return replace(batch, segment_starts=starts)
    return batch


def _may_hide_seams(batch: Batch) -> bool:
    """Whether it is flat rows in time order with advantages, and with nothing to mark a seam."""
    marks = batch.columns_with(Role.EPISODE_ID, Role.STEP_NUMBER, Role.ENV_ID, Role.AGENT_ID)
    is_flat = len(batch.segment_starts) == 1 and not batch.sequences
    is_in_time = batch.schema.value("order") == "time"
    return is_flat and is_in_time and not marks and bool(batch.columns_with(Role.ADVANTAGE))


def _with_convention(batch: Batch, keys: Sequence[str]) -> Batch:
    """The batch with a decision on which step its flags mark, where that can be either.

    Beside a `next_obs`, ids or padding, a row is a whole transition, and a late flag is a fault.
    """
    if not batch.columns_with(*(role for role in FLAGS if role is not Role.EPISODE_START)):
        return batch
    marks = map(batch.step_column, (Role.NEXT_OBSERVATION, Role.EPISODE_ID, Role.EPISODE_START))
    numbers, (earlier, later) = batch.episodes.numbers, batch.episodes.neighbours
    counts_episodes = numbers is not None and (numbers[later] < numbers[earlier]).any()
    is_fixed = any(marks) or counts_episodes or batch.sequences or Trait.EPISODIC in batch.traits
    if is_fixed or not batch.steps or batch.schema.order == "shuffled":
        return batch.decided({"flags": Decision(FlagsMark.LAST, Basis.HABIT, "that is usual")})
    with np.errstate(all="ignore"):
        return batch.decided({"flags": find_convention(Sample.of(batch), keys)})


def _discounts(sample: Sample) -> dict[str, Decision]:
    """The estimator with its gamma and lambda, if the advantages obey GAE."""
    if not sample.with_role(Role.ADVANTAGE, Role.VALUE_TARGET):
        return {}
    links = without_flagged(sample.positions(sample.batch.episodes.links), flagged(sample))
    if (fit := fit_discounts(sample, links)) is None:
        return {}
    return {
        "estimator": Decision("GAE", Basis.DATA, "the advantages obey it"),
        "gamma": Decision(fit.gamma, Basis.DATA, "fitted"),
        "lambda": Decision(fit.lambda_, Basis.DATA, "fitted"),
    }


def _container_of(batch: Batch) -> Container:
    is_one_table = "extra_rows" in batch.schema.decisions and batch.layout != "episodes"
    is_episodic = Trait.EPISODIC in batch.traits and not is_one_table
    return Container.EPISODES if is_episodic else Container.COLUMNS


def _role_decisions(batch: Batch, context: LayoutContext) -> dict[str, Decision]:
    """For each role that a column has, that column's path and why."""
    decisions: dict[str, Decision] = {}
    for role in dict.fromkeys(column.role for column in batch.columns.values() if column.role):
        if role in (Role.INFO, Role.METADATA):  # Nothing is read from them.
            continue
        columns = batch.columns_with(role)
        path = columns[0].path if len(columns) == 1 else names(columns, batch)[0]
        if role in context.roles:
            decisions[role] = Decision.by_user(path)
        elif role in batch.schema.decisions:
            decisions[role] = batch.schema.decisions[role]._replace(value=path)
        elif role_of(columns[0].keys[0]) is role:
            decisions[role] = Decision(path, Basis.NAME, "its name says so")
        elif hinted_role(columns[0].keys[0]) is role:
            decisions[role] = Decision(path, Basis.NAME, HINTED)
        elif role is Role.NOT_DONE:
            decisions[role] = Decision(path, Basis.DATA, "it is off for single steps")
        else:
            decisions[role] = Decision(path, Basis.LIBRARY, "it is stored so")
    return decisions
