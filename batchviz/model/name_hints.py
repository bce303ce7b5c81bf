"""What a column's name suggests beyond its role. Checks ask here, and read no name themselves."""

import re

from batchviz.model.column import Column
from batchviz.model.roles import Role

_STATISTIC = re.compile(
    r"(?<![a-z])(mean|avg|average|std|var|variance|min|max|best|low|high|bound|stat|statistic|"
    r"metric|history|log|eval|evaluation|score|curve)s?(?![a-z]|_prob)"
)

# Each is searched for in a path that `_spaced` has turned into lower-case words.
_RECURRENT = re.compile(r"\b(hidden|lstm|rnn|gru|recurrent|carry|[hc](x|xs|s|t)?)\b")
_BOOTSTRAP = re.compile(
    r"\b(next|last|final|boot(strap)?(ped)?) ?(state )?(v|vf|val|value)s?\b|\bbootstrap"
)
_LATER = re.compile(r"\b(next|new|out|final|last)\b")
_PARAMETERS = {
    "log_std": re.compile(r"\blog ?(std|sigma|scale)s?\b"),
    "std": re.compile(r"\b(std|stddev|sigma|scale)s?\b"),
    "mean": re.compile(r"\b(mean|mu|loc)s?\b"),
    "probs": re.compile(r"(?<!log )\b(probs?|probabilit(y|ies)|pi|policy)$"),
}


def holds_logits(column: Column) -> bool:
    """Whether a column holds logits. Only one has the role, and a batch may keep several."""
    return column.role is Role.LOGITS or "logit" in column.path.lower()


def holds_action_mask(column: Column) -> bool:
    """Whether a column is an action mask, by its role or as a part of the observation."""
    if column.role is Role.OBSERVATION:
        return column.keys[-1] in ("action_mask", "action_masks")
    return column.role is Role.ACTION_MASK


def holds_entropy(column: Column) -> bool:
    """Whether a column is named as the policy's entropy at each step."""
    return column.keys[-1].lower() in ("entropy", "entropies")


def holds_negated_log_probs(column: Column) -> bool:
    """Whether a column is named as minus the log-probabilities are, like `neglogpacs`."""
    return bool(re.search(r"\bneg(ative)? ?log ?p", _spaced(column)))


def holds_statistics(column: Column) -> bool:
    """Whether a column is named as bounds or statistics are, where NaN means "none yet"."""
    return bool(_STATISTIC.search(column.path.lower()))


def holds_recurrent_state(column: Column) -> bool:
    """Whether a column with no role is named like a recurrent layer's state."""
    return column.role is None and bool(_RECURRENT.search(_spaced(column)))


def holds_bootstrap_value(column: Column) -> bool:
    """Whether a column with no role is named like the value of the next or last observation."""
    return column.role is None and bool(_BOOTSTRAP.search(_spaced(column)))


def holds_second_flag(column: Column) -> bool:
    """Whether a column with no role is named like a done flag, as `not_dones_no_max` is."""
    return column.role is None and bool(re.search(r"\b(dones?|terminals?)\b", _spaced(column)))


def is_named_later(column: Column) -> bool:
    """Whether a name tells of what comes after a step, as `next_done` and `final_obs` do."""
    return bool(_LATER.search(_spaced(column)))


def is_named_earlier(column: Column) -> bool:
    """Whether a name tells of the step before, as `prev_action` does."""
    return bool(re.search(r"\b(prev|previous|last)\b", _spaced(column)))


def policy_parameter(column: Column) -> str | None:
    """`mean`, `std`, `log_std` or `probs`, if a column with no role is named like that."""
    name = _spaced(column) if column.role is None else ""
    return next((kind for kind, words in _PARAMETERS.items() if words.search(name)), None)


def priority_part(column: Column) -> str | None:
    """`priority` or `weight`, if a column is named like that part of a prioritised sample."""
    name = _spaced(column)
    return "priority" if "prio" in name else "weight" if "weight" in name else None


def _spaced(column: Column) -> str:
    return " ".join(re.findall("[a-z]+", re.sub("(?<=[a-z])(?=[A-Z])", " ", column.path).lower()))
