"""Holds advantages or returns to the sum that they should be. Two checks report from it."""

from dataclasses import dataclass, replace

import numpy as np

from batchviz.checks.base import CheckContext, Finding, Needs, Severity
from batchviz.checks.derived.continuity import consecutive_pairs
from batchviz.checks.derived.evidence_builders import around
from batchviz.checks.derived.timeline import following
from batchviz.checks.estimates.mistake import Mistake
from batchviz.checks.estimates.sums import gae_mistakes, recursion
from batchviz.checks.estimates.sums.gae import TOLERANCE, Estimate
from batchviz.checks.estimates.sums.recursion import RightRule, Sums, WrongRule
from batchviz.checks.evidence import Evidence
from batchviz.model import Column, Role, Trait, laws
from batchviz.model.describe import sentences
from batchviz.model.words import code, located

TIME_ORDER = "steps in time order"
_DISCOUNTS = "--gamma and --lambda"
# A scale and a shift can be found to fit any two steps.
_FEWEST_KNOWN_STEPS = 3
_PROBES = 32
_VISIBLE = 0.2  # Curves that are nearer than this share of their spread look like one.
# From here up, a discount is far more often gamma than lambda.
_USUAL_GAMMA = 0.98
_ONE_STEP_ROUNDING = 1e-4  # Of the advantages' spread.


@dataclass(frozen=True, eq=False)
class StoredSums:
    """A column of estimates, with what it should be made of. Arrays have one entry per step.

    Attributes:
        numbers: The column's own.
        advantages: Those that it holds or implies. Without a critic, they are the returns.
        values: `None` where the batch has only `targets`; zeros where it has no critic.
    """

    context: CheckContext
    column: Column
    numbers: np.ndarray
    advantages: np.ndarray
    rewards: np.ndarray
    values: np.ndarray | None
    targets: np.ndarray | None = None

    def finding(self, discounts: tuple[float, float] | None, is_given: bool) -> Finding | None:
        """The finding on them, if any.

        Args:
            discounts: Gamma and lambda, if they are known.
            is_given: Whether those come from the user or the trainer, and were not fitted.

        Raises:
            Needs: It cannot tell.
        """
        sample = self.context.dynamics.sample
        first = self.numbers[:_PROBES]
        is_plain = not (first % 1).all() or (first == self.rewards[:_PROBES]).any()
        is_plain = is_plain and sample.batch.schema.is_in_time
        if is_plain and (mistake := recursion.plain_mistake(self._sums(), sample.of(self.numbers))):
            return self._wrong_rule(mistake)
        if discounts is None:
            return self._by_recursion()
        estimate = self._estimate(*discounts)
        if not estimate.fits() and (rescaled := estimate.with_free_units()).fits():
            estimate = rescaled
        if not estimate.fits() and not self._marks_ends:
            estimate = _with_unmarked_ends(estimate)
        if not estimate.fits():
            return self._wrong_values(estimate, is_given)
        if (found := gae_mistakes.at_open_ends(self.context.dynamics, estimate)) is None:
            return None if is_given else self._odd_discounts(estimate)
        finding = self._finding(estimate, found.steps, found.mistake)
        return replace(finding, severity=found.severity)

    def fitted_discounts(self) -> tuple[float, float] | None:
        """Gamma and lambda, if the estimates obey GAE or a discounted sum inside episodes."""
        sums = self._sums()
        links = sums.links
        if sums.values.any():
            fit = laws.fit_gae(sums.own, sums.values, sums.rewards, (links, links + 1))
            return fit and (fit.gamma, fit.lambda_)
        weights = sums.weights(links, following(sums.own), sums.rewards)
        if weights is None or weights[1] < 0 or not (gamma := laws.discount(weights[0])):
            return None
        return gamma, 1.0

    @property
    def _marks_ends(self) -> bool:
        """Whether anything in the batch says where its episodes end."""
        batch = self.context.batch
        return batch.episodes.count is not None or self.context.timeline.runs_on is not None

    @property
    def _has_critic(self) -> bool:
        return self.values is None or bool(self.values.any())

    def _estimate(self, gamma: float, lambda_: float) -> Estimate:
        """Correct GAE: cut where an episode terminates, and open where it is truncated."""
        batch = self.context.batch
        earlier, later = consecutive_pairs(batch)
        successor = np.full(batch.steps, -1)
        successor[earlier] = later
        ended, truncated = batch.episodes.ended, batch.episodes.truncated
        unknown = truncated.copy()
        if not batch.episodes.has_flags and Trait.EPISODIC in batch.traits and not self._has_critic:
            ended = successor < 0  # With no critic, there is nothing to bootstrap from.
        if not batch.episodes.has_flags:
            unknown[self.context.dynamics.sample.steps[self.context.dynamics.restarts]] = True
        estimate = Estimate.without_ends(
            gamma, lambda_, self.rewards, self.advantages, self.values, self.targets
        )
        estimate = estimate.with_ends(successor, terminal=ended & ~truncated, unknown=unknown)
        if estimate.known.sum() < _FEWEST_KNOWN_STEPS:
            raise Needs(TIME_ORDER)
        return estimate

    def _sums(self) -> Sums:
        sample = self.context.dynamics.sample
        values = self.values
        if values is None:
            assert self.targets is not None
            values = self.targets - self.advantages
        return Sums(sample, *map(sample.of, (self.advantages, self.rewards, values)))

    def _by_recursion(self) -> Finding | None:
        """The finding on estimates that are no GAE, unless they are another right estimator."""
        if not self.context.batch.schema.is_in_time:
            raise Needs(TIME_ORDER)
        if (verdict := self._verdict()) is None:
            raise Needs(_DISCOUNTS, settings=("gamma", "lambda_"))
        return self._wrong_rule(verdict) if isinstance(verdict, WrongRule) else None

    def _verdict(self) -> WrongRule | RightRule | None:
        return None if self.values is None else recursion.judge(self._sums())

    def _wrong_rule(self, mistake: WrongRule) -> Finding:
        sums = self._sums()
        usual = self._estimate(0.99, 0.95 if sums.values.any() else 1)
        steps = sums.sample.where(sums.sample.inside | sums.sample.ended)
        reference = {"with gamma 0.99": usual.advantages() + self.numbers - self.advantages}
        return Finding(
            f"{code(self.column.path)} {mistake.fault}",
            mistake.detail,
            mistake.hint,
            column=self.column.path,
            where=steps,
            evidence=self._evidence(steps, reference),
        )

    def _odd_discounts(self, estimate: Estimate) -> Finding | None:
        """The finding on right GAE whose fitted discounts are unlikely to be the ones meant."""
        gamma, lambda_ = estimate.gamma, estimate.lambda_
        if gae_mistakes.lacks_gamma_in_trace(estimate):
            mistake, severity = gae_mistakes.NO_GAMMA_IN_TRACE, Severity.WARNING
            meant = replace(estimate, lambda_=gamma * lambda_)
        elif gamma < _USUAL_GAMMA <= lambda_ < 1:
            mistake, severity = gae_mistakes.MAYBE_SWAPPED, Severity.NOTE
            meant = replace(estimate, gamma=lambda_, lambda_=gamma)
        else:
            return None
        recomputed = {"as probably meant": self.numbers + meant.corrections()}
        return Finding(
            f"{code(self.column.path)} is GAE with gamma {gamma:g} and lambda {lambda_:g}",
            *mistake,
            column=self.column.path,
            severity=severity,
            evidence=self._evidence(np.zeros(1, int), recomputed),
        )

    def _wrong_values(self, estimate: Estimate, is_given: bool) -> Finding | None:
        """The finding on estimates that differ from GAE, if a misreading cannot be the reason."""
        mistake = self._explanation(estimate, is_given)
        if not isinstance(mistake, Mistake):
            return mistake and self._wrong_rule(mistake)
        differences = estimate.differences()
        steps = np.flatnonzero(differences > TOLERANCE)
        finding = self._finding(estimate, steps, mistake)
        gap = f"The gap reaches {differences.max():.0%} of their spread."
        expected = finding.actual + estimate.corrections()[steps[0]]
        return replace(finding, detail=sentences(finding.detail, gap), expected=expected)

    def _explanation(self, estimate: Estimate, is_given: bool) -> Mistake | WrongRule | None:
        """Why the estimates differ from GAE; `None` if that is for a right reason.

        Raises:
            Needs: The order of the steps, the flags, the discounts or the estimator are in doubt.
        """
        batch, timeline = self.context.batch, self.context.timeline
        mistake = gae_mistakes.fitting_mistake(timeline, estimate)
        if mistake is gae_mistakes.SWAPPED and not is_given:  # Then it is the fit that was off.
            return None
        if mistake is gae_mistakes.ONE_ROW_OFF and timeline.flags_may_mark_starts:
            raise Needs("to know which step the flags mark (--assume flags=first or flags=last)")
        if mistake:
            return mistake
        if not batch.schema.is_in_time:
            raise Needs(TIME_ORDER)
        never = np.zeros(batch.steps, bool)
        inside = estimate.with_ends(estimate.successor, terminal=never, unknown=~estimate.traces)
        if inside.fits() or inside.with_free_units().fits():
            if self._may_be_cut_off(estimate, is_given):
                return None
            return gae_mistakes.AT_ENDS if estimate.traces.any() else gae_mistakes.UNKNOWN
        if not is_given:
            raise Needs(_DISCOUNTS, settings=("gamma", "lambda_"))
        if (verdict := self._verdict()) not in (None, RightRule.GAE, recursion.UNEXPLAINED):
            return verdict if isinstance(verdict, WrongRule) else None
        fitted = self.fitted_discounts()
        if fitted and fitted != (estimate.gamma, estimate.lambda_):
            return gae_mistakes.other_discounts(*fitted)
        if recursion.has_other_inputs(self._sums()):
            raise Needs("an estimator that it knows")
        return gae_mistakes.UNKNOWN

    def _may_be_cut_off(self, estimate: Estimate, is_given: bool) -> bool:
        """Whether the flagged ends that took in a bootstrap may be time limits, or seams."""
        timeline = self.context.timeline
        is_off = np.abs(estimate.one_step_errors()) > TOLERANCE * estimate.spread()
        is_off = timeline.of(is_off)[timeline.lasts]
        if not is_given and is_off.mean() < 0.5:  # Fitted discounts prove too little for a few.
            return True
        if self.context.batch.columns_with(Role.TERMINATED) and timeline.truncated.any():
            return False
        if Trait.EPISODIC not in timeline.batch.traits:  # A stream's first episode began earlier.
            is_off &= ~np.isin(timeline.firsts, timeline.heads)
        longest = timeline.lengths.max()
        return bool(longest > 1 and (timeline.lengths[is_off] == longest).all())

    def _finding(self, estimate: Estimate, steps: np.ndarray, mistake: Mistake) -> Finding:
        rule = f"GAE (gamma {estimate.gamma:g}, lambda {estimate.lambda_:g})"
        if not self._has_critic:
            rule = f"the discounted rewards (gamma {estimate.gamma:g})"
        return Finding(
            f"{code(self.column.path)} differs from {rule} at {located('step', steps)}",
            mistake.detail,
            mistake.hint,
            column=self.column.path,
            where=steps,
            actual=self.numbers[steps[0]],
            severity=Severity.ERROR,
            evidence=self._proof(estimate, steps),
        )

    def _proof(self, estimate: Estimate, steps: np.ndarray) -> Evidence:
        """The estimates beside the right ones; or, if those are too near to see, the bootstraps."""
        right = estimate.bootstrapping_from_itself(steps) if estimate.fits() else estimate
        corrections = right.corrections()
        if right is estimate or np.abs(corrections).max() > _VISIBLE * self.numbers.std():
            return self._evidence(steps, {"recomputed": self.numbers + corrections})
        timeline = self.context.timeline
        curves = {
            "bootstrapped from": estimate.bootstraps_used(),
            "the step's own value": estimate.baseline,
        }
        return around(
            timeline,
            np.flatnonzero(np.isin(timeline.steps, steps)),
            "The next value that each estimate took in",
            {label: timeline.of(values) for label, values in curves.items()},
        )

    def _evidence(self, steps: np.ndarray, others: dict[str, np.ndarray]) -> Evidence:
        timeline, name = self.context.timeline, code(self.column.path)
        is_wrong = np.zeros(len(timeline), bool)
        is_wrong[steps] = True
        faults = np.flatnonzero(timeline.of(is_wrong))
        # The cause lies at the end of a run of wrong steps, so the picture is centred there.
        cause = faults[np.argmax(np.append(np.diff(faults) > 1, True) | timeline.ended[faults])]
        curves = {name: self.numbers, **others}
        return around(
            timeline,
            np.append(cause, faults),
            f"{name} as stored, and as it should be",
            {label: timeline.of(values) for label, values in curves.items()},
        )


def _with_unmarked_ends(estimate: Estimate) -> Estimate:
    """The estimate with ends where the recursion starts afresh, unless that is at most steps.

    Spinning Up's buffer, for one, keeps no flags.
    """
    is_off = np.abs(estimate.one_step_errors()) > _ONE_STEP_ROUNDING * estimate.spread()
    if is_off.mean() > 0.5:
        return estimate
    return estimate.with_ends(estimate.successor, np.zeros_like(is_off), is_off | ~estimate.traces)
