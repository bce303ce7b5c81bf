"""Whether stored advantages are GAE, up to a shift and a scale, without running GAE step by step.

GAE obeys `A[t] - γλ A[t+1] = r[t] + γ V[t+1] - V[t]` at every step whose future is known. With
`A = scale * stored + shift` that is linear in the two unknowns, and what is left over at each
step adds up, backwards in time, to the difference from true GAE.
"""

from dataclasses import dataclass, replace

import numpy as np

TOLERANCE = 0.01
"""Of the advantages' spread."""


@dataclass(frozen=True, eq=False)
class Estimate:
    """One way of computing GAE, beside what is stored. Arrays have one entry per step.

    Attributes:
        values: `None` where the batch has only `targets`, which are `A + V`.
        successor: The step that follows; -1 at an end, or where it is not stored.
        known: Whether the step's future is known: it has a successor, or is terminal.
        bootstraps, traces: Whether the successor's value, and its advantage, flow back.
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

    def cut(self, successor: np.ndarray, terminal: np.ndarray, unknown: np.ndarray) -> "Estimate":
        """The estimate with other episode ends."""
        flows = (successor >= 0) & ~terminal & ~unknown
        return replace(
            self, successor=successor, known=flows | terminal, bootstraps=flows, traces=flows
        )

    def differences(self) -> np.ndarray:
        """How far each stored advantage is from GAE, as a share of their spread."""
        target, design = self._equation()
        scale, residual = _best_fit(target, design, self.known)
        reference = scale * self.stored if self.values is not None else self.targets
        spread = float(np.std(reference)) if reference is not None else 0.0
        # float32 rounding must not count, however small the spread.
        floor = 1e-3 * float(np.abs(self.rewards).max() + np.abs(self.baseline).max())
        spread = max(spread, floor, 1e-12)
        decay = self.gamma * self.lambda_
        return _added_up(residual / spread, np.where(self.traces, self.successor, -1), decay)

    def one_step_errors(self) -> np.ndarray:
        """What is left over at each step on its own, in the rewards' units."""
        return _best_fit(*self._equation(), self.known)[1]

    @property
    def baseline(self) -> np.ndarray:
        """The values, or where there are none the targets."""
        return next(array for array in (self.values, self.targets) if array is not None)

    def _equation(self) -> tuple[np.ndarray, np.ndarray]:
        baseline, after = self.baseline, self.stored[self.successor] * self.traces
        target = self.rewards + self.gamma * baseline[self.successor] * self.bootstraps - baseline
        if self.values is None:  # V = targets - A leaves only the successor's advantage.
            return target, self.gamma * (1 - self.lambda_) * np.stack([after, self.traces])
        decay = self.gamma * self.lambda_
        return target, np.stack([self.stored - decay * after, 1 - decay * self.traces])


def _best_fit(
    target: np.ndarray, design: np.ndarray, known: np.ndarray
) -> tuple[float, np.ndarray]:
    """The scale and the residuals. A few wrong steps do not pull the fit off the others."""
    unscaled = (target - design[0]) * known
    rounding = 1e-5 * np.abs(target).max()
    if np.count_nonzero(np.abs(unscaled) > rounding) < 0.25 * known.sum():
        return 1.0, unscaled
    used, scale, residual = known, 1.0, unscaled
    for _ in range(6):
        weighted = design * used
        scale, shift = np.linalg.lstsq(weighted @ design.T, weighted @ target, rcond=None)[0]
        residual = (target - scale * design[0] - shift * design[1]) * known
        size = np.abs(residual)
        inliers = known & (size <= max(5 * np.median(size[known]), rounding))
        if (inliers == used).all():
            break
        used = inliers
    return (scale, residual) if scale > 0 else (1.0, unscaled)


def _added_up(errors: np.ndarray, successor: np.ndarray, decay: float) -> np.ndarray:
    """`D[t] = errors[t] + decay * D[successor[t]]`, by doubling the reach on each pass."""
    if np.abs(errors).max() < TOLERANCE * (1 - decay):
        return np.abs(errors)
    total, successor = np.append(errors, 0), np.append(successor, -1)
    for _ in range(len(total).bit_length()):
        if decay < 1e-6 or (successor < 0).all():
            break
        total, successor, decay = total + decay * total[successor], successor[successor], decay**2
    return np.abs(total[:-1])
