"""How a batch was read and why, in the same words for every interface."""

import re
from dataclasses import dataclass, replace
from typing import Any

from batchviz.diagnosis import Result, Settings
from batchviz.layouts.names import role_of
from batchviz.model import Role
from batchviz.model.describe import names
from batchviz.model.schema import Basis, Decision
from batchviz.model.words import code, counted

LABELS = {
    "container": "container",
    "axes": "axes",
    "size": "used slots",
    "oldest": "oldest slot",
    "order": "row order",
    "envs": "interleaved envs",
    "fragment": "fragment length",
    "extra_rows": "extra rows",
    "flags": "flags mark",
    "n_step": "n-step",
    "gamma": "gamma",
    "lambda": "lambda",
}
"""The name of each decision that can be changed, other than the roles, in the order shown."""
_PHRASES: dict[str, dict[Any, str]] = {
    "container": {
        "columns": "columns",
        "records": "a list of steps",
        "vector-steps": "a list of steps of several envs",
        "episodes": "episodes",
        "batches": "a list of batches",
    },
    "axes": {"time": "one row a step"},
    "order": {
        "time": "rows in time order",
        "interleaved": "interleaved rows",
        "shuffled": "shuffled rows",
        "unknown": "rows in no known order",
    },
    "extra_rows": {
        "none": "every row is a step",
        "final": "an episode's last row is only its final observation",
        "reset": "an episode's first row is only its reset",
    },
    "flags": {"last": "flags mark the last step", "first": "flags mark the first step"},
}
_PATTERNS = {
    "size": "{:,} slots in use",
    "oldest": "slot {:,} is the oldest",
    "fragment": "fragments of {:,} steps",
    "n_step": "{:,}-step transitions",
    "gamma": "gamma {}",
    "lambda": "lambda {}",
    "estimator": "{}",
    "groups": "{:,} groups",
    "eos_id": "EOS id {}",
}
_PLURALS = {"its name says so": "their names say so", "it is stored so": "they are stored so"}
_ORDER = [*list(LABELS)[:-2], *Role, "groups", "eos_id", "estimator", "gamma", "lambda"]
_OF_STEPS = ("container", "axes", "order")
# What a reader takes for granted. It is worth showing only if the user chose it.
_PLAIN = {"container": "columns", "axes": "time", "oldest": 0, "envs": 1, "n_step": 1}


@dataclass(frozen=True)
class Reading:
    """One decision in words, or several that have one reason.

    Attributes:
        key, value: Of the first decision, as `--assume` takes them.
        is_given: Whether this user chose it, and can take it back.
        is_notable: Whether it is shown unasked: it was chosen, or it was a guess.
    """

    key: str
    value: Any
    text: str
    reason: str
    is_given: bool
    is_notable: bool

    @property
    def option(self) -> str:
        """The command-line option that decides so; empty if none can."""
        is_settable = self.key in LABELS or self.key in set(Role)
        return f"--assume {self.key}={self.value}" if is_settable else ""


def readings(result: Result) -> list[Reading]:
    """Every decision, and each of the user's that had no effect on this batch."""
    given, decisions = given_decisions(result.prepared.given), result.schema.decisions
    found = []
    for key in _ORDER:
        # Responses have one way of lying, whatever their container, axes and order.
        decision = None if result.batch.responses and key in _OF_STEPS else decisions.get(key)
        is_taken = decision and (decision.basis is Basis.USER or decision.value == given.get(key))
        if decision:
            found.append(_reading(result, key, decision, is_given=bool(is_taken) and key in given))
        if key in given and not is_taken:
            reason = "you said so, but it does not apply to this batch"
            found.append(Reading(key, given[key], _text(key, given[key]), reason, True, True))
    return found


def grouped_readings(result: Result, *, everything: bool = False) -> list[Reading]:
    """The notable readings, or all. Those with one reason are joined, but not the user's."""
    groups: dict[object, Reading] = {}
    for reading in readings(result):
        if not reading.is_notable and not everything:
            continue
        group = reading if reading.is_given else reading.reason
        if first := groups.get(group):
            reason = _PLURALS.get(reading.reason, reading.reason)
            reading = replace(first, text=f"{first.text}, {reading.text}", reason=reason)
        groups[group] = reading
    return list(groups.values())


def given_decisions(given: Settings) -> dict[str, Any]:
    """The decisions that some settings make, by their keys in the schema."""
    axes = None if given.time_axis is None else ("time,env", "env,time")[given.time_axis]
    own = {"axes": axes, "gamma": given.gamma, "lambda": given.lambda_}
    decided = {key: value for key, value in own.items() if value is not None}
    return decided | dict(given.assume) | {str(role): path for role, path in given.roles.items()}


def label_of(key: str) -> str:
    """What the app calls the control for a decision or a role."""
    return LABELS.get(key, key.replace("_", " "))


def _reading(result: Result, key: str, decision: Decision, is_given: bool) -> Reading:
    value, basis, reason = decision
    if is_given:
        reason = "you said so"
    elif basis is Basis.USER:  # A report's sender did, or a capture, or the project.
        reason = "the settings say so"
    is_notable = is_given or _is_notable(key, decision)
    text = _text(key, value)
    if key in set(Role):
        others = len(names(result.batch.columns_with(Role(key)), result.batch)) - 1
        text += f" and {others:,} more" if others > 0 else ""
    return Reading(str(key), value, text, _with_fields(reason), is_given, is_notable)


def _is_notable(key: str, decision: Decision) -> bool:
    value, basis, _ = decision
    if basis is Basis.USER:
        return True
    if key in set(Role):
        return basis is not Basis.LIBRARY and role_of(str(value).split("/")[0]) != key
    if _PLAIN.get(key) == value:
        return False
    return basis is not Basis.LIBRARY or key in ("axes", "gamma", "lambda")


def _text(key: str, value: Any) -> str:
    if key in set(Role):
        return _with_fields(f"{label_of(key)} = {code(value)}") if value else f"no {label_of(key)}"
    if value in _PHRASES.get(key, {}):
        return _PHRASES[key][value]
    if key == "axes":
        return f"axes ({str(value).replace(',', ', ')})"
    return counted(value, "env") if key == "envs" else _PATTERNS[key].format(value)


def _with_fields(text: str) -> str:
    """Call a column that has only a position, as in a tuple, "field 3"."""
    return re.sub(r"`(\d+)`", r"field \1", text)
