"""Actions that were not drawn independently from the distribution that is stored with them."""

import numpy as np

from batchviz.checks.base import Finding, Severity
from batchviz.checks.derived.pictures import against
from batchviz.checks.derived.timeline import Timeline, width_of
from batchviz.checks.estimates.policies import Gaussian, Policy
from batchviz.checks.evidence import Evidence
from batchviz.model import Role
from batchviz.model.name_hints import policy_parameter
from batchviz.model.words import code

# Drawn actions fit their distribution to within so many standard errors, in any batch.
_MOST_ERRORS = 7
_FEWEST_MOMENTS = 8


def not_drawn(sample: Timeline, policy: Policy) -> Finding | None:
    """The finding on actions that are far likelier, or far less likely, than drawn ones are."""
    log_probs, (mean, variance) = policy.log_probs(), policy.moments()
    if isinstance(policy, Gaussian) and (policy.is_squashed or _pile_up(policy.actions)):
        return None
    excess = (log_probs - mean).sum() / np.sqrt(variance.sum() + 1)
    if not _MOST_ERRORS < abs(excess) < np.inf:
        return None
    action = sample.batch.columns_with(Role.ACTION)[0].path
    return Finding(
        f"{code(action)} was not drawn from {code(policy.column.path)}",
        f"The actions are far {'likelier' if excess > 0 else 'less likely'} than drawn ones would "
        "be, and a policy gradient assumes that they were drawn.",
        "Use `dist.sample()` when collecting, with no argmax and no noise of your own.",
        column=action,
        severity=Severity.WARNING,
        evidence=against(
            "Each action's log-probability against the one to expect",
            "expected",
            mean.sum(axis=1),
            {"of the stored action": log_probs.sum(axis=1)},
        ),
    )


def _pile_up(actions: np.ndarray) -> bool:
    """Whether several actions are equal to the largest in size, as clipped ones are."""
    return bool(np.count_nonzero(np.abs(actions) == np.abs(actions).max()) > 2)


def shared_noise(sample: Timeline, actions: np.ndarray) -> Finding | None:
    """The finding on the first two envs' actions, if they lie equally far from their means."""
    means = (c for c in sample.batch.columns_without_role if policy_parameter(c) == "mean")
    mean = next((c for c in means if c.is_numeric and width_of(c) == actions.shape[1]), None)
    length = int(sample.heads[1]) if len(sample.heads) > 1 else 0
    if mean is None or length < _FEWEST_MOMENTS or len(sample) < 2 * length:
        return None
    first, second = np.split((actions - sample.cells(mean))[: 2 * length, 0], 2)
    if not np.abs(first - second).max() < 1e-3 * first.std():
        return None
    action = sample.batch.columns_with(Role.ACTION)[0].path
    return Finding(
        f"{code(action)} has the same noise in every env",
        "One draw was broadcast, so the envs explore in step.",
        "Draw noise of the means' whole shape: `torch.randn_like(mean)`.",
        column=action,
        severity=Severity.WARNING,
        evidence=Evidence.of(
            "The action less its mean", "t", np.arange(length), {"env 0": first, "env 1": second}
        ),
    )
