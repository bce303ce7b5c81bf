"""What any layout may leave open: the order, the discounts, and each role's reason."""

from dataclasses import replace

import numpy as np

from batchviz.layouts.context import LayoutContext
from batchviz.layouts.inference.estimator import fit_discounts, flagged
from batchviz.layouts.inference.hints import hinted_role
from batchviz.layouts.inference.order import find_fragments, find_n_step, find_order
from batchviz.layouts.inference.roles.by_name import HINTED
from batchviz.layouts.inference.sample import Sample, without_flagged
from batchviz.layouts.names import role_of
from batchviz.model import Batch, Role, Trait
from batchviz.model.describe import names
from batchviz.model.roles import FLAGS
from batchviz.model.schema import Basis, Container, Decision, FlagsMark


def completed(batch: Batch, context: LayoutContext) -> Batch:
    """Any layout's batch, with the open decisions made, and the user's word final."""
    sample = Sample.of(batch)
    batch = with_order(sample, context)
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
    sample = sample.on(batch)
    found = {} if "n_step" in decisions else find_n_step(sample)
    return batch.decided(found | ({} if "estimator" in decisions else _discounts(sample)))


def with_order(sample: Sample, context: LayoutContext) -> Batch:
    """A sample's batch with its order decided, and cut into its fragments if it has any."""
    batch = sample.batch
    assumed, decided = context.assumed, batch.schema.decisions
    is_users = "order" in decided and decided["order"].basis is Basis.USER
    if is_users or ("order" in decided and assumed.keys().isdisjoint(("order", "fragment"))):
        return batch
    batch = batch.decided(find_order(sample, assumed))
    if "fragment" in assumed:
        batch = batch.decided({"fragment": Decision.by_user(assumed["fragment"])})
    elif _may_hide_seams(batch):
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


def _discounts(sample: Sample) -> dict[str, Decision]:
    """The estimator with its gamma and lambda, if the advantages obey GAE."""
    if not sample.with_role(Role.ADVANTAGE, Role.VALUE_TARGET):
        return {}
    links = without_flagged(sample.episode_links, flagged(sample))
    if (fit := fit_discounts(sample, links)) is None:
        return {}
    return {
        "estimator": Decision("GAE", Basis.DATA, "it fits the advantages best"),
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
