"""Actions that were not drawn independently from the distribution that is stored with them."""

import numpy as np

from batchviz.checks.base import Finding, Severity
from batchviz.checks.derived.evidence_builders import against
from batchviz.checks.derived.timeline import Timeline
from batchviz.checks.estimates.policies.bare_log_probs import FEWEST_MOMENTS
from batchviz.checks.estimates.policies.distributions import Gaussian, Policy
from batchviz.checks.evidence import Evidence
from batchviz.model import Role
from batchviz.model.name_hints import policy_parameter
from batchviz.model.words import code

# Drawn actions fit their distribution to within so many standard errors, in any batch.
_MOST_ERRORS = 7
_ROUNDING = 1e-3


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
    mean = next((c for c in means if c.is_numeric and c.width == actions.shape[1]), None)
    if mean is None:
        return None
    first, second = sample.first_two_streams((actions - sample.cells(mean))[:, 0])
    if len(first) < FEWEST_MOMENTS or not np.abs(first - second).max() < _ROUNDING * first.std():
        return None
    action = sample.batch.columns_with(Role.ACTION)[0].path
    return Finding(
        f"{code(action)} has the same noise in every env",
        "One draw was broadcast, so the envs explore in step.",
        "Draw noise of the means' whole shape: `torch.randn_like(mean)`.",
        column=action,
        severity=Severity.WARNING,
        evidence=Evidence.of(
            "The action less its mean",
            "t",
            np.arange(len(first)),
            {"env 0": first, "env 1": second},
        ),
    )
