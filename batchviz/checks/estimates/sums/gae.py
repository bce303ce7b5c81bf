"""Whether stored advantages are GAE, up to a shift and a scale, without running GAE step by step.

GAE obeys `A[t] - γλ A[t+1] = r[t] + γ V[t+1] - V[t]` at every step whose future is known. With
`A = scale * stored + shift` that is linear in the two unknowns, and what is left over at each
step adds up, backwards in time, to the difference from true GAE.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

# The share of the advantages' spread by which one may be off. It is far above the rounding of
# float32, and far below what a wrong cut or discount does.
TOLERANCE = 0.01
# The spread counts as at least this share of the largest reward plus the largest value, so that
# rounding stays within the tolerance where the advantages are all but equal.
_LEAST_RELATIVE_SPREAD = 1e-3
# Keeps a batch of zeros from dividing by zero.
_LEAST_SPREAD = 1e-12
# A residual below this share of the largest TD error is rounding: float32 has seven digits, and a
# few operations lose up to two.
_ROUNDING = 1e-5
# A shift or a scale shows at nearly every step. If a smaller share is off, those steps are faults.
_FEWEST_RESCALED = 0.25
# A residual of over so many times the median is left out of the next fit. For normal noise that
# is more than three standard deviations.
_OUTLIER = 5
# The fit mostly settles in two or three rounds. This only bounds the time if it does not.
_MOST_FITS = 6
# Steps whose weight has decayed below this add nothing that the tolerance could see.
_NEGLIGIBLE_WEIGHT = 1e-6


class _Fit(NamedTuple):
    """The weights of the equation's terms, and what it leaves over at each step.

    The first two are the scale and the shift that make the stored advantages raw.
    """

    weights: np.ndarray
    residuals: np.ndarray


@dataclass(frozen=True, eq=False)
class Estimate:
    """One way of computing GAE, beside what is stored. Arrays have one entry per step.

    Attributes:
        values: `None` where the batch has only `targets`, which are `A + V`.
        successor: The step that follows; -1 at an end, or where it is not stored.
        known: Whether the step's future is known: it has a successor, or is terminal.
        bootstraps, traces: Whether the successor's value, and its advantage, flow back.
        has_free_units: Whether rewards and values may be on other scales than they were summed in.
    """

    gamma: float
    lambda_: float
    rewards: np.ndarray
    stored: np.ndarray
    values: np.ndarray | None
    targets: np.ndarray | None
    successor: np.ndarray
    known: np.ndarray
    bootstraps: np.ndarray
    traces: np.ndarray
    has_free_units: bool = False

    @classmethod
    def without_ends(
        cls,
        gamma: float,
        lambda_: float,
        rewards: np.ndarray,
        stored: np.ndarray,
        values: np.ndarray | None,
        targets: np.ndarray | None,
    ) -> "Estimate":
        """An estimate in which no step's future is known yet, for `with_ends` to complete."""
        never = np.zeros(len(rewards), bool)
        return cls(
            gamma,
            lambda_,
            rewards,
            stored,
            values,
            targets,
            successor=np.full(len(rewards), -1),
            known=never,
            bootstraps=never,
            traces=never,
        )

    def with_ends(
        self, successor: np.ndarray, terminal: np.ndarray, unknown: np.ndarray
    ) -> "Estimate":
        """The estimate with other episode ends.

        Args:
            terminal: Whether nothing follows the step, so that its future is worth zero.
            unknown: Whether what follows is not stored, so that any advantage is accepted there.
        """
        flows = (successor >= 0) & ~terminal & ~unknown
        return replace(
            self, successor=successor, known=flows | terminal, bootstraps=flows, traces=flows
        )

    def with_free_units(self) -> "Estimate":
        """The estimate for scaled rewards, or for values that are stored normalised."""
        return replace(self, has_free_units=self.values is not None)

    def bootstrapping_from_itself(self, steps: np.ndarray) -> "Estimate":
        """The estimate with each of these steps' own value in place of the next, which it lacks."""
        is_chosen = np.zeros(len(self.known), bool)
        is_chosen[steps] = True
        return replace(
            self,
            successor=np.where(is_chosen, np.arange(len(is_chosen)), self.successor),
            known=self.known | is_chosen,
            bootstraps=self.bootstraps | is_chosen,
            traces=self.traces & ~is_chosen,
        )

    def fits(self) -> bool:
        """Whether every stored advantage is within the tolerance."""
        return bool(self.differences().max() <= TOLERANCE)

    def spread(self) -> float:
        """The size against which differences are measured, in the rewards' units."""
        reference = self.baseline if self.values is None else self._fit.weights[0] * self.stored
        size = float(np.abs(self.rewards).max() + np.abs(self.baseline).max())
        return max(float(np.std(reference)), _LEAST_RELATIVE_SPREAD * size, _LEAST_SPREAD)

    def differences(self) -> np.ndarray:
        """How far each stored advantage is from GAE, as a share of their spread."""
        return self._differences

    @cached_property
    def _differences(self) -> np.ndarray:
        errors = self._fit.residuals / self.spread()
        if np.abs(errors).max() < TOLERANCE * (1 - self._decay):  # No sum of them can reach it.
            return np.abs(errors)
        return np.abs(self._added_up(errors))

    def corrections(self) -> np.ndarray:
        """What to add to each stored advantage to get GAE; without `values`, to each target."""
        weights, residuals = self._fit
        return self._added_up(residuals if self.values is None else residuals / weights[0])

    def advantages(self) -> np.ndarray:
        """GAE itself, whatever is stored."""
        return self._added_up(self._equation()[0] * self.known)

    def one_step_errors(self) -> np.ndarray:
        """What is left over at each step on its own, in the rewards' units."""
        return self._fit.residuals

    def worth(self) -> np.ndarray:
        """What each step hands back to the one before: its value and a share of its advantage."""
        scale, shift = self._fit.weights[:2]
        return self.baseline + self.lambda_ * (scale * self.stored + shift)

    def futures(self) -> np.ndarray:
        """What each step's advantage took in from beyond the step. It needs `values`."""
        scale, shift, *units = self._fit.weights
        rewards = self.rewards * (1 - units[0]) - sum(units[1:]) if units else self.rewards
        return (scale * self.stored + shift - rewards + self.baseline) / self.gamma

    def bootstraps_used(self) -> np.ndarray:
        """`futures`, less the share of the next advantage inside an episode."""
        handed_back = self.worth() - self.baseline
        return self.futures() - handed_back[self.successor] * self.traces

    @property
    def baseline(self) -> np.ndarray:
        """The values, or where there are none the targets."""
        return next(array for array in (self.values, self.targets) if array is not None)

    @property
    def _decay(self) -> float:
        return self.gamma * self.lambda_

    @cached_property
    def _fit(self) -> _Fit:
        td_errors, terms = self._equation()
        return _best_fit(td_errors, terms, self.known)

    def _equation(self) -> tuple[np.ndarray, np.ndarray]:
        """Both sides of `td_errors = scale * terms[0] + shift * terms[1]`, which GAE obeys.

        Returns:
            td_errors: (steps,) `r[t] + γ B[t+1] - B[t]`, where `B` is the baseline.
            terms: (2, steps). With values, `A[t] - γλ A[t+1]` split into what the scale and the
                shift multiply. With targets, `V = targets - A` makes that `γ(1 - λ) A[t+1]`.
                Free units add two terms, for the rewards' scale and the values' offset.
        """
        next_baseline = self.baseline[self.successor] * self.bootstraps
        td_errors = self.rewards + self.gamma * next_baseline - self.baseline
        next_stored = self.stored[self.successor] * self.traces
        if self.values is None:
            return td_errors, self.gamma * (1 - self.lambda_) * np.stack([next_stored, self.traces])
        terms = [self.stored - self._decay * next_stored, 1 - self._decay * self.traces]
        if self.has_free_units:
            terms += [self.rewards, 1.0 * self.bootstraps]
        return td_errors, np.stack(terms)

    def _added_up(self, errors: np.ndarray) -> np.ndarray:
        """`D[t] = errors[t] + γλ D[t+1]` along the traces, by doubling the reach on each pass."""
        # Index -1, which means "no successor", gets an entry of its own that adds nothing.
        total = np.append(errors, 0)
        ahead = np.append(np.where(self.traces, self.successor, -1), -1)
        weight = self._decay
        for _ in range(len(total).bit_length()):
            if weight < _NEGLIGIBLE_WEIGHT or (ahead < 0).all():
                break
            total = total + weight * total[ahead]
            ahead, weight = ahead[ahead], weight**2
        return total[:-1]


def _best_fit(td_errors: np.ndarray, terms: np.ndarray, known: np.ndarray) -> _Fit:
    """Solves `Estimate._equation` over the known steps, by least squares without the outliers.

    So a few wrong steps do not pull the fit off the others. The advantages are taken as they are
    stored if most of them fit so, or if the best scale is not positive.
    """
    as_stored = _Fit(np.eye(len(terms))[0], (td_errors - terms[0]) * known)
    rounding = _ROUNDING * np.abs(td_errors).max()
    off = np.count_nonzero(np.abs(as_stored.residuals) > rounding)
    if not off or off < _FEWEST_RESCALED * known.sum():
        return as_stored
    used, fit = known, as_stored
    for _ in range(_MOST_FITS):
        weighted = terms * used
        weights = np.linalg.lstsq(weighted @ terms.T, weighted @ td_errors, rcond=None)[0]
        fit = _Fit(weights, (td_errors - weights @ terms) * known)
        size = np.abs(fit.residuals)
        inliers = known & (size <= max(_OUTLIER * np.median(size[known]), rounding))
        if (inliers == used).all():
            break
        used = inliers
    # Free units could explain the rewards by themselves, with nothing left for the advantages.
    is_sound = fit.weights[0] * terms[0].std() > _ROUNDING * td_errors.std() and all(
        fit.weights[2:3] < 1
    )
    return fit if is_sound else as_stored
