"""A batch's schema together with what the settings decide."""

import re
from collections.abc import Sequence

from batchviz.model import Batch, Role, SettingsError, Trait
from batchviz.model.describe import names
from batchviz.model.schema import Basis, Decision, Schema
from batchviz.model.tokens.estimators import estimator_of
from batchviz.model.tokens.groups import filler_of, groups_of
from batchviz.model.tokens.responses import Responses
from batchviz.model.tokens.stops import stops_of
from batchviz.model.words import code
from batchviz.settings import Settings


def schema_in_force(batch: Batch, settings: Settings, given: Settings) -> Schema:
    """The schema that the checks went by.

    Gamma and lambda may be settings, and a report's reader may give other roles than its sender.

    Args:
        settings: Those in force, of which the user has `given` some.
    """
    decisions = {k: d for k, d in batch.schema.decisions.items() if k not in set(Role)}
    for key, name in (("gamma", "gamma"), ("lambda", "lambda_")):
        value = getattr(settings, name)
        if value is None:
            continue
        is_senders = decisions.get(key) == Decision.by_user(value)
        if is_senders or getattr(given, name) is not None:
            decisions[key] = Decision.by_user(value)
        else:
            decisions[key] = Decision(value, Basis.LIBRARY, "the settings say so")
    if batch.responses:
        found = _of_responses(batch.responses, settings, given)
        is_report = Trait.VALUES_WITHHELD in batch.traits  # It keeps what its sender found.
        decisions = found | decisions if is_report else decisions | found
    for role in Role:
        if decision := _role_decision(batch, role, settings):
            decisions[str(role)] = decision
    if "audit" in batch.context:
        decisions = _as_matched(decisions, given)
    is_settled = doubted_role(batch.schema) in settings.roles
    return Schema(decisions, "" if is_settled else batch.schema.doubt)


def _as_matched(decisions: dict[str, Decision], given: Settings) -> dict[str, Decision]:
    """An audit's decisions, with those that it recorded as settings put down to the env's steps."""
    own = {*given.roles, *given.assume, "gamma", "lambda"}
    matched = {}
    for key, decision in decisions.items():
        if decision.basis is not Basis.USER or key in own:
            matched[key] = decision
        elif decision.value != "":
            matched[key] = Decision(decision.value, Basis.DATA, "that matches the env's steps")
    return matched


def require_applied(batches: Sequence[Batch], settings: Settings) -> None:
    """Raises `SettingsError` if one of the user's assumptions changed how no batch was read."""
    for key, value in settings.assume.items():
        decisions = (batch.schema.decisions.get(key) for batch in batches)
        if not any(
            each and (each.basis is Basis.USER or each.value == value) for each in decisions
        ):
            raise SettingsError(f"The assumption {code(f'{key}={value}')} does not apply to it.")


def doubted_role(schema: Schema) -> Role | None:
    """The role that the schema's doubt is about, which is the last that it names."""
    named = [word for word in re.findall(r"\w+", schema.doubt) if word in set(Role)]
    return Role(named[-1]) if named else None


def _of_responses(responses: Responses, settings: Settings, given: Settings) -> dict[str, Decision]:
    """The groups, EOS ids and estimator of a language model's batch, as far as they are known."""
    decisions = {}
    if (groups := groups_of(responses)) and groups.source:
        is_by_id = groups.source.role is Role.GROUP_ID
        reason = f"their responses share {'an id' if is_by_id else 'a prompt'}"
        count = int((groups.sums(~filler_of(responses)) > 0).sum())
        decisions["groups"] = Decision(count, Basis.DATA, reason)
    eos = ",".join(map(str, stops_of(responses, settings.eos_id).eos))
    if eos and responses.has_tokens:
        if given.eos_id:
            decisions["eos_id"] = Decision.by_user(eos)
        elif settings.eos_id:
            decisions["eos_id"] = Decision(eos, Basis.LIBRARY, "its file or tokenizer says so")
        else:
            decisions["eos_id"] = Decision(eos, Basis.DATA, "responses that stop early end in it")
    if estimator := estimator_of(responses):
        decisions["estimator"] = Decision(estimator, Basis.DATA, "it fits the advantages best")
    return decisions


def _role_decision(batch: Batch, role: Role, settings: Settings) -> Decision | None:
    columns = batch.columns_with(role)
    if not columns or role in (Role.INFO, Role.METADATA):  # Their keys may be private.
        return Decision.by_user("") if settings.roles.get(role) == "" else None
    path = columns[0].path if len(columns) == 1 else names(columns, batch)[0]
    if path and settings.roles.get(role) in (path, columns[0].keys[0]):
        return Decision.by_user(path)
    unexplained = Decision(path, Basis.LIBRARY, "it is stored so")
    return batch.schema.decisions.get(role, unexplained)._replace(value=path)
